"""Runs the model with `transformers`, one request at a time.

With `--load-format dummy` there are no weights and the logits are random: a fast, careless model. Prompt logprobs
and draft tokens are not implemented. Under tensor or pipeline parallelism every rank does all the work.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from ...kernels.table import RowNumbers
from ...scores.logits import Meter
from ..scored_steps import MeasuredOutput, ScoredMasks, extended
from .sampler import Logits, sample


@dataclass
class _Request:
    params: Any
    prompt: list[int]
    unread: list[int]
    rng: np.random.Generator
    output: list[int] = field(default_factory=list)
    cache: Any = None


class NoGpuWorker(WorkerBase):
    takes_row_numbers = measures_logits = True

    def init_device(self) -> None:
        self.device = torch.device("cpu")
        self.requests: dict[str, _Request] = {}
        self.logits: dict[str, Logits] = {}

    def load_model(self, **_: Any) -> None:
        is_dummy = self.load_config.load_format == "dummy"
        self.model = (
            None if is_dummy else AutoModelForCausalLM.from_pretrained(self.model_config.model, dtype="float32")
        )

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        return {}

    # Its name before vLLM 0.35.
    get_kv_cache_spec = get_kv_cache_layer_configs

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def initialize_from_config(self, _: Any) -> None:
        """There is no paged cache to allocate."""

    def execute_dummy_batch(self, *_: Any) -> None:
        """Data-parallel ranks share nothing here, so an idle one has nothing to keep in step."""

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0.0, 0.0)

    @torch.inference_mode()
    def execute_model(self, step: Any) -> ModelRunnerOutput | None:
        for id in step.finished_req_ids:
            self.requests.pop(id, None)
        for new in step.scheduled_new_reqs:
            prompt, tokens, params = list(new.prompt_token_ids), list(new.prefill_token_ids), new.sampling_params
            rng = np.random.default_rng(None if params.seed is None else params.seed % 2**64)
            self.requests[new.req_id] = _Request(params, prompt, tokens, rng, tokens[len(prompt) :])
        self.logits = {id: self._forward(self.requests[id]) for id in step.num_scheduled_tokens}
        return None if self.logits else _output([], [])

    def _forward(self, request: _Request) -> Logits:
        if self.model is None:
            return request.rng.random(self.model_config.get_vocab_size(), dtype=np.float32)
        output = self.model(torch.tensor([request.unread]), past_key_values=request.cache, logits_to_keep=1)
        request.cache = output.past_key_values
        return output.logits[0, -1].numpy().copy()

    def sample_tokens(self, grammar: Any) -> ModelRunnerOutput:
        ids, requests = list(self.logits), [self.requests[id] for id in self.logits]
        logits = np.stack(list(self.logits.values()))
        rows = [ids.index(id) for id in grammar.scored_ids] if isinstance(grammar, ScoredMasks) else []
        meter = Meter(torch.from_numpy(logits), torch.tensor(rows)) if rows else None
        if grammar is not None and isinstance(masks := grammar.grammar_bitmask, RowNumbers):
            starts = torch.arange(len(ids) + 1, dtype=torch.int32)
            masks.apply(torch.from_numpy(logits), grammar.structured_output_request_ids, ids, starts)
        elif grammar is not None:
            for id, mask in zip(grammar.structured_output_request_ids, masks, strict=True):
                allowed = np.unpackbits(mask.view(np.uint8), bitorder="little", count=logits.shape[1])
                logits[ids.index(id)] = np.where(allowed, logits[ids.index(id)], -np.inf)
        tokens = [
            # Random logits are a random choice already.
            sample(row, request.params, request.prompt, request.output, None if self.model is None else request.rng)
            for request, row in zip(requests, logits, strict=True)
        ]
        for request, token in zip(requests, tokens, strict=True):
            request.unread = [token]
            request.output.append(token)
        output = _output(ids, tokens, _logprobs(requests, logits, tokens))
        if meter is None:
            return output
        meter.after_masks(torch.from_numpy(logits))
        meter.after_sampling(torch.tensor(tokens)[rows])
        measurements = {ids[row]: [meter.measurement(index, tokens[row])] for index, row in enumerate(rows)}
        return extended(output, MeasuredOutput, measurements=measurements)


def _output(ids: list[str], tokens: list[int], logprobs: LogprobsLists | None = None) -> ModelRunnerOutput:
    return ModelRunnerOutput(req_ids=ids, sampled_token_ids=[[token] for token in tokens], logprobs=logprobs)


def _logprobs(requests: list[_Request], logits: Logits, tokens: list[int]) -> LogprobsLists | None:
    counts = [len(r.params.logprob_token_ids or ()) or r.params.logprobs for r in requests]
    if all(count is None for count in counts):
        return None
    width = max(count or 0 for count in counts)
    scores = torch.log_softmax(torch.from_numpy(logits), dim=1).numpy()
    ids = np.zeros((len(requests), width + 1), np.int32)
    for row, request in enumerate(requests):
        wanted = request.params.logprob_token_ids or np.argsort(-scores[row])[:width]
        ids[row, : len(wanted) + 1] = [tokens[row], *wanted]
    chosen = np.take_along_axis(scores, ids, axis=1)
    return LogprobsLists(ids, chosen, (scores > chosen[:, :1]).sum(axis=1) + 1)
