"""Give the engine core our manager. Can go when vLLM has a registry for structured-output backends."""

from types import ModuleType
from typing import Any

from .engine_args import settings_of
from .manager import GuidedManager
from .patching import wraps
from .transport import send_row_numbers


def patch(module: ModuleType) -> None:
    # The core imports the class by name, so this is the binding that counts.
    vars(module)["StructuredOutputManager"] = GuidedManager
    module.EngineCore.guided_totals = lambda core: core.structured_output_manager.take_totals()

    @wraps(module.EngineCore, "__init__")
    def _(original: Any, core: Any, *arguments: Any, **named: Any) -> None:
        original(core, *arguments, **named)
        if settings_of(core.vllm_config.structured_outputs_config).mask_table:
            send_row_numbers(core.structured_output_manager, core.model_executor)
