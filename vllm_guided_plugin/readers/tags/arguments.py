"""A schema inside a tag, compiled once however the tag around it changes."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from cachetools import LRUCache

from ...errors import ConstraintError
from ...language.derivatives import after
from ...language.nodes import EMPTY, Node, Rule, alt, seq, words
from ...language.reading import Reading
from ...plan import Note
from ..markers import Markers, containing, ordinary
from ..schema import Compiler, Style
from .parameters import STYLES, SUFFIX_KEY, Parameters, regex, suffixed


class _Compiled(NamedTuple):
    value: Node
    reading: Reading
    source_size: int


_MOST_SOURCE = 2_000_000
_compiled: LRUCache[object, _Compiled] = LRUCache(_MOST_SOURCE, lambda found: min(found.source_size, _MOST_SOURCE))


def read_arguments(
    node: dict[str, Any], end: Node, style: Style, markers: Markers, reading: Reading, lenient: bool
) -> tuple[Node, Reading]:
    """The value and then `end`. If `lenient`, what cannot be enforced is dropped, be it the whole schema."""
    source = json.dumps(node)
    best_effort = lenient or reading.best_effort
    is_json = node.get("style", "json") == "json"
    key = source, None if is_json else end, style, markers, best_effort, reading.whole_patterns
    if (found := _compiled.get(key)) is None:
        inner = reading.inner(best_effort)
        try:
            value = _compile(node, end, style, markers, inner)
        except (ConstraintError, RecursionError) as error:
            if not lenient:
                raise
            inner = Reading(reading.settings, dropped={Note("", f"the whole schema, because {error}"): None})
            value = _compile(node | {"json_schema": {"type": "object"}}, end, style, markers, inner)
        found = _compiled[key] = _Compiled(value, inner, len(source))
    return seq(found.value, end) if is_json else found.value, found.reading


def _compile(node: dict[str, Any], end: Node, style: Style, markers: Markers, reading: Reading) -> Node:
    element = STYLES.get(node.get("style", "json"))
    unwanted = alt(words(node.get("excludes") or ()), regex(element.breaks) if element else EMPTY)
    style = replace(style, unwanted=containing(unwanted), leaf=ordinary if markers.enabled else None)
    compiler = Compiler(node["json_schema"], style, reading)
    if element:
        if element.trim == "newline" and after(end, b"</function>") is not EMPTY:
            # MiMo uses Qwen's elements without their line breaks, and its parser trims none.
            element = element._replace(trim="")
        if isinstance(node["json_schema"], dict) and SUFFIX_KEY in node["json_schema"]:
            element = suffixed(element, str(node["json_schema"][SUFFIX_KEY]))
        value = Parameters(element, compiler, markers).grammar(end)
    else:
        value = compiler.value(compiler.root)
    if (value := compiler.finished(value)) is EMPTY:
        raise compiler.why_nothing(compiler.root)
    return Rule(value, is_json=element is None)
