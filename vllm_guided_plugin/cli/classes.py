"""A pydantic class as a constraint, with warnings where the class checks what no JSON schema can."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..classes import as_schema
from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..plan import Note
from ..request.bodies import Asked

_BOUNDS = {"gt", "ge", "lt", "le"}


def is_class_name(source: str) -> bool:
    is_dotted = all(part.isidentifier() for part in source.replace(":", ".").split("."))
    return ":" in source and is_dotted and not Path(source).exists()


def read_class(source: str) -> Asked:
    """From `module:Name`, imported from the current folder."""
    from pydantic import TypeAdapter

    from ..classes.generator import AcceptedValues

    module, _, name = source.partition(":")
    sys.path.insert(0, "")
    try:
        adapter = TypeAdapter(loaded := getattr(importlib.import_module(module), name))
        is_model = hasattr(loaded, "model_json_schema")
        schema = as_schema(loaded) if is_model else adapter.json_schema(schema_generator=AcceptedValues)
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
    if kind == "timedelta" and any(node.get(name) or (name in node and name[0] == "l") for name in _BOUNDS):
        return "a schema cannot bound a duration; use a number of seconds"
    if kind == "json":
        return "a schema does not reach JSON inside a string; use the inner type itself"
    if kind.startswith("function-"):
        function = node["function"]["function"]
        name = getattr(function, "__qualname__", "function")
        if "network" in name.lower():
            return "a schema cannot tell a network's address from a host's"
        if not getattr(function, "__module__", "").startswith(("pydantic", "builtins", "pathlib", "ipaddress")):
            return f"the schema knows nothing of the validator {name.rpartition('.')[2]}"
    return None
