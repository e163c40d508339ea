"""How vLLM sets up the speculative method `guided`. It imports this in each process that uses the method."""

from typing import Any

from vllm.v1.worker.gpu.spec_decode.speculator_config import SpeculatorConfig

from .compatibility import require
from .seams.optional import DRAFTS
from .speculation import METHOD


class GuidedSpeculatorConfig(SpeculatorConfig):
    speculator_class = f"{__package__}.worker.speculator.GuidedSpeculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        require(DRAFTS, "--speculative-config")
        # Waiting for a step's tokens before the next is scheduled would empty the pipeline.
        if getattr(spec.target_parallel_config, "pipeline_parallel_size", 1) > 1:
            raise ValueError(f"the speculative method {METHOD!r} does not work with pipeline parallelism")
        super().configure(spec)
