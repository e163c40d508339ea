"""What a front end does before its first request: it starts a helper, and has each engine core prove itself.

The patches only reach Python. A core in another language, or on a node without the plugin, does not answer the call.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from ...errors import ConstraintError
from ..patching import Call, wraps
from ..planners import planner_for, preloaded


def patch_async_llm(module: ModuleType) -> None:
    @wraps(module.AsyncLLM, "__init__")
    def _(call: Call) -> None:
        call.proceed()
        engine = call["self"]
        model_config, tokenizer = engine.model_config, engine.renderer.tokenizer
        if tokenizer is not None and model_config.runner_type == "generate":
            # A tokenizer that no engine supports matters only to a request with a constraint.
            with suppress(ConstraintError):
                planner = planner_for(model_config, config := engine.vllm_config.structured_outputs_config, tokenizer)
                planner.pool.start()
                list(preloaded(planner, config))

    @wraps(module.AsyncLLM, "get_supported_tasks")
    async def _(call: Call) -> Any:
        """A server asks this before it listens, and `add_request` does before it sends anything."""
        tasks = await call.proceed()
        if _is_unproven(engine := call["self"]):
            with _proving(engine):
                await engine.engine_core.call_utility_all_async("guided_start")
        return tasks


def patch_engine(module: ModuleType) -> None:
    @wraps(module.LLMEngine, "get_supported_tasks")
    def _(call: Call) -> Any:
        tasks = call.proceed()
        if _is_unproven(engine := call["self"]):
            with _proving(engine):
                if hasattr(client := engine.engine_core, "call_utility"):
                    client.call_utility("guided_start")
                else:
                    client.engine_core.guided_start()
        return tasks


def _is_unproven(engine: Any) -> bool:
    return not vars(engine).get("guided_is_proven")


@contextmanager
def _proving(engine: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RuntimeError(
            f"vllm-guided-plugin cannot prove that the engine core enforces its constraints: {error}. "
            "Install the plugin on every node and use vLLM's Python scheduler, or leave the plugin out of VLLM_PLUGINS."
        ) from error
    engine.guided_is_proven = True
