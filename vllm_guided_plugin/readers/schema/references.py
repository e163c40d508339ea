"""How `referencing` finds identifiers and anchors in a document whose draft may be mixed or unstated."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote

from referencing import Anchor, Resource, Specification
from referencing.jsonschema import DynamicAnchor

from .keywords import ENFORCED

_MAPS = {"$defs", "definitions", *(name for name, keyword in ENFORCED.items() if keyword.form == "map")}
_DEFINITION = re.compile(r"(?P<holder>#/(?:\$defs|definitions|components/schemas)/)(?P<name>.*[/~%].*)", re.S)
_APPLICATORS = {name for name, keyword in ENFORCED.items() if keyword.form.startswith("schema")}


@cache
def specification(draft: int | None) -> Specification[Any]:
    id_keywords = ("$id", "id") if draft is None else ("id",) if draft == 4 else ("$id",)

    def identifier(schema: Any) -> str:
        if not isinstance(schema, dict) or (draft is not None and draft <= 7 and "$ref" in schema):
            return ""
        return next((schema[name] for name in id_keywords if isinstance(schema.get(name), str)), "")

    def id_of(schema: Any) -> str | None:
        return identifier(schema).partition("#")[0] or None

    def anchors_in(spec: Specification[Any], schema: Any) -> Iterator[Any]:
        if isinstance(schema, dict):
            for name in (schema.get("$anchor"), identifier(schema).partition("#")[2]):
                if name and isinstance(name, str):
                    yield Anchor(name, spec.create_resource(schema))
            if isinstance(name := schema.get("$dynamicAnchor"), str):
                yield DynamicAnchor(name, spec.create_resource(schema))

    return Specification("guided", id_of, _subschemas, _maybe_in_subresource, anchors_in)


def readings_of(reference: str) -> list[str]:
    """The reference and, since generators forget to escape a definition's name, one to the name as it stands."""
    if not (found := _DEFINITION.fullmatch(reference)):
        return [reference]
    name = found["name"].replace("~", "~0").replace("/", "~1")
    return list(dict.fromkeys([reference, found["holder"] + quote(name, safe="~$[]():,", errors="replace")]))


def subschemas(schema: Any) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Each schema object directly inside this one, with the steps that lead to it."""
    for name, value in schema.items() if isinstance(schema, dict) else ():
        if name in _MAPS and isinstance(value, dict):
            yield from (((name, key), item) for key, item in value.items() if isinstance(item, dict))
        elif name in _APPLICATORS and isinstance(value, list):
            yield from (((name, index), item) for index, item in enumerate(value) if isinstance(item, dict))
        elif name in _APPLICATORS and isinstance(value, dict):
            yield (name,), value


def _subschemas(schema: Any) -> list[Any]:
    return [inner for _, inner in subschemas(schema)]


def _maybe_in_subresource(segments: Sequence[int | str], resolver: Any, subresource: Resource[Any]) -> Any:
    """Follow an identifier on a pointer's way only where it belongs to a schema."""
    remaining = iter(segments)
    for segment in remaining:
        if segment in _MAPS:
            if next(remaining, None) is None:
                return resolver
        elif segment not in _APPLICATORS and not isinstance(segment, int):
            return resolver
    return resolver.in_subresource(subresource)
