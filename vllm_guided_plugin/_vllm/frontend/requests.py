"""The `guided_*` fields and other spellings that vLLM ignores, and two ways in which it drops a constraint.

Can go with the last client that sends those fields.
"""

import copy
from types import ModuleType
from typing import Any

from ...constraint import LENIENT_TOOLS, PREFIX_OPTION
from ...errors import ConstraintError
from ...params import kinds_in
from ...request.spellings import (
    Spelled,
    fields_that_vllm_ignores,
    only_one,
    schema_in,
    with_one_messages_format,
    without_envelopes,
)
from ..compatibility import is_on, require
from ..gate import OPENING
from ..patching import Call, prepares_body, wraps
from ..seams.optional import TOOLS
from ..stop_reasons import CLOSED
from . import tool_choices
from .errors import as_validation_errors, as_vllm_errors
from .exchange import current_exchange
from .notes import RequestNotes, notes_of
from .prefixes import prefill_of
from .score_fields import add_to_responses_object
from .sources import has_quote, texts_of_request, with_source


def fold(request: Any) -> None:
    """Move the old fields into `structured_outputs` and `vllm_xargs`, once, before a tool parser looks at them."""
    from vllm.sampling_params import StructuredOutputsParams

    notes = notes_of(request)
    if notes.is_folded:
        return
    extra, own, notes.is_folded = request.model_extra or {}, request.structured_outputs, True
    try:
        request.structured_outputs = None
        formatted = request.extract_structured_outputs()
    finally:
        request.structured_outputs = own
    with as_vllm_errors():
        old = fields_that_vllm_ignores(extra)
        given = {"structured_outputs": own, "response_format": formatted}
        found = [
            Spelled(name, k, getattr(params, k)) for name, params in given.items() if params for k in kinds_in(params)
        ]
        chosen = only_one(found + old)
        if not is_on(TOOLS) and tool_choices.needs_enforcing(request, has_format=chosen is not None):
            require(TOOLS, "tools")
    if chosen and not found:
        request.structured_outputs = StructuredOutputsParams(**{chosen.kind: chosen.value})
    if (backend := extra.get("guided_decoding_backend")) is not None:
        request.vllm_xargs = {**(request.vllm_xargs or {}), "guided_decoding_backend": backend}
    notes.sent = request.structured_outputs or formatted
    if has_quote(notes.sent, getattr(request, "tools", None)):
        notes.source = texts_of_request(request)
    given_prefix = (request.vllm_xargs or {}).get(PREFIX_OPTION)
    notes.is_prefill = given_prefix is None
    notes.prefix = prefill_of(request) if notes.is_prefill else given_prefix if isinstance(given_prefix, str) else ""
    current_exchange().has_format = notes.sent is not None


def _in_vllm_s_spelling(body: dict[str, Any]) -> dict[str, Any]:
    with as_validation_errors():
        body = without_envelopes(body)
        if isinstance(body.get("text"), dict) and "format" in body["text"]:
            body = body | {"text": body["text"] | {"format": _with_schema(body["text"]["format"], is_flat=True)}}
        if "response_format" in body:
            body = body | {"response_format": _with_schema(body["response_format"], is_flat=False)}
        return body


def _with_schema(wanted: Any, *, is_flat: bool) -> Any:
    """A `json_object` format that holds a schema becomes a `json_schema` format."""
    if not isinstance(wanted, dict) or wanted.get("type") != "json_object" or (schema := schema_in(wanted)) is None:
        return wanted
    named = {"name": "response", "schema": schema}
    return {"type": "json_schema"} | (named if is_flat else {"json_schema": named})


def _patch(request_class: Any) -> None:
    @wraps(request_class, "extract_structured_outputs")
    def _(call: Call) -> Any:
        fold(call["self"])
        return call.proceed()

    @wraps(request_class, "to_sampling_params")
    def _(call: Call) -> Any:
        fold(request := call["self"])
        params, notes = call.proceed(), notes_of(request)
        sent = notes.sent
        if sent is not None and params.structured_outputs is None:
            with as_vllm_errors():
                raise ConstraintError("unsupported", "this server's parser has dropped the request's constraint")
        if params.structured_outputs is not None:
            params.structured_outputs = outputs = copy.copy(params.structured_outputs)
            # A tool parser builds new parameters, without the client's choice of whitespace and keys.
            for option in ("disable_any_whitespace", "disable_additional_properties", "whitespace_pattern"):
                setattr(outputs, option, getattr(sent or outputs, option))
            if (pattern := (request.model_extra or {}).get("guided_whitespace_pattern")) is not None:
                outputs.whitespace_pattern = pattern
            _add_options(params, notes)
        # A completion has a set of parameters for each of its prompts.
        notes = notes if notes.params is None else copy.copy(notes)
        notes.params = params
        current_exchange().requests.append(notes)
        return params


def _add_options(params: Any, notes: RequestNotes) -> None:
    options = params.extra_args = {**(params.extra_args or {}), OPENING: notes.opening}
    if notes.lenient_tools:
        options[LENIENT_TOOLS] = notes.lenient_tools
    if notes.prefix:
        options[PREFIX_OPTION] = notes.prefix
    if notes.layout and notes.layout.has_prose and notes.are_tools_optional:
        # A server's default of `close` would pass cut prose off as finished.
        options.setdefault("guided_finish", "cut")
    if notes.is_readable:
        params.spaces_between_special_tokens = False
    if notes.source is not None:
        params.extra_args = with_source(options, notes.source)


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
    prepares_body(module.ChatCompletionRequest)(_in_vllm_s_spelling)

    @wraps(module.BatchChatCompletionRequest, "to_chat_completion_request")
    def _(call: Call) -> Any:
        """vLLM makes each request of a batch again to read its output, and that one would have no notes."""
        made, key = notes_of(call["self"]).members, id(call["messages"])
        return made.get(key) or made.setdefault(key, call.proceed())

    @wraps(module.ChatCompletionRequest, "resolve_reasoning_ended")
    def _(call: Call) -> Any:
        """Before 0.36, vLLM takes reasoning that is not to be shown for reasoning that has ended."""
        if not call["self"].include_reasoning:
            call["self"] = call["self"].model_copy(update={"include_reasoning": True})
        return call.proceed()


def patch_completion(module: ModuleType) -> None:
    _patch_completion_request(module.CompletionRequest)
    prepares_body(module.CompletionRequest)(_in_vllm_s_spelling)


def patch_responses(module: ModuleType) -> None:
    _patch(module.ResponsesRequest)
    tool_choices.patch_responses(module)
    prepares_body(module.ResponsesRequest)(_in_vllm_s_spelling)

    @wraps(module.ResponsesResponse, "from_request")
    def _(call: Call) -> Any:
        """A response has no field for how its output ended, so it gets the one that Chat has."""
        response = call.proceed()
        if current_exchange().was_steered:
            response.stop_reason = CLOSED
        add_to_responses_object(response, current_exchange())
        return response


def patch_messages(module: ModuleType) -> None:
    @prepares_body(module.AnthropicMessagesRequest)
    def _(body: dict[str, Any]) -> dict[str, Any]:
        current_exchange().parses_arguments = True
        with as_validation_errors():
            return with_one_messages_format(without_envelopes(body))


def patch_removed_fields(module: ModuleType) -> None:
    """The warning that these fields are ignored is no longer true."""
    vars(module)["_REMOVED_GUIDED_FIELDS"] = frozenset()
