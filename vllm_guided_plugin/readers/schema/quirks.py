"""Schemas as programs in the field write them, rewritten into what their senders meant."""

import json
import re
from typing import Any

from .keywords import ENFORCED

# Gemini writes the names in capitals, and hand-made tool definitions use Python's.
TYPE_NAMES = {
    **{name: name for name in ("null", "boolean", "integer", "number", "string", "array", "object", "any")},
    **{"none": "null", "nonetype": "null", "bool": "boolean", "int": "integer", "float": "number", "double": "number"},
    **{"str": "string", "list": "array", "tuple": "array", "dict": "object", "type_unspecified": "any"},
}
_SCALAR = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?|true|false")
_ENVELOPE_KEYS = {"name", "strict", "schema", "description", "type"}


def unwrapped(document: Any) -> Any:
    """The schema in OpenAI's `{name, strict, schema}`, or in a whole `response_format`. Otherwise, the document."""
    if not isinstance(document, dict) or document.get("type", "json_schema") != "json_schema":
        return document
    if document.keys() == {"type", "json_schema"}:
        return unwrapped(document["json_schema"])
    is_envelope = isinstance(document.get("schema"), dict) and len(document) > 1 and document.keys() <= _ENVELOPE_KEYS
    return document["schema"] if is_envelope else document


def as_meant(schema: dict[str, Any], *, is_draft_3: bool, draft: int | None) -> dict[str, Any]:
    """One schema object. Those inside it are left as they are."""
    meant = {}
    for name, value in schema.items():
        form = ENFORCED[name].form if name in ENFORCED else ""
        if value is None and form and name != "const":
            # Go writes null for a field that is not set.
            continue
        if form == "map" and value == []:
            # PHP cannot tell an empty map from an empty list.
            value = {}
        elif form == "schema" and value == []:
            value = True
        elif form == "count" and isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20:
            # Protocol buffers, and so Gemini, write a 64-bit integer as a string.
            value = int(value)
        meant[name] = value
    if is_draft_3:
        _from_draft_3(meant)
    if (is_draft_3 or draft is None) and isinstance(properties := meant.get("properties"), dict):
        flagged = [name for name, item in properties.items() if isinstance(item, dict) and item.get("required") is True]
        if flagged:
            meant["required"] = [*(meant["required"] if isinstance(meant.get("required"), list) else ()), *flagged]
    if isinstance(meant.get("type"), str | list):
        meant["type"] = [_type_name(name) for name in _listed(meant["type"])]
        if "any" in meant["type"]:
            del meant["type"]
    if draft is None and isinstance(meant.get("type"), list) and isinstance(meant.get("enum"), list):
        meant["enum"] = _unquoted(meant["enum"], meant["type"])
    return meant


def _unquoted(values: list[Any], types: list[Any]) -> list[Any]:
    """Gemini's dialect lists only strings, and so has "15" among the values of an integer."""
    if "string" in types or not all(isinstance(value, str) and _SCALAR.fullmatch(value) for value in values):
        return values
    return [json.loads(value) for value in values]


def _type_name(name: Any) -> Any:
    return "null" if name is None else TYPE_NAMES.get(name.lower(), name) if isinstance(name, str) else name


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _from_draft_3(schema: dict[str, Any]) -> None:
    def union(types: Any) -> dict[str, Any]:
        return {"anyOf": [each if isinstance(each, dict) else {"type": each} for each in _listed(types)]}

    more = list(_listed(schema.get("extends", [])))
    if any(isinstance(each, dict) for each in _listed(schema.get("type"))):
        more.append(union(schema.pop("type")))
    if "disallow" in schema:
        more.append({"not": union(schema["disallow"])})
    if "divisibleBy" in schema:
        more.append({"multipleOf": schema["divisibleBy"]})
    if more:
        schema["allOf"] = [*_listed(schema.get("allOf", [])), *more]
