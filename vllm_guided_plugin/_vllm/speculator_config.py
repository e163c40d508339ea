"""How vLLM sets up the speculative method `guided`. It imports this in each process that uses the method."""

from typing import Any

from vllm.v1.worker.gpu.spec_decode.suffix.config import SuffixSpeculatorConfig

from .compatibility import require
from .seams.optional import DRAFTS
from .speculation import METHOD

# For batches from one size to another, the most drafts for each request. A forward pass is taken to cost about the same
# up to 512 tokens. vLLM keeps to the last row for larger batches.
_DRAFTS_BY_BATCH_SIZE = ((17, 32, 15), (33, 64, 7), (65, 128, 3), (129, 256, 2))


class GuidedSpeculatorConfig(SuffixSpeculatorConfig):
    speculator_class = f"{__package__}.worker.speculator.GuidedSpeculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        require(DRAFTS, "--speculative-config")
        # Only the last stage could take drafts from a script, and the first needs them.
        if getattr(spec.target_parallel_config, "pipeline_parallel_size", 1) > 1:
            raise ValueError(f"the speculative method {METHOD!r} does not work with pipeline parallelism")
        # It would cut a script's drafts by its confidence in the look-up's.
        if spec.enable_adaptive_verification:
            raise ValueError(f"the speculative method {METHOD!r} does not work with enable_adaptive_verification")
        # No request is drafted from another's text.
        spec.suffix_decoding_max_cached_requests = 0
        super().configure(spec)
        if spec.num_speculative_tokens_per_batch_size is None and not _has_ranks_in_step(spec):
            most = spec.num_speculative_tokens
            fewer = [(low, high, count) for low, high, count in _DRAFTS_BY_BATCH_SIZE if count < most]
            if fewer:
                spec.num_speculative_tokens_per_batch_size = [(1, fewer[0][0] - 1, most), *fewer]


def _has_ranks_in_step(spec: Any) -> bool:
    """vLLM has one number of drafts for all ranks of a data-parallel MoE."""
    return getattr(spec.target_parallel_config, "data_parallel_size", 1) > 1 and spec.target_model_config.is_moe
