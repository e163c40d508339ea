"""Tools as a request gives them, and as a structural tag lists them (see `readers/tags/tools.py`)."""

from collections.abc import Iterator
from typing import Any

from ..errors import ConstraintError
from ..readers.tags.tools import place_of_tool

_FORMATS = {"regex": ("regex", "pattern"), "lark": ("grammar", "grammar")}


def arguments_of(number: int) -> dict[str, Any]:
    """The format that stands for the arguments of a tag's tool."""
    return {"type": "json_schema", "json_schema": {"type": "object"}, "tool": number}


def input_format(name: str, given: Any) -> dict[str, Any] | None:
    """A tag's format for the `format` of a custom tool, in the spelling of Responses or of Chat. None for free text."""
    if not isinstance(given, dict) or given.get("type") != "grammar":
        return None
    grammar = given["grammar"] if isinstance(given.get("grammar"), dict) else given
    if grammar.get("syntax") not in list(_FORMATS) or not isinstance(grammar.get("definition"), str):
        reason = 'a grammar needs a "syntax" of "lark" or "regex", and a "definition"'
        raise ConstraintError("malformed", reason, place_of_tool(name))
    kind, field = _FORMATS[grammar["syntax"]]
    return {"type": kind, field: grammar["definition"]}


def described(description: str | None, tag_format: dict[str, Any] | None) -> str | None:
    """A custom tool's description with its grammar, which the model would otherwise never see."""
    if tag_format is None:
        return description
    kind, source = tag_format.values()
    return f"{description or ''}\n\nThe input must match this {kind}:\n{source}".lstrip()


def allowed_tools(choice: Any) -> tuple[Any, list[dict[str, Any]]] | None:
    """The mode and the tools of an `allowed_tools` choice, each with its `name`, if any, at the top."""
    if not isinstance(choice, dict) or choice.get("type") != "allowed_tools":
        return None
    inner = choice["allowed_tools"] if isinstance(choice.get("allowed_tools"), dict) else choice
    mode, tools = inner.get("mode"), inner.get("tools")
    if mode not in ("auto", "required") or not isinstance(tools, list) or not all(isinstance(t, dict) for t in tools):
        reason = 'allowed_tools needs a "mode" of "auto" or "required", and a list of "tools"'
        raise ConstraintError("malformed", reason, "tool_choice")
    return mode, [definition(tool) for tool in tools]


def definitions(tools: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The `definition` of each tool and of each member of a namespace, under the name that the model calls it by."""
    for tool in map(definition, tools):
        if tool.get("type") != "namespace" or not isinstance(tool.get("tools"), list):
            yield tool
            continue
        for member in (member for member in tool["tools"] if isinstance(member, dict)):
            yield member | {"name": flat_name(tool.get("name"), member.get("name"))}


def with_strict_inside(body: dict[str, Any]) -> dict[str, Any]:
    """A body of Chat. Some clients put a tool's `strict` beside its `function`, where vLLM does not read it."""

    def moved(tool: Any) -> Any:
        if not (isinstance(tool, dict) and tool.get("strict") is True and isinstance(tool.get("function"), dict)):
            return tool
        return {name: value for name, value in tool.items() if name != "strict"} | {
            "function": tool["function"] | {"strict": True}
        }

    return body | {"tools": list(map(moved, body["tools"]))} if isinstance(body.get("tools"), list) else body


def flat_name(namespace: object, name: object) -> str:
    return f"{namespace}__{name}"


def definition(tool: dict[str, Any]) -> dict[str, Any]:
    """A tool in the flat form of Responses. Chat nests it under its type."""
    nested: dict[str, Any] = next((tool[key] for key in ("function", "custom") if isinstance(tool.get(key), dict)), {})
    return tool | nested
