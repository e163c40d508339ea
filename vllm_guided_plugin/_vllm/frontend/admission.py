"""Plan a request's constraint before it reaches the engine, in place of vLLM's choice of a backend.

Can go when vLLM lets a backend validate requests, and awaits it.
"""

import copy
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import msgspec

from ...constraint import LENIENT_TOOLS, PREFIX_OPTION, SOURCE_OPTION, Constraint, check_options
from ...errors import ConstraintError, OverloadedError
from ...plan import Note, Plan, pack, unpack
from ...planning import Planner
from ...readers.tags.tools import place_of_tool
from ...runtime.conflicts import check_conflicts
from ..compatibility import is_on, require
from ..gate import OPENING, Opening
from ..patching import Call, wraps
from ..planners import options_of, planner_for, served_constraint, wants_scores
from ..seams.optional import OFFLINE_SCHEMA_IN_PROMPT, STREAMING_INPUT
from . import metrics
from .errors import as_vllm_errors
from .exchange import current_exchange
from .notes import Admitted, RequestNotes
from .prefixes import check_prefix, check_prefix_ahead
from .prompts import instruction_for
from .score_admission import admit_scores, check_scores
from .sources import given_source, has_quote, texts_of_prompt, with_source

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


def salt_of(prompt: Any) -> str | None:
    """From a prompt in any of vLLM's forms."""
    if not isinstance(prompt, dict):
        return getattr(prompt, "cache_salt", None)
    return prompt.get("cache_salt") or salt_of(prompt.get("decoder_prompt"))


def _check(params: Any, plan: Plan, planner: Planner) -> None:
    given_source(plan, params.extra_args)
    check_conflicts(
        plan,
        planner.vocabulary,
        max_tokens=params.max_tokens,
        allowed_token_ids=params.allowed_token_ids,
        stop_token_ids=params.stop_token_ids or (),
        has_prefix=bool((params.extra_args or {}).get(PREFIX_OPTION)),
    )


async def plan_ahead(engine: Any, params: Any, salt: str | None, prompt: Any = None) -> None:
    """Put the plan in the cache without blocking the event loop, on which vLLM validates requests."""
    notes = current_exchange().notes_for(params)
    with as_vllm_errors():
        check_options(getattr(params, "extra_args", None) or {})
        try:
            await _plan(engine, params, salt, prompt, notes)
        except (ConstraintError, OverloadedError) as error:
            if notes is None or not notes.are_tools_optional or params.structured_outputs == notes.sent:
                raise
            if not (notes.layout or notes.enforced_tools):
                raise
            _leave_tools_free(notes, error)
            await _plan(engine, params, salt, prompt, notes)


async def _plan(engine: Any, params: Any, salt: str | None, prompt: Any, notes: RequestNotes | None) -> None:
    if wants_scores(params):
        await admit_scores(engine, params, prompt, notes)
    if getattr(params, "structured_outputs", None) is None:
        return
    config = engine.vllm_config.structured_outputs_config
    planner, constraint = constraint_of(params, engine.model_config, config, engine.renderer.tokenizer, salt)
    plan = await planner.plan_async(constraint)
    await check_prefix_ahead(planner, plan, params, salt, notes)
    _check(params, plan, planner)
    current_exchange().plans.append(plan)
    # With `enable_in_reasoning`, a format describes the reasoning too, which is the reasoning parser's to find.
    if notes and isinstance(prompt, dict) and (notes.layout or not config.enable_in_reasoning):
        notes.admitted = Admitted(plan, planner.vocabulary, prompt.get("prompt_token_ids") or [])


def _leave_tools_free(notes: RequestNotes, error: Exception) -> None:
    """Serve a request as stock vLLM would, since it has not asked for its tools to be enforced."""
    params = notes.params
    params.structured_outputs = notes.sent
    params.extra_args.pop(LENIENT_TOOLS, None)
    params.extra_args[OPENING] = notes.opening = Opening(drops_line_breaks=True)
    notes.free_tools += [Note(place_of_tool(name), f"it is not enforced: {error}") for name in notes.enforced_tools]
    notes.enforced_tools, notes.layout, notes.is_readable = [], None, notes.sent is not None


def patch_params(module: ModuleType) -> None:
    stock = next(cls for cls in module.SamplingParams.__mro__ if "_validate_structured_outputs" in vars(cls))

    @wraps(stock, "_validate_structured_outputs")
    def _(call: Call) -> None:
        params, config = call["self"], call["structured_outputs_config"]
        with as_vllm_errors():
            check_options(params.extra_args or {})
            if wants_scores(params):
                check_scores(params)
            if config is None or params.structured_outputs is None:
                return
            planner, constraint = constraint_of(params, call["model_config"], config, call["tokenizer"], _salt.get())
            is_offline = not current_exchange().request_id
            if is_offline and not is_on(OFFLINE_SCHEMA_IN_PROMPT):
                _refuse_schema_in_prompt(params, planner)
            plan = planner.plan(constraint)
            check_prefix(planner, plan, params, constraint.salt)
            _check(params, plan, planner)
        if not current_exchange().is_dry_run:
            metrics.REQUESTS.labels(plan.engine, plan.kind, plan.fidelity).inc()
        # `_backend` is the one field that reaches the core and that a client cannot set. It is always overwritten,
        # and on a copy, because callers share these objects between requests.
        params.structured_outputs = _sendable_copy(params.structured_outputs, constraint)
        params.structured_outputs._backend = pack(plan)
        if plan.traits.view == "markers":
            params.skip_special_tokens = False


def _refuse_schema_in_prompt(params: Any, planner: Planner) -> None:
    if instruction_for(params.structured_outputs, params.extra_args, planner.settings):
        require(OFFLINE_SCHEMA_IN_PROMPT, "guided_schema_in_prompt")


def patch_input_processor(module: ModuleType) -> None:
    @wraps(module.InputProcessor, "process_inputs")
    def _(call: Call) -> Any:
        token = _salt.set(salt_of(call["prompt"]))
        try:
            request = call.proceed()
        finally:
            _salt.reset(token)
        if (params := request.sampling_params) is not None and params.structured_outputs is not None:
            options = params.extra_args or {}
            # The core gets a copy of the parameters, in which a client cannot have set this.
            if not isinstance(options.get(OPENING), Opening):
                params.extra_args = options | {OPENING: Opening()}
            if SOURCE_OPTION in options or has_quote(params.structured_outputs):
                _settle_source(call["self"], call["prompt"], request)
        return request


def _settle_source(processor: Any, prompt: Any, request: Any) -> None:
    """The core gets the source as it will index it, which MessagePack can carry: without lone surrogates."""
    params, config = request.sampling_params, processor.vllm_config.structured_outputs_config
    with as_vllm_errors():
        options = params.extra_args
        if SOURCE_OPTION not in options:
            vocabulary = planner_for(processor.model_config, config, processor.renderer.tokenizer).vocabulary
            options = with_source(options, texts_of_prompt(prompt, request.prompt_token_ids, vocabulary))
        params.extra_args = options | {SOURCE_OPTION: given_source(unpack(params.structured_outputs._backend), options)}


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
    @wraps(module.AsyncLLM, "add_request")
    async def _(call: Call) -> Any:
        await plan_ahead(call["self"], call["params"], salt_of(call["prompt"]), call["prompt"])
        if isinstance(call["prompt"], AsyncGenerator):
            call["prompt"] = _planned_turns(call["self"], call["prompt"], call["params"])
        return await call.proceed()


async def _planned_turns(engine: Any, turns: AsyncGenerator[Any, None], params: Any) -> AsyncGenerator[Any, None]:
    """Each turn of streaming input may bring a constraint of its own."""
    async for turn in turns:
        own = getattr(turn, "sampling_params", None) or params
        if own.structured_outputs is not None:
            with as_vllm_errors():
                require(STREAMING_INPUT)
        await plan_ahead(engine, own, salt_of(getattr(turn, "prompt", None)))
        yield turn
