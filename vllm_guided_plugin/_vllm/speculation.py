"""The speculative method `guided`, which has no draft model: the engine core drafts from each request's plan."""

from types import ModuleType
from typing import Any

METHOD = "guided"


def is_drafting(vllm_config: Any) -> bool:
    return getattr(vllm_config.speculative_config, "custom_method", None) == METHOD


def register(module: ModuleType) -> None:
    module.register_speculative_method(METHOD, f"{__package__}.speculator_config.GuidedSpeculatorConfig")
