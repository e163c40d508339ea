"""The worker's end of the speculative method `guided`: vLLM's own prompt look-up, and the scheduler's scripts over it.

vLLM's runner reads only the number of drafts from the scheduler. The patch can go when it takes their tokens too.
"""

from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker.gpu.spec_decode.suffix.speculator import SuffixSpeculator

from ..patching import Call, wraps
from ..speculation import SCRIPTS

_NO_TOKEN = -1


class GuidedSpeculator(SuffixSpeculator):
    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        super().__init__(vllm_config, device, req_states)
        _patch_runner()


def take_from_scripts(states: Any, scripts: dict[str, list[int]]) -> torch.Tensor:
    """Overwrite these requests' drafts with what follows in their scripts, and return their rows of drafts.

    Tokens may have come out since a script was sent, and only the device knows of them. So it finds the request's place
    in the script itself, and leaves the drafts alone if the last token is not the one there. Nothing waits for it.
    """
    table = states.draft_tokens
    width = table.shape[1]
    length = max(map(len, scripts.values())) + width + 1
    rows = [
        [states.req_id_to_index[id], *script] + [_NO_TOKEN] * (length - len(script)) for id, script in scripts.items()
    ]
    sent = async_tensor_h2d(rows, table.device, torch.int64)
    slots, lengths, tokens = sent[:, 0], sent[:, 1], sent[:, 2:]
    places = (states.total_len.gpu[slots] - lengths).clamp(0, tokens.shape[1] - width - 1)
    window = tokens.gather(1, places[:, None] + torch.arange(width + 1, device=table.device))
    holds = window[:, :1] == states.last_sampled_tokens[slots]
    table[slots] = drafts = torch.where(holds & (window[:, 1:] != _NO_TOKEN), window[:, 1:], table[slots])
    return drafts


@cache
def _patch_runner() -> None:
    from vllm.v1.worker.gpu.model_runner import GPUModelRunner

    @wraps(GPUModelRunner, "update_requests")
    def _(call: Call) -> None:
        call.proceed()
        if scripts := getattr(call["scheduler_output"], SCRIPTS, None):
            runner = call["self"]
            drafts = take_from_scripts(runner.req_states, scripts)
            # The scheduler makes the step's masks along the drafts that it fetches from here.
            batch = SimpleNamespace(req_ids=list(scripts), has_structured_output_reqs=True)
            runner.draft_tokens_handler.set_draft_tokens(batch, drafts)
