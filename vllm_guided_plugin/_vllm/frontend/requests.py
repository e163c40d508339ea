"""The `guided_*` request fields, which vLLM accepts and ignores, and two ways in which it drops a constraint.

Can go with the last client that sends those fields.
"""

import copy
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from ...constraint import LENIENT_TOOLS
from ...errors import ConstraintError
from ...params import kinds_in
from ...request.bodies import guided_fields, only_one, other_servers_fields, with_one_messages_format
from ..compatibility import is_on, require
from ..patching import Call, prepares_body, wraps
from ..seams.optional import TOOLS
from ..stop_reasons import CLOSED
from . import tool_choices
from .errors import as_validation_errors, as_vllm_errors
from .exchange import current_exchange
from .notes import notes_of

# The sampling parameters made for the HTTP request being served, which must be planned before it starts to stream.
made: ContextVar[list[Any] | None] = ContextVar("made", default=None)


def fold(request: Any) -> None:
    """Move the old fields into `structured_outputs` and `vllm_xargs`, once, before a tool parser looks at them."""
    from vllm.sampling_params import StructuredOutputsParams

    notes = notes_of(request)
    if notes.is_folded:
        return
    extra, own, notes.is_folded = request.model_extra or {}, request.structured_outputs, True
    _take_schema_of_json_object(request)
    try:
        request.structured_outputs = None
        formatted = request.extract_structured_outputs()
    finally:
        request.structured_outputs = own
    with as_vllm_errors():
        old = guided_fields(extra) + other_servers_fields(extra)
        given = {"structured_outputs": own, "response_format": formatted}
        found = [(name, k, getattr(params, k)) for name, params in given.items() if params for k in kinds_in(params)]
        chosen = only_one(found + old)
        if not is_on(TOOLS) and tool_choices.needs_enforcing(request, has_format=chosen is not None):
            require(TOOLS, "tools")
    if chosen and not found:
        request.structured_outputs = StructuredOutputsParams(**{chosen[0]: chosen[1]})
    if (backend := extra.get("guided_decoding_backend")) is not None:
        request.vllm_xargs = {**(request.vllm_xargs or {}), "guided_decoding_backend": backend}
    notes.sent = request.structured_outputs or formatted
    current_exchange().has_format = notes.sent is not None


def _take_schema_of_json_object(request: Any) -> None:
    """llama.cpp's clients put a schema into a `json_object` format."""
    wanted: Any = getattr(request, "response_format", None) or getattr(getattr(request, "text", None), "format", None)
    if getattr(wanted, "type", None) != "json_object" or (schema := (wanted.model_extra or {}).get("schema")) is None:
        return
    if "response_format" in type(request).model_fields:
        request.response_format = type(wanted)(type="json_schema", json_schema={"name": "response", "schema": schema})
    else:
        request.text = type(request.text)(format={"type": "json_schema", "name": "response", "schema": schema})


def _patch(request_class: Any) -> None:
    @wraps(request_class, "extract_structured_outputs")
    def _(call: Call) -> Any:
        fold(call["self"])
        return call.proceed()

    @wraps(request_class, "to_sampling_params")
    def _(call: Call) -> Any:
        fold(request := call["self"])
        params, notes = call.proceed(), notes_of(request)
        sent, current_exchange().enforced_tools = notes.sent, notes.enforced_tools
        if notes.lenient_tools:
            params.extra_args = {**(params.extra_args or {}), LENIENT_TOOLS: notes.lenient_tools}
        if params.structured_outputs is not None:
            params.structured_outputs = outputs = copy.copy(params.structured_outputs)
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

    prepares_body(request_class)(_require_an_object)


def _require_an_object(body: dict[str, Any]) -> dict[str, Any]:
    """vLLM's check takes `structured_outputs` for an object, and answers 500 if it is not."""
    if isinstance(body.get("structured_outputs"), str | list | int | float):
        with as_validation_errors():
            raise ConstraintError("malformed", 'expected an object, such as {"json": SCHEMA}', "structured_outputs")
    return body


def patch_chat(module: ModuleType) -> None:
    _patch_completion_request(module.ChatCompletionRequest)
    tool_choices.patch_chat(module)


def patch_completion(module: ModuleType) -> None:
    _patch_completion_request(module.CompletionRequest)


def patch_responses(module: ModuleType) -> None:
    _patch(module.ResponsesRequest)
    tool_choices.patch_responses(module)

    @wraps(module.ResponsesResponse, "from_request")
    def _(call: Call) -> Any:
        """A response has no field for how its output ended, so it gets the one that Chat has."""
        response = call.proceed()
        if current_exchange().was_steered:
            response.stop_reason = CLOSED
        return response


def patch_messages(module: ModuleType) -> None:
    @prepares_body(module.AnthropicMessagesRequest)
    def _(body: dict[str, Any]) -> dict[str, Any]:
        with as_validation_errors():
            return with_one_messages_format(body)


def patch_removed_fields(module: ModuleType) -> None:
    """The warning that these fields are ignored is no longer true."""
    vars(module)["_REMOVED_GUIDED_FIELDS"] = frozenset()
