"""Speculative decoding, and its method `guided`, in which the engine core drafts from each request's plan and text."""

from functools import cache
from types import ModuleType
from typing import Any

METHOD = "guided"
# The attribute of a scheduled step that holds its scripts, by request. Each is a list of numbers: the request's length,
# its last token, and the tokens that are expected after that.
SCRIPTS = "guided_scripts"


def masks_per_request(vllm_config: Any) -> int:
    """How many rows a worker expects for each request: one before each draft that it verifies, and one after them."""
    # From vLLM 0.36 on, a prefill node may draft without verifying.
    verified: int = getattr(vllm_config, "num_spec_tokens_for_verification", vllm_config.num_speculative_tokens)
    return verified + 1


def is_drafting(vllm_config: Any) -> bool:
    return getattr(vllm_config.speculative_config, "custom_method", None) == METHOD


@cache
def register(module: ModuleType) -> None:
    module.register_speculative_method(METHOD, f"{__package__}.speculator_config.GuidedSpeculatorConfig")
