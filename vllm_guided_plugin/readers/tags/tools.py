"""The tools of a tag. This is the plugin's addition to xgrammar's format.

A tag lists them under `tools`, each with a `name` and either `parameters` or a `format` with a grammar. A `json_schema`
format with `"tool": n` stands for the arguments of the nth one. So each tool's schema is a document of its own.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from ...errors import ConstraintError
from .formats import Format, check_fields


class Tool(NamedTuple):
    name: str
    parameters: Any
    # For a custom tool, the format that its input must meet: a regex or a grammar.
    input_format: Format | None
    # Whether what cannot be enforced is dropped, and not refused.
    is_lenient: bool
    # Whether its arguments may be any object.
    is_free: bool = False

    @property
    def place(self) -> str:
        return place_of_tool(self.name)


def place_of_tool(name: str) -> str:
    return f"tool {name!r}"


def tools_of(document: Format, nodes: list[tuple[str, Format]], lenient: Collection[int]) -> list[Tool]:
    """Raises `ConstraintError` if one is malformed, or if one of the `nodes` refers to a tool that is not there."""
    check_fields(document, {"tools?": [(dict,)]}, "#")
    tools = []
    for number, tool in enumerate(document.get("tools", ())):
        check_fields(
            tool, {"name": (str,), "parameters?": (dict,), "format?": "format", "free?": (bool,)}, f"#/tools/{number}"
        )
        if "format" in tool and tool["format"]["type"] not in ("regex", "grammar"):
            raise ConstraintError("malformed", "expected a regex or a grammar", f"#/tools/{number}/format")
        is_free = tool.get("free", False)
        is_lenient = is_free or number in lenient
        tools.append(Tool(tool["name"], tool.get("parameters", {}), tool.get("format"), is_lenient, is_free))
    for place, node in nodes:
        if "tool" in node and not (type(node["tool"]) is int and 0 <= node["tool"] < len(tools)):
            raise ConstraintError("malformed", "expected the number of one of the tag's tools", f"{place}/tool")
    return tools
