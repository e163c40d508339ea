"""The worker's end of the speculative method `guided`: it proposes nothing, and takes the scheduler's drafts.

vLLM's runner reads only the number of drafts from the scheduler. The patch can go when it takes their tokens too.
"""

from functools import cache
from typing import Any

import torch
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator

from ..patching import Call, wraps
from ..speculation import is_drafting

_NO_DRAFT = -1


class GuidedSpeculator(BaseSpeculator):
    def __init__(self, vllm_config: Any, device: torch.device) -> None:
        self.most, self.device = vllm_config.num_speculative_tokens, device
        _patch_runner()

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        """There is no model to run."""

    def capture(self) -> None:
        """There is no model to capture."""

    def propose(self, input_batch: Any, *_: Any, **__: Any) -> torch.Tensor:
        return torch.full((input_batch.num_reqs, self.most), _NO_DRAFT, dtype=torch.int64, device=self.device)


@cache
def _patch_runner() -> None:
    from vllm.v1.worker.gpu.model_runner import GPUModelRunner

    @wraps(GPUModelRunner, "update_requests")
    def _(call: Call) -> None:
        call.proceed()
        runner, scheduled = call["self"], call["scheduler_output"].scheduled_spec_decode_tokens
        # The scheduler pads some new requests with placeholders, which the runner deals with itself.
        drafts = {request_id: tokens for request_id, tokens in scheduled.items() if _NO_DRAFT not in tokens}
        if drafts and is_drafting(runner.vllm_config):
            table = runner.req_states.draft_tokens
            rows = [tokens + [_NO_DRAFT] * (table.shape[1] - len(tokens)) for tokens in drafts.values()]
            slots = [runner.req_states.req_id_to_index[request_id] for request_id in drafts]
            table[torch.tensor(slots, device=table.device)] = torch.tensor(rows, dtype=table.dtype, device=table.device)
