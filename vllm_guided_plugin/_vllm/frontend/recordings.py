"""Keeps the measurements that come with the tokens of each scored output, and makes the requests for its passes."""

import secrets
from dataclasses import dataclass, field
from time import time
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from vllm.sampling_params import RequestOutputKind, SamplingParams

from ...constraint import PREFIX_OPTION
from ...scores.measurements import Measurement, unpacked
from ...scores.scorer import Pass
from ..gate import OPENING, Opening
from ..patching import Call, wraps
from ..planners import wants_scores
from ..scored_steps import HEADER


@dataclass
class Recording:
    """One output's `tokens`, with the `measurements` of those from the start of the answer on."""

    request: Any
    tokens: list[int] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    # Whether a token came without its worker having been asked to measure it.
    has_gaps: bool = False

    def end_at(self, length: int) -> None:
        """Drop the tokens past a stop string."""
        del self.measurements[max(0, len(self.measurements) - len(self.tokens) + length) :], self.tokens[length:]

    def request_for(self, question: Pass, context: int) -> Any:
        """An `EngineCoreRequest` for the pass. None if the prompt is more than tokens, or `context` has no room."""
        request, params = self.request, self.request.sampling_params
        output = self.tokens[: len(self.tokens) - len(self.measurements)] + question.tokens
        # Front end and core keep their caches of media in step, which a request that only one of them sees would undo.
        if request.prompt_token_ids is None or request.prompt_embeds is not None or request.mm_features:
            return None
        prompt, left = [*map(int, request.prompt_token_ids), *output], max(1, params.max_tokens - len(output))
        if len(prompt) >= context:
            return None
        # Other plugins' options, such as those of a KV transfer, were meant for the output itself.
        options = {name: value for name, value in params.extra_args.items() if name.lstrip("_").startswith("guided_")}
        own = SamplingParams(
            max_tokens=1,
            temperature=0,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
            structured_outputs=params.structured_outputs,
            stop_token_ids=params.stop_token_ids,
            ignore_eos=params.ignore_eos,
            extra_args=options | {PREFIX_OPTION: question.text, OPENING: Opening(tokens_left=left)},
        )
        own._eos_token_id, own._all_stop_token_ids = params._eos_token_id, params._all_stop_token_ids
        id = f"guided-pass-{secrets.token_hex(8)}"
        ids = {"request_id": id, "external_req_id": id}
        return msgspec.structs.replace(
            request, **ids, prompt_token_ids=prompt, sampling_params=own, arrival_time=time(), block_hashes=None
        )


def recordings_of(result: Any) -> dict[int, Recording]:
    """Take them off a `RequestOutput`. They are by the index of each output, and come as that ends."""
    recordings: dict[int, Recording] = vars(result).pop("guided_recordings", {})
    return recordings


def record_outputs(processor: Any) -> None:
    """Patch one `OutputProcessor`, so that its results carry the recordings of scored outputs."""
    live: WeakValueDictionary[str, Recording] = WeakValueDictionary()

    @wraps(processor, "add_request")
    def _(call: Call) -> None:
        call.proceed()
        if wants_scores((request := call["request"]).sampling_params):
            live[request.request_id] = recording = Recording(request)
            _hand_over(processor.request_states[request.request_id], recording, live)

    @wraps(processor, "process_outputs")
    def _(call: Call) -> Any:
        for output in call["engine_core_outputs"] if live else ():
            if output.new_token_ids and (recording := live.get(output.request_id)):
                header = (output.trace_headers or {}).get(HEADER)
                recording.tokens += output.new_token_ids
                recording.measurements += unpacked(header or "")
                recording.has_gaps |= header is None
        return call.proceed()


def _hand_over(state: Any, recording: Recording, live: WeakValueDictionary[str, Recording]) -> None:
    """vLLM merges results that wait in a queue into the first, so all of a request's share one dict."""
    recordings = vars(state.parent_req or state).setdefault("guided_recordings", {})

    @wraps(state, "make_request_output")
    def _(call: Call) -> Any:
        if call["finish_reason"] is not None:
            recording.end_at(len(state.detokenizer.output_token_ids))
            recordings[state.request_index] = live.pop(recording.request.request_id, recording)
            # The wrapper and the state refer to each other.
            del state.make_request_output
        if (result := call.proceed()) is not None:
            result.guided_recordings = recordings
        return result
