"""Plan a request's constraint before it reaches the engine, in place of vLLM's choice of a backend.

Can go when vLLM lets a backend validate requests, and awaits it.
"""

import copy
from collections.abc import AsyncGenerator
from contextlib import suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import msgspec

from ...constraint import Constraint, check_options
from ...errors import ConstraintError
from ...plan import Plan, pack
from ...planning import Planner
from ...runtime.conflicts import check_conflicts
from ..patching import Call, wraps
from ..planners import options_of, planner_for, preloaded, served_constraint
from . import metrics
from .errors import ConstraintRefusedError, as_vllm_errors
from .exchange import current_exchange

# The `cache_salt` of the prompt whose parameters vLLM is checking.
_salt: ContextVar[str | None] = ContextVar("salt", default=None)


def constraint_of(
    params: Any, model_config: Any, config: Any, tokenizer: Any, salt: str | None = None
) -> tuple[Planner, Constraint]:
    if model_config.is_diffusion:
        raise ConstraintError("unsupported", "structured outputs are not supported for diffusion language models")
    if tokenizer is None:
        raise ConstraintError(
            "unsupported", "structured outputs need a tokenizer, which skip_tokenizer_init leaves out"
        )
    planner = planner_for(model_config, config, tokenizer)
    return planner, served_constraint(params.structured_outputs, options_of(params), config, salt)


def _salt_of(prompt: Any) -> str | None:
    """From a prompt in any of vLLM's forms."""
    if not isinstance(prompt, dict):
        return getattr(prompt, "cache_salt", None)
    return prompt.get("cache_salt") or _salt_of(prompt.get("decoder_prompt"))


def _check(params: Any, plan: Plan, planner: Planner) -> None:
    check_conflicts(
        plan,
        planner.vocabulary,
        max_tokens=params.max_tokens,
        allowed_token_ids=params.allowed_token_ids,
        stop_token_ids=params.stop_token_ids or (),
    )


async def plan_ahead(engine: Any, params: Any, salt: str | None) -> None:
    """Put the plan in the cache without blocking the event loop, on which vLLM validates requests."""
    with as_vllm_errors():
        check_options(getattr(params, "extra_args", None) or {})
        if getattr(params, "structured_outputs", None) is not None:
            config = engine.vllm_config.structured_outputs_config
            planner, constraint = constraint_of(params, engine.model_config, config, engine.renderer.tokenizer, salt)
            plan = await planner.plan_async(constraint)
            _check(params, plan, planner)
            current_exchange().plans.append(plan)


def patch_params(module: ModuleType) -> None:
    stock = next(cls for cls in module.SamplingParams.__mro__ if "_validate_structured_outputs" in vars(cls))

    @wraps(stock, "_validate_structured_outputs")
    def _(call: Call) -> None:
        params, config = call["self"], call["structured_outputs_config"]
        with as_vllm_errors():
            check_options(params.extra_args or {})
            if config is None or params.structured_outputs is None:
                return
            planner, constraint = constraint_of(params, call["model_config"], config, call["tokenizer"], _salt.get())
            plan = planner.plan(constraint)
            _check(params, plan, planner)
        if not current_exchange().is_dry_run:
            metrics.REQUESTS.labels(plan.engine, plan.kind, plan.fidelity).inc()
        # `_backend` is the one field that reaches the core and that a client cannot set. It is always overwritten,
        # and on a copy, because callers share these objects between requests.
        params.structured_outputs = _sendable_copy(params.structured_outputs, constraint)
        params.structured_outputs._backend = pack(plan)
        if plan.traits.view == "markers":
            params.skip_special_tokens = False


def patch_input_processor(module: ModuleType) -> None:
    @wraps(module.InputProcessor, "process_inputs")
    def _(call: Call) -> Any:
        token = _salt.set(_salt_of(call["prompt"]))
        try:
            return call.proceed()
        finally:
            _salt.reset(token)


def _sendable_copy(outputs: Any, constraint: Constraint) -> Any:
    """MessagePack, which carries a request to the core, has no integer beyond 64 bits and no lone surrogate.

    The core reads only the plan, so such a constraint can travel as escaped text.
    """
    outputs = copy.copy(outputs)
    try:
        msgspec.msgpack.encode(outputs)
    except (OverflowError, TypeError, UnicodeEncodeError):
        for name, text in ((constraint.kind, constraint.source), ("whitespace_pattern", outputs.whitespace_pattern)):
            if isinstance(getattr(outputs, name), dict | str):
                setattr(outputs, name, text.encode(errors="backslashreplace").decode())
    return outputs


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

    @wraps(module.AsyncLLM, "add_request")
    async def _(call: Call) -> Any:
        await plan_ahead(call["self"], call["params"], _salt_of(call["prompt"]))
        if isinstance(call["prompt"], AsyncGenerator):
            call["prompt"] = _planned_turns(call["self"], call["prompt"], call["params"])
        return await call.proceed()

    @wraps(module.AsyncLLM, "_run_output_handler")
    def _(call: Call) -> Any:
        """`add_request` calls this between its last check and the engine, so this is where a dry run ends."""
        if (exchange := current_exchange()).is_dry_run:
            exchange.is_admitted = True
            raise ConstraintRefusedError("option", "this is a dry run")
        return call.proceed()


async def _planned_turns(engine: Any, turns: AsyncGenerator[Any, None], params: Any) -> AsyncGenerator[Any, None]:
    """Each turn of streaming input may bring a constraint of its own."""
    async for turn in turns:
        await plan_ahead(engine, turn.sampling_params or params, _salt_of(turn.prompt))
        yield turn
