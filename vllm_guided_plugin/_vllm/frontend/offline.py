"""Say which prompt of an offline batch is refused. Can go when vLLM's errors name the prompt."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ...errors import ConstraintError
from ..patching import Call, wraps


def patch(module: ModuleType) -> None:
    @wraps(module.OfflineInferenceMixin, "_render_and_add_requests")
    def _(call: Call) -> Any:
        prompts, index = call["prompts"], 0

        def counted() -> Iterator[Any]:
            nonlocal index
            for prompt in prompts:
                yield prompt
                index += 1

        call["prompts"] = counted()
        try:
            return call.proceed()
        except ConstraintError as error:
            error.prompt_index = index
            if len(call["params"]) > 1:
                error.args = (f"prompt {index}: {error.args[0]}",)
            raise
