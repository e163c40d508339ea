"""Mistral's formats and tools as a tag of ours.

vLLM's parser has mistral-common write them as a grammar in llguidance's dialect, whose JSON follows llguidance's rules
and loses the schema of a format that is not strict. This has the same layout. It can go when that parser makes a tag.
"""

from typing import Any

from ...language.reading import Reading
from .errors import as_vllm_errors
from .tool_tags import Format

_SPACE = {"type": "regex", "pattern": r"[ \t\r\n]{0,8}"}
_TEXT = {"type": "regex", "pattern": r"(?s).+"}
# Beside a response format, text that starts like JSON is the format's.
_PREAMBLE = {"type": "regex", "pattern": r"(?s)[ \t\r\n]{0,8}(?:[^{\[\s].*)?"}


def mistral_format(parser: Any, request: Any, sent: Any) -> Format | None:
    """None unless the parser has just made Mistral's grammar. `sent` is the constraint that the client gave."""
    made, tokenizer = request.structured_outputs, parser.model_tokenizer
    is_parser_s = getattr(request, "_grammar_from_parser", False)
    if not (is_parser_s and made and made.grammar and hasattr(tokenizer, "grammar_factory")):
        return None
    inner = tokenizer.tokenizer
    thinks = inner.is_special("[THINK]") and tokenizer.version >= 13
    thought = [_optional({"type": "tag", "begin": "[THINK]", "content": _TEXT, "end": "[/THINK]"})] * thinks
    options = []
    if sent is not None:
        answer = {"type": "json_schema", "json_schema": {"type": "object"} if sent.json is None else _parsed(sent.json)}
        options.append(_sequence(*thought * inner.version.supports_model_settings, _SPACE, answer))
    elif request.tool_choice in (None, "none", "auto"):
        options.append(_sequence(*thought, _TEXT))
    if request.tools and request.tool_choice != "none":
        is_text_first = thinks or (request.tool_choice == "auto" and sent is None)
        preamble = [_optional(_TEXT) if sent is None else _PREAMBLE] * is_text_first
        options.append(_sequence(*thought, *preamble, *_calls(request, parser.tool_strict_level)))
    return {"type": "or", "elements": options}


def _calls(request: Any, level: Any) -> list[Format]:
    from vllm.tool_parsers.tool_strict_level import ToolStrictLevel

    named = getattr(getattr(request.tool_choice, "function", None), "name", None)
    calls = []
    for function in (tool.function for tool in request.tools if named in (None, tool.function.name)):
        is_enforced = function.strict or level == ToolStrictLevel.PARAMETER
        arguments = {"type": "json_schema", "json_schema": function.parameters if is_enforced else True}
        calls.append(_sequence(_literal(f"{function.name}[ARGS]"), _SPACE, arguments))
    start, call = [_literal("[TOOL_CALLS]"), _SPACE], {"type": "or", "elements": calls}
    more = {"type": "star", "content": _sequence(_SPACE, *start, call)}
    return [*start, call, *[more] * (request.parallel_tool_calls is not False), _SPACE]


def _parsed(schema: Any) -> Any:
    with as_vllm_errors():
        return Reading().load_json(schema) if isinstance(schema, str) else schema


def _sequence(*elements: Format) -> Format:
    return {"type": "sequence", "elements": list(elements)}


def _optional(content: Format) -> Format:
    return {"type": "optional", "content": content}


def _literal(text: str) -> Format:
    return {"type": "const_string", "value": text}
