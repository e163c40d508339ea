"""Tool calls: enforce forced calls, `allowed_tools` and custom tools' grammars, with each tool's schema kept apart.

Can go when vLLM does so by default, says which tool a schema belongs to, and leaves checking tags to the backend.
"""

import json
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakSet

from ...constraint import LenientTools
from ...errors import ConstraintError
from ...readers.tags.tools import place_of_tool
from ..compatibility import is_on, require
from ..patching import Call, wraps
from ..seams.optional import COHERE, KIMI_AND_HUNYUAN, MISTRAL
from .errors import as_vllm_errors
from .mistral import mistral_format
from .notes import notes_of
from .tool_choices import Offered, allowed_by, grammar_of, needs_enforcing, offered_by
from .tool_tags import marked, refer_to_tools, tag_format

_patched_parsers: WeakSet[type] = WeakSet()


class _Tool(NamedTuple):
    """A function that the model may call."""

    name: str
    parameters: dict[str, Any] | None
    is_strict: bool
    input_format: dict[str, Any] | None

    def listed(self) -> dict[str, Any]:
        """As a tag lists it."""
        return {"name": self.name} | (
            {"format": self.input_format} if self.input_format else {"parameters": self.parameters or {}}
        )


def patch_tag_check(module: ModuleType) -> None:
    wraps(module, "validate_structural_tag_payload")(lambda call: None)


def patch_support_check(module: ModuleType) -> None:
    wraps(module, "_xgrammar_supports")(lambda call: True)


def patch_parsers(module: ModuleType) -> None:
    @wraps(module.ParserManager, "get_parser")
    def _(call: Call) -> Any:
        """Several parsers override `adjust_request`, so it is wrapped on the class that will be used."""
        if (parser_class := call.proceed()) is not None and parser_class not in _patched_parsers:
            _patched_parsers.add(parser_class)
            wraps(parser_class, "adjust_request")(_adjust)
        return parser_class


def _adjust(call: Call) -> Any:
    parser, request = call["self"], call["request"]
    given, sent = request.tools, request.extract_structured_outputs()
    with as_vllm_errors():
        allowed = allowed_by(request) if request.tool_choice != "none" else None
        tools, request.tools = _marked_tools(request, offered_by(request) if allowed is None else allowed, parser)
    operator_s_level = vars(parser).get("tool_strict_level")
    parser.tool_strict_level = _strict_level(parser, request, is_restricted=allowed is not None or sent is not None)
    try:
        adjusted = call.proceed()
        top = mistral_format(parser, adjusted, sent) if is_on(MISTRAL) else None
    finally:
        request.tools = given
        del parser.tool_strict_level
        vars(parser).update({"tool_strict_level": operator_s_level} if operator_s_level else {})
    adjusted.tools = given
    made = adjusted.extract_structured_outputs()
    if top is None and tools and made is not None and made != sent:
        top = tag_format(made)
    enforced = set() if top is None else refer_to_tools(top)
    if top is not None:
        _constrain(adjusted, top, tools, enforced)
    is_free = made is None and adjusted.tool_choice != "none"
    with as_vllm_errors():
        if made not in (None, sent) and not enforced and (needs_enforcing(adjusted) or (sent and made.grammar)):
            # The parser has spelled the schemas out itself, which is what these features are there to prevent.
            for feature in (MISTRAL,) if made.grammar else (COHERE, KIMI_AND_HUNYUAN):
                require(feature, "tools")
        if is_free and allowed is not None:
            raise ConstraintError(
                "unsupported", "this server's tool parser cannot enforce allowed_tools", "tool_choice"
            )
        for number, tool in enumerate(tools):
            may_be_called = is_free or (top is not None and adjusted.tool_choice in ("auto", "required"))
            if tool.input_format and may_be_called and number not in enforced:
                reason = "this server's tool parser cannot enforce a grammar with this tool_choice"
                raise ConstraintError("unsupported", reason, place_of_tool(tool.name))
    return adjusted


def _marked_tools(request: Any, offered: list[Offered], parser: Any) -> tuple[list[_Tool], list[Any] | None]:
    """The functions among the tools, and the tools with each function's schema marked by its number."""
    from vllm.tool_parsers.utils import get_function_tools

    tools, copies = list[_Tool](), []
    # gpt-oss is shown a namespace as it is, and not the functions in it.
    keeps_namespaces = getattr(parser.tool_parser, "structural_tag_model", None) == "harmony"
    for each in offered:
        grammar, is_kept = grammar_of(each, request), keeps_namespaces and each.namespace is not None
        if is_kept and grammar and request.tool_choice != "none":
            reason = "this server's tool parser cannot enforce a grammar inside a namespace"
            raise ConstraintError("unsupported", reason, place_of_tool(str(each.full_name)))
        shown = [] if is_kept else get_function_tools([each.alone()])
        copies += [] if shown else [each.alone()]
        for holder in shown:
            function = getattr(holder, "function", holder)
            update = {"parameters": marked(function.parameters, len(tools))} | ({"strict": True} if grammar else {})
            tools.append(_Tool(function.name, function.parameters, function.strict is True or bool(grammar), grammar))
            copy = function.model_copy(update=update)
            copies.append(copy if holder is function else holder.model_copy(update={"function": copy}))
    return tools, copies or request.tools


def _strict_level(parser: Any, request: Any, is_restricted: bool) -> Any:
    """A request `is_restricted` if the model may not write just any call: that takes a tag, even under `auto`."""
    from vllm.tool_parsers.tool_strict_level import ToolStrictLevel

    level = parser.tool_strict_level
    if not request.tools or request.tool_choice in (None, "none"):
        return level
    if request.tool_choice != "auto":
        return ToolStrictLevel.PARAMETER if level is None else level
    if not is_restricted or (level is not None and not allowed_by(request)):
        return level
    own = getattr(parser.tool_parser, "default_tool_strict_level", ToolStrictLevel.AUTO) if level is None else level
    return max(own, ToolStrictLevel.FUNCTION)


def _constrain(request: Any, top: dict[str, Any], tools: list[_Tool], enforced: set[int]) -> None:
    """Make the format the request's one constraint."""
    from vllm.sampling_params import StructuredOutputsParams

    listed = [tool.listed() if number in enforced else {"name": tool.name} for number, tool in enumerate(tools)]
    tag = StructuredOutputsParams(structural_tag=json.dumps({"type": "structural_tag", "format": top, "tools": listed}))
    if getattr(request, "_parser_structured_outputs", None) is not None:
        request._parser_structured_outputs = tag
    else:
        request.structured_outputs = tag
        setattr(request, "response_format" if "response_format" in type(request).model_fields else "text", None)
    notes = notes_of(request)
    notes.lenient_tools = LenientTools(number for number in sorted(enforced) if not tools[number].is_strict)
    notes.enforced_tools = [tools[number].name for number in sorted(enforced)]
