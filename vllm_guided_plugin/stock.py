"""What stock vLLM's engines would get wrong in a schema. `tests/test_stock.py` proves every entry on the engine."""

from collections.abc import Iterator
from typing import Any

from .readers.schema.reader import pointer
from .readers.schema.references import subschemas

_IGNORES, _REFUSES = "lets invalid output through", "refuses the schema"
# For each keyword, what each engine does with it when it reads the schema itself.
GAPS: dict[str, dict[str, str]] = {
    "uniqueItems": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "contains": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "not": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "if": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "dependentRequired": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "dependentSchemas": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "dependencies": {"xgrammar": _IGNORES, "guidance": _REFUSES, "outlines": _IGNORES},
    "propertyNames": {"guidance": _REFUSES, "outlines": _IGNORES},
    "multipleOf": {"xgrammar": "may let invalid output through", "outlines": _IGNORES},
    "oneOf": {"xgrammar": "lets a value match two branches", "guidance": "refuses branches that may overlap"},
    "allOf": {"xgrammar": "may let invalid output through"},
    "minimum": {"outlines": _IGNORES},
    "maximum": {"outlines": _IGNORES},
    "minLength": {"xgrammar": "forbids escapes"},
    "maxLength": {"xgrammar": "forbids escapes"},
    "pattern": {"xgrammar": "matches the whole string, anchored or not"},
}


def stock_gaps(schema: Any) -> list[dict[str, str]]:
    """For each keyword, at its first use."""
    places: dict[str, str] = {}
    for keyword, place in _keywords(schema, "#"):
        places.setdefault(keyword, place)
    return [
        {"engine": engine, "place": place, "reason": reason}
        for keyword, place in places.items()
        for engine, reason in GAPS[keyword].items()
    ]


def _keywords(schema: Any, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(schema, dict):
        yield from ((name, pointer(place, name)) for name in schema if name in GAPS and schema[name] is not False)
        for steps, inner in subschemas(schema):
            yield from _keywords(inner, pointer(place, *steps))
