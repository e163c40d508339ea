"""A pydantic class as a constraint, with warnings where the class rejects what its JSON schema allows."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..plan import Note
from ..request.bodies import Asked

_BOUNDS = {"gt", "ge", "lt", "le"}
_TIMES = ("datetime", "date", "time", "timedelta")


def is_class_name(source: str) -> bool:
    is_dotted = all(part.isidentifier() for part in source.replace(":", ".").split("."))
    return ":" in source and is_dotted and not Path(source).exists()


def read_class(source: str) -> Asked:
    """From `module:Name`, imported from the current folder."""
    from pydantic import TypeAdapter

    module, _, name = source.partition(":")
    sys.path.insert(0, "")
    try:
        adapter = TypeAdapter(getattr(importlib.import_module(module), name))
        schema = adapter.json_schema()
    except Exception as error:
        raise ConstraintError("malformed", f"cannot load a schema from it: {error}", source) from None
    warnings = tuple(dict.fromkeys(_surprises(adapter.core_schema, name)))
    return Asked(GuidedDecodingParams(json=schema), {}, schema, warnings=warnings)


def _surprises(node: Any, place: str) -> Iterator[Note]:
    """In a schema of pydantic's own kind, which is nested dicts and lists."""
    if isinstance(node, list | tuple):
        for item in node:
            yield from _surprises(item, place)
    if not isinstance(node, dict):
        return
    if isinstance(kind := node.get("type"), str) and (reason := _stricter(kind, node)):
        yield Note(place, f"the class will reject some outputs that its schema allows: {reason}")
        if kind.startswith("function"):
            return
    place = node["cls"].__name__ if kind == "model" else place
    for name, inner in node.items():
        if name == "fields" and isinstance(inner, dict):
            yield from (note for key, field in inner.items() for note in _surprises(field, f"{place}.{key}"))
        elif name not in ("metadata", "serialization", "default"):
            yield from _surprises(inner, place)


def _stricter(kind: str, node: dict[str, Any]) -> str | None:
    if kind == "decimal":
        return "a Decimal may be written as a string, which its bounds and digits do not reach; use float, or a pattern"
    if kind in _TIMES and node.get("tz_constraint") == "naive":
        return "the format always has a time zone, and a naive value must have none; use a string with a pattern"
    if kind in _TIMES and ("now_op" in node or node.keys() & _BOUNDS):
        return "a schema cannot bound a date or a time"
    if kind == "dict" and node.get("keys_schema", {}).get("type") in ("int", "float", "bool"):
        return "its keys must be numbers or booleans, and the schema allows any"
    if kind in ("url", "multi-host-url") and node.get("allowed_schemes"):
        return "the format allows any scheme"
    if kind.startswith("function-"):
        function = node["function"]["function"]
        if not getattr(function, "__module__", "").startswith(("pydantic", "builtins", "pathlib")):
            return f"the schema knows nothing of the validator {getattr(function, '__name__', 'function')}"
    return None
