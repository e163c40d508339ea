"""A tag with a format that we cannot lower goes to xgrammar as it is, if xgrammar enforces all that it holds."""

import json
from typing import Any

from ...errors import ConstraintError
from ...language.reading import Passthrough, Reading
from ...limits import MOST_WHITESPACE
from ..schema.keywords import ENFORCED
from ..schema.reader import pointer
from .dialects import DIALECTS
from .formats import Format
from .styles import STYLES
from .tools import Tool

_TYPES = {str: "string", int: "integer", bool: "boolean", float: "number", type(None): "null"}


def needs_xgrammar(node: Format) -> bool:
    """Formats that count tokens, and argument styles for which vLLM builds no tag."""
    if node["type"] == "json_schema":
        return node.get("style", "json") not in ("json", *STYLES, *DIALECTS)
    return node["type"] == "exclude_token" or (node["type"].startswith("any_") and node.get("max_tokens") is not None)


def passed_through(top: Format, nodes: list[tuple[str, Format]], tools: list[Tool], reading: Reading) -> Passthrough:
    for place, node in nodes:
        tool = tools[node.pop("tool")] if "tool" in node else None
        if tool is not None:
            node["json_schema"] = {"type": "object"} | tool.parameters
        if "json_schema" in node:
            most = node.get("max_whitespace_cnt")
            node |= {"any_order": False, "max_whitespace_cnt": min(MOST_WHITESPACE if most is None else most, 64)}
            unsafe = _first_unsafe(node["json_schema"], f"{tool.place}, #" if tool else f"{place}/json_schema")
        else:
            unsafe = place if node["type"] in ("regex", "grammar", "call_list", "prose") else None
        if unsafe:
            reason = "another part of this tag needs xgrammar's own reader, which cannot be relied on for this"
            inner = reading.inner(best_effort=reading.best_effort or bool(tool and tool.is_lenient))
            inner.cannot_enforce(ConstraintError("unsupported", reason, unsafe))
            reading.dropped |= inner.dropped
    return Passthrough("xgrammar's tags", json.dumps({"type": "structural_tag", "format": top}))


def _first_unsafe(schema: Any, place: str) -> str | None:
    """Safe are plain types, enums, arrays of safe items, closed objects, and `anyOf` with nothing beside it."""
    if not isinstance(schema, dict):
        return place
    used, kind = schema.keys() & ENFORCED.keys(), schema.get("type")
    inner: list[tuple[Any, str]] = []
    if used == {"anyOf"} and isinstance(schema["anyOf"], list):
        inner = [(branch, pointer(place, "anyOf", index)) for index, branch in enumerate(schema["anyOf"])]
    elif used - {"type"} == {"enum"} and isinstance(schema["enum"], list):
        return (
            None
            if all(_TYPES.get(type(value), "") == (kind or _TYPES.get(type(value))) for value in schema["enum"])
            else place
        )
    elif kind == "array" and used == {"type", "items"}:
        inner = [(schema["items"], pointer(place, "items"))]
    elif kind == "object" and used <= {"type", "properties", "required", "additionalProperties"}:
        properties, required = schema.get("properties"), schema.get("required", [])
        if not (properties and isinstance(properties, dict) and isinstance(required, list)):
            return place
        if schema.get("additionalProperties") not in (None, False) or not all(n in list(properties) for n in required):
            return place
        inner = [(value, pointer(place, "properties", name)) for name, value in properties.items()]
    elif used != {"type"} or kind not in _TYPES.values():
        return pointer(place, min(used - {"type"})) if used - {"type"} else place
    return next(filter(None, (_first_unsafe(*each) for each in inner)), None)
