"""Decides what constrains a request with tools, and who reads its output.

Can go when vLLM enforces tools by default, reads them by their grammar, and leaves checking tags to the backend.
"""

import json
import os
from types import ModuleType
from typing import Any
from weakref import WeakSet

from vllm.sampling_params import StructuredOutputsParams
from vllm.tool_parsers.tool_strict_level import ToolStrictLevel

from ...calls.families import BARE_ARGUMENTS, CALL_LIST, Family
from ...calls.layout import can_be_called
from ...constraint import LenientTools
from ...errors import ConstraintError
from ...plan import Note
from ...readers.tags.formats import Format
from ...readers.tags.tools import place_of_tool
from ..compatibility import require
from ..gate import Opening, can_tell_the_end
from ..patching import Call, wraps
from ..seams.optional import COHERE, KIMI_K3
from . import reading
from .errors import as_vllm_errors
from .notes import RequestNotes, notes_of
from .parser_tags import made_by_parser
from .prefixes import answer_in
from .tool_choices import Function, allowed_by, callable_functions, needs_enforcing
from .tool_families import family_of, laid_out

_patched_parsers: WeakSet[type] = WeakSet()


def patch_parsers(module: ModuleType) -> None:
    @wraps(module.ParserManager, "get_parser")
    def _(call: Call) -> Any:
        """Several parsers override these methods, so they are wrapped on the class that will be used."""
        if (parser_class := call.proceed()) is not None and parser_class not in _patched_parsers:
            _patched_parsers.add(parser_class)
            # vLLM would not call it under `tool_choice: none`.
            parser_class.guided_adjusts_all, parser_class.always_adjust_request = (
                parser_class.always_adjust_request,
                True,
            )
            wraps(parser_class, "adjust_request")(_adjust)
            reading.patch(parser_class)
        return parser_class


def _adjust(call: Call) -> Any:
    parser, request = call["self"], call["request"]
    sent, notes = request.extract_structured_outputs(), notes_of(request)
    notes.keeps_special_tokens = request.skip_special_tokens is False
    with as_vllm_errors():
        functions, others = callable_functions(request, parser)
        notes.are_tools_optional = not needs_enforcing(request)
        if family := _family_to_use(parser, request, functions, sent):
            _constrain_by_family(parser, request, family, functions, sent)
        else:
            _constrain_by_parser(call, functions, others, sent)
    if notes.is_readable:
        # The reader needs the markers, and leaves out the others itself.
        request.skip_special_tokens = False
        has_prose = bool(notes.layout and notes.layout.has_prose)
        # Prose could be reasoning without its opener, and is then left to the reasoning parser, as on stock vLLM.
        must_open = not has_prose or getattr(request, "thinking_token_budget", None) is not None
        notes.opening = Opening(
            must_open,
            drops_line_breaks=True,
            is_answer=bool(notes.layout and notes.layout.family.thinks_under_constraint),
        )
    if notes.is_prefill:
        notes.prefix = answer_in(notes.prefix, parser.reasoning_parser, notes.layout)
    return request


def _operator_s_level(parser: Any) -> Any:
    is_turned_off = os.environ.get("VLLM_ENFORCE_STRICT_TOOL_CALLING", "").lower() in ("0", "false")
    return ToolStrictLevel.AUTO if is_turned_off and parser.tool_strict_level is None else parser.tool_strict_level


def _family_to_use(parser: Any, request: Any, functions: list[Function], sent: Any) -> Family | None:
    """None if the request is left to vLLM's parser."""
    family, notes, reasoner = family_of(parser), notes_of(request), parser.reasoning_parser
    if family is None or (reasoner is not None and not can_tell_the_end(reasoner)):
        return None
    has_choice = bool(functions) and request.tool_choice != "none"
    if getattr(parser.model_tokenizer, "supports_grammar", False) and not family.has_special_tokens_in_prose:
        # vLLM would give Mistral a grammar for any request, in which a format that is not strict loses its schema.
        return family if has_choice or sent is None or sent.json is not None or sent.json_object else None
    if not notes.is_served_here or not functions or (sent is not None and not has_choice):
        return None
    if notes.are_tools_optional:
        is_restricted = has_choice and (sent is not None or request.parallel_tool_calls is False)
        is_turned_off = _operator_s_level(parser) == ToolStrictLevel.AUTO and not is_restricted
        # A client's own tag says how its calls are written.
        has_own_tag = sent is not None and sent.structural_tag is not None
        can_be_written = all(can_be_called(function.name, family) for function in functions)
        if is_turned_off or has_own_tag or not can_be_written or getattr(request, "use_beam_search", False):
            return None
    return family


def _constrain_by_family(parser: Any, request: Any, family: Family, functions: list[Function], sent: Any) -> None:
    functions = [] if request.tool_choice == "none" else functions
    for function in functions:
        if not can_be_called(function.name, family):
            raise ConstraintError(
                "unsupported", "this model's calls cannot hold its name", place_of_tool(function.name)
            )
    is_strict_only = _operator_s_level(parser) not in (None, ToolStrictLevel.PARAMETER)
    enforced = {number for number, function in enumerate(functions) if function.is_strict or not is_strict_only}
    listed = [each.listed() | ({} if n in enforced else {"free": True}) for n, each in enumerate(functions)]
    notes, numbers = notes_of(request), {function.name: number for number, function in enumerate(functions)}
    notes.layout, top = laid_out(family, numbers, request, sent)
    notes.is_readable = True
    _set_tag(request, top, listed)
    _note_tools(notes, functions, enforced, "--tool-strict-level leaves its arguments free")


def _constrain_by_parser(call: Call, functions: list[Function], others: list[Any], sent: Any) -> None:
    parser, request = call["self"], call["request"]
    notes, choice, top, enforced = notes_of(request), request.tool_choice, None, set[int]()
    if parser.guided_adjusts_all or parser.reasoning_parser is not None or choice != "none":
        top, enforced = made_by_parser(call, functions, others, _strict_level(parser, request, sent))
    made, is_forced = request.extract_structured_outputs(), choice not in (None, "auto", "none")
    if is_forced and functions and notes.is_served_here and (made in (None, sent) or made.structural_tag is None):
        # The parser has no format of its own to force, so the model writes JSON.
        _constrain_by_family(parser, request, CALL_LIST if choice == "required" else BARE_ARGUMENTS, functions, sent)
        return
    if top is not None:
        _set_tag(
            request, top, [each.listed() if n in enforced else {"name": each.name} for n, each in enumerate(functions)]
        )
    is_as_sent = sent is not None and made == sent and not is_forced
    # Calls are vLLM's to find in a client's own tag, and so is all that gpt-oss writes.
    has_own_calls = is_as_sent and sent.structural_tag is not None and choice != "none"
    notes.is_readable = is_as_sent and not has_own_calls and "Harmony" not in type(parser).__name__
    if choice == "none" or (is_as_sent and not has_own_calls):
        return
    if not enforced and allowed_by(request) is not None and made is None:
        raise ConstraintError("unsupported", "this server's tool parser cannot enforce allowed_tools", "tool_choice")
    for number, function in enumerate(functions):
        if number not in enforced and (function.is_strict or (is_forced and _operator_s_level(parser) is None)):
            if made is not None:
                require(COHERE, "tools")
                require(KIMI_K3, "tools")
            reason = f"this server's tool parser cannot enforce {'a forced call' if is_forced else 'it under auto'}"
            raise ConstraintError(
                "unsupported", reason + "; force a call" * (not is_forced), place_of_tool(function.name)
            )
    _note_tools(notes, functions, enforced, "this server's tool parser leaves its arguments free")


def _strict_level(parser: Any, request: Any, sent: Any) -> Any:
    """The level at which vLLM's parser is to make its tag."""
    level, choice = parser.tool_strict_level, request.tool_choice
    if not request.tools or choice in (None, "none"):
        return level
    has_tag = getattr(parser.tool_parser, "structural_tag_model", None) is not None
    is_default = has_tag and notes_of(request).is_served_here and family_of(parser) is None
    if level is None and (choice != "auto" or (is_default and not getattr(request, "use_beam_search", False))):
        return ToolStrictLevel.PARAMETER
    # The model may not write just any call, and that takes a tag even under `auto`.
    if allowed_by(request) is None and (sent is None or level is not None or sent.structural_tag is not None):
        return level
    own = getattr(parser.tool_parser, "default_tool_strict_level", ToolStrictLevel.AUTO) if level is None else level
    return max(own, ToolStrictLevel.FUNCTION)


def _set_tag(request: Any, top: Format, tools: list[dict[str, Any]]) -> None:
    """Make the format the request's one constraint."""
    tag = StructuredOutputsParams(structural_tag=json.dumps({"type": "structural_tag", "format": top, "tools": tools}))
    if getattr(request, "_parser_structured_outputs", None) is not None:
        request._parser_structured_outputs = tag
    else:
        request.structured_outputs = tag
        setattr(request, "response_format" if "response_format" in type(request).model_fields else "text", None)


def _note_tools(notes: RequestNotes, functions: list[Function], enforced: set[int], why_free: str) -> None:
    notes.lenient_tools = LenientTools(number for number in sorted(enforced) if not functions[number].is_strict)
    notes.enforced_tools = [functions[number].name for number in sorted(enforced)]
    free = [function for number, function in enumerate(functions) if number not in enforced]
    notes.free_tools = [Note(place_of_tool(function.name), why_free) for function in free]
