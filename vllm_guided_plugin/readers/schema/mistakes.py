"""Warnings about what a schema says but its author is unlikely to have meant. They refuse nothing."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from .formats import ENCODINGS, FORMATS, INTEGER_RANGES
from .keywords import ANNOTATIONS, ENFORCED
from .quirks import TYPE_NAMES

_KEYWORDS, _FORMATS = tuple(ENFORCED), (*FORMATS, *INTEGER_RANGES, *ENCODINGS)
# Most schema objects have no other keywords.
_FOOLPROOF = ANNOTATIONS - {"default"} | {"type", "$ref", "items", "properties", "additionalProperties"}
_OTHER_FORMATS = {"url": "uri", "guid": "uuid", "timestamp": "date-time"}
_SLASHES = re.compile(r"/\^.*/[a-z]*|/.*\$/[a-z]*|/.*[\\\[+*].*/[gimsuy]*", re.S)
_ANCHORED = re.compile(r"(?:\(\?[a-z]+\))?(?:\((?:\?:)?)*(?:\^|\\A|\.[*+]).*(?:\$|\\[zZ]|\.[*+])\)*", re.S)


def likely_mistakes(
    schema: dict[str, Any], *, is_root: bool, has_draft: bool, searches: bool
) -> Iterator[tuple[str, str]]:
    """In one schema object, each as the keyword at fault, or nothing, and a reason."""
    if schema.keys() <= _FOOLPROOF:
        return
    unknown = [name for name in schema if name not in ENFORCED and name not in ANNOTATIONS]
    unknown = [name for name in unknown if not name.startswith("x-") or name.startswith("x-guided")]
    for name in unknown:
        if (meant := _near_miss(name, _KEYWORDS)) and meant not in schema:
            yield name, f"{name!r} is not a keyword, and is ignored; did you mean {meant!r}?"
    if unknown and ENFORCED.keys().isdisjoint(schema) and (is_root or any(_is_field(schema[n]) for n in unknown)):
        yield "", f"this allows any JSON, since {unknown[0]!r} is not a keyword; fields go under 'properties'"
    is_other = isinstance(stated := schema.get("format", "uri"), str) and stated not in _FORMATS
    if is_other and (meant := _OTHER_FORMATS.get(stated) or _near_miss(stated, _FORMATS)):
        yield "format", f"the format {stated!r} is not enforced; did you mean {meant!r}?"
    if isinstance(required := schema.get("required"), list) and isinstance(declared := schema.get("properties"), dict):
        for name in [name for name in required if isinstance(name, str) and name not in declared][:20]:
            if meant := _near_miss(name, tuple(other for other in declared if other not in required)[:500]):
                yield "required", f"{name!r} is required but not declared; did you mean {meant!r}?"
    if isinstance(pattern := schema.get("pattern"), str):
        if _SLASHES.fullmatch(pattern):
            yield "pattern", "the slashes are part of the pattern; JSON Schema takes it without them"
        elif searches and not _ANCHORED.fullmatch(pattern) and pattern not in ("", ".*", ".+", r"\S"):
            yield "pattern", "any text may surround a match; write ^...$, or leave guided_patterns at 'auto'"
    if schema.get("nullable") is True and has_draft:
        yield "nullable", "this $schema ignores nullable; add 'null' to the type"
    yield from _lost_null(schema)


def _lost_null(schema: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """One keyword expects null, and another rules it out."""
    types = schema["type"] if isinstance(schema.get("type"), list) else None
    values = (
        [schema["const"]] if "const" in schema else schema["enum"] if isinstance(schema.get("enum"), list) else None
    )
    has_type = schema.get("nullable") is True or "null" in (types or ())
    is_default = schema.get("default", ...) is None
    if values is not None and None not in values and (has_type or is_default):
        yield (
            "const" if "const" in schema else "enum",
            "null cannot be written, since it is not among the values; add it",
        )
    elif types is not None and not has_type and (is_default or None in (values or ())):
        origin = "the default" if is_default else "among the values"
        yield "type", f"null is {origin}, but cannot be written; add 'null' to the type"


def _is_field(value: Any) -> bool:
    """Whether a key with this value looks like a field that has lost its `properties`."""
    kind = value.get("type") if isinstance(value, dict) else value
    return isinstance(kind, str) and kind in TYPE_NAMES


@lru_cache(maxsize=256)
def _near_miss(word: str, known: tuple[str, ...]) -> str | None:
    plain = {re.sub("[-_ $]", "", name.lower()): name for name in known}
    close = get_close_matches(re.sub("[-_ $]", "", word[:100].lower()), plain, 1, 0.85)
    return plain[close[0]] if close else None
