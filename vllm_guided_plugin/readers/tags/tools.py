"""Tools whose arguments vLLM constrains with one JSON schema, for parsers that have no structural tag."""

from dataclasses import replace
from typing import Any

from ...errors import ConstraintError
from ...language.nodes import Node
from ...language.reading import Reading
from ...plan import Note
from ..schema import Style, read_schema

# A key that the plugin adds to a tag or a schema made from tools: each tool's name, and whether it is strict.
TOOLS_KEY = "x-guided-tools"


def tools_of(document: Any) -> dict[str, bool]:
    tools = document.get(TOOLS_KEY) if isinstance(document, dict) else None
    return tools if isinstance(tools, dict) else {}


def read_tool_schema(document: Any, style: Style, reading: Reading) -> Node:
    """Any other schema is read as it is."""
    tools = tools_of(document)
    if style.key_order == "auto":
        style = replace(style, key_order="any" if tools else "required")
    if not tools:
        return read_schema(document, style, reading)
    holder = {"parameters": document}
    for name, call in _calls(document, tools, holder).items():
        schema = call["parameters"]
        if isinstance(schema, dict) and "$defs" in document:
            schema = {"$defs": document["$defs"]} | schema
        inner = reading.inner(reading.best_effort or not tools[name])
        try:
            read_schema(schema, style, inner)
        except ConstraintError as error:
            if tools[name]:
                raise error.within(f"tool {name!r}") from None
            inner = Reading(dropped={Note("", f"the whole schema, because {error}"): None})
            call["parameters"] = {"type": "object"}
        reading.absorb(inner, f"tool {name!r}")
    return read_schema(holder["parameters"], style, reading.inner(best_effort=True))


def _calls(document: dict[str, Any], tools: dict[str, bool], holder: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For each tool, the object that holds its `parameters`. A named tool's are the whole document."""
    try:
        calls = {call["properties"]["name"]["enum"][0]: call["properties"] for call in document["items"]["anyOf"]}
        if all(name in tools and "parameters" in call for name, call in calls.items()):
            return calls
    except (LookupError, TypeError):
        pass
    return {next(iter(tools)): holder}
