"""Finds each tool's schema again in the constraint that a tool parser has made from a request's tools.

vLLM pastes the schemas into a tag or a larger schema, where nothing tells whose they are. So the parser is given
schemas with a mark that no client can know, and each marked one then gives way to a reference to its tool.
"""

import json
import secrets
from typing import Any

from ...request.tools import arguments_of

_MARK = f"x-guided-{secrets.token_hex(8)}"

Format = dict[str, Any]


def marked(schema: dict[str, Any] | None, number: int) -> dict[str, Any]:
    return (schema or {}) | {_MARK: number}


def is_marked(schema: Any) -> bool:
    return isinstance(schema, dict) and _MARK in schema


def call_list(calls: list[dict[str, Any]], most: int | None) -> Format:
    """The format for a JSON list of calls, each given as the schemas of its fields."""
    fields = [[[key, {"type": "json_schema", "json_schema": value}] for key, value in call.items()] for call in calls]
    return {"type": "call_list", "calls": fields, "max": most}


def tag_format(outputs: Any) -> Format | None:
    """The format of a parser's `StructuredOutputsParams`. None if it is neither a tag nor a schema of marked tools."""
    if outputs.structural_tag is not None:
        return json.loads(outputs.structural_tag).get("format")
    if is_marked(schema := outputs.json):
        return {"type": "json_schema", "json_schema": schema}
    try:
        calls = [call["properties"] for call in schema["items"]["anyOf"]]
        is_ours = all(any(map(is_marked, call.values())) for call in calls)
    except (LookupError, TypeError, AttributeError):
        return None
    return call_list(calls, schema.get("maxItems")) if is_ours else None


def refer_to_tools(top: Format) -> set[int]:
    """Replace the marked schemas in place. The result holds the numbers of their tools."""
    found: set[int] = set()
    pending: list[Any] = [top]
    for node in pending:
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict) and "json_schema" not in node:
            pending += node.values()
        elif isinstance(node, dict) and is_marked(schema := node["json_schema"]):
            found.add(schema[_MARK])
            node |= arguments_of(schema[_MARK]) | {"type": node["type"]}
        elif isinstance(node, dict) and node["json_schema"] is True:
            # The free arguments of a tool that is not strict.
            node["json_schema"] = {"type": "object"}
    return found
