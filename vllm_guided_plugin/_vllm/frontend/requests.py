"""The `guided_*` request fields, which vLLM accepts and ignores, and two ways in which it drops a constraint.

Can go with the last client that sends those fields.
"""

import copy
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from ...errors import ConstraintError
from ...params import kinds_in
from ...request.bodies import guided_fields, only_one
from ..patching import Call, wrapped, wraps
from .admission import as_vllm_errors
from .tools import with_tool_names

# The sampling parameters made for the HTTP request being served, which must be planned before it starts to stream.
made: ContextVar[list[Any] | None] = ContextVar("made", default=None)
# Where a request keeps the constraint that its client sent, once its fields have been folded.
_SENT = "_guided_sent"


def fold(request: Any) -> None:
    """Move the old fields into `structured_outputs` and `vllm_xargs`, once, before a tool parser looks at them."""
    from vllm.sampling_params import StructuredOutputsParams

    private = request.__pydantic_private__ or {}
    if _SENT in private:
        return
    # Not in the instance's dict, which pydantic would serialise.
    object.__setattr__(request, "__pydantic_private__", private)
    extra, own = request.model_extra or {}, request.structured_outputs
    private[_SENT] = None
    try:
        request.structured_outputs = None
        formatted = request.extract_structured_outputs()
    finally:
        request.structured_outputs = own
        del private[_SENT]
    with as_vllm_errors():
        old = guided_fields(extra)
        given = {"structured_outputs": own, "response_format": formatted}
        found = [(name, k, getattr(params, k)) for name, params in given.items() if params for k in kinds_in(params)]
        chosen = only_one(found + old)
    if chosen and not found:
        request.structured_outputs = StructuredOutputsParams(**{chosen[0]: chosen[1]})
    if (backend := extra.get("guided_decoding_backend")) is not None:
        request.vllm_xargs = {**(request.vllm_xargs or {}), "guided_decoding_backend": backend}
    private[_SENT] = request.structured_outputs or formatted


def _patch(request_class: Any) -> None:
    @wraps(request_class, "extract_structured_outputs")
    def _(call: Call) -> Any:
        fold(call["self"])
        return call.proceed()

    @wraps(request_class, "to_sampling_params")
    def _(call: Call) -> Any:
        fold(request := call["self"])
        params, sent = call.proceed(), request.__pydantic_private__[_SENT]
        if params.structured_outputs is not None:
            params.structured_outputs = outputs = copy.copy(params.structured_outputs)
            if getattr(request, "tools", None) and _constraint(outputs) != _constraint(sent):
                with_tool_names(outputs, request)
            # A tool parser builds new parameters, without the client's choice of whitespace and keys.
            for option in ("disable_any_whitespace", "disable_additional_properties", "whitespace_pattern"):
                setattr(outputs, option, getattr(sent or outputs, option))
            if (pattern := (request.model_extra or {}).get("guided_whitespace_pattern")) is not None:
                outputs.whitespace_pattern = pattern
        if (pending := made.get()) is not None:
            pending.append(params)
        return params


def _patch_completion_request(request_class: Any) -> None:
    """What chat and plain completions have beyond a Responses request."""
    _patch(request_class)

    @wraps(request_class, "to_beam_search_params")
    def _(call: Call) -> Any:
        with as_vllm_errors():
            if call["self"].extract_structured_outputs() is not None:
                reason = "the server's beam search cannot enforce a constraint; an offline LLM's can"
                raise ConstraintError("unsupported", reason, "use_beam_search")
        return call.proceed()

    # pydantic holds on to the function itself, so replacing the class's attribute would change nothing.
    validator = request_class.__pydantic_decorators__.model_validators["check_structured_outputs_count"]
    validator.func = wrapped(validator.func, _require_an_object)
    request_class.model_rebuild(force=True)


def _require_an_object(call: Call) -> Any:
    """vLLM's check takes `structured_outputs` for an object, and answers 500 if it is not."""
    outputs = call["data"].get("structured_outputs") if isinstance(call["data"], dict) else None
    if isinstance(outputs, str | list | int | float):
        with as_vllm_errors():
            raise ConstraintError("malformed", 'expected an object, such as {"json": SCHEMA}', "structured_outputs")
    return call.proceed()


def _constraint(outputs: Any) -> list[Any]:
    return [(kind, getattr(outputs, kind)) for kind in kinds_in(outputs)] if outputs else []


def patch_chat(module: ModuleType) -> None:
    _patch_completion_request(module.ChatCompletionRequest)


def patch_completion(module: ModuleType) -> None:
    _patch_completion_request(module.CompletionRequest)


def patch_responses(module: ModuleType) -> None:
    _patch(module.ResponsesRequest)


def patch_removed_fields(module: ModuleType) -> None:
    """The warning that these fields are ignored is no longer true."""
    vars(module)["_REMOVED_GUIDED_FIELDS"] = frozenset()
