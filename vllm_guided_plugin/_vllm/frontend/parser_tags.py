"""The constraint for a request with tools, where vLLM's parser makes it and the plugin finds each schema in it again.

Can go when vLLM says which tool a schema belongs to, or when the plugin has a description of every family.
"""

from typing import Any

from ...readers.tags.formats import Format
from ..patching import Call
from .tool_choices import Function
from .tool_tags import marked, refer_to_tools, tag_format


def made_by_parser(
    call: Call, functions: list[Function], others: list[Any], level: Any
) -> tuple[Format | None, set[int]]:
    """Run vLLM's `adjust_request` at this strict level, on the functions and the other tools that may be called.

    The result is the format that it has made, if that can be read as a tag, and the numbers of the functions in it.
    """
    parser, request = call["self"], call["request"]
    given, sent = request.tools, request.extract_structured_outputs()
    request.tools = [*(_marked(function, number) for number, function in enumerate(functions)), *others] or given
    operator_s_level, parser.tool_strict_level = vars(parser).get("tool_strict_level"), level
    try:
        call.proceed()
    finally:
        request.tools = given
        del parser.tool_strict_level
        vars(parser).update({"tool_strict_level": operator_s_level} if operator_s_level else {})
    made = request.extract_structured_outputs()
    top = tag_format(made) if functions and made not in (None, sent) else None
    return top, set() if top is None else refer_to_tools(top)


def _marked(function: Function, number: int) -> Any:
    """As one of a request's tools, with its number in its schema."""
    inner = getattr(function.shown, "function", function.shown)
    update = {"parameters": marked(function.parameters, number)} | ({"strict": True} if function.input_format else {})
    copy = inner.model_copy(update=update)
    return copy if inner is function.shown else function.shown.model_copy(update={"function": copy})
