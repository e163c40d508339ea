"""A schema inside a tag, or a tool's arguments, compiled once however the tag around it changes."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from cachetools import LRUCache

from ...errors import ConstraintError
from ...language.arena import current_arena
from ...language.nodes import EMPTY, Node, Rule, alt, seq, words
from ...language.reading import Reading
from ..markers import Markers, containing, ordinary
from ..schema import Compiler, Style
from .custom_tools import input_in_json, input_in_markup
from .embedded import read_embedded
from .formats import Format
from .parameters import Parameters
from .repairs import repaired
from .styles import element_of
from .tools import Tool


class _Compiled(NamedTuple):
    value: Node
    reading: Reading
    source_size: int


_MOST_SOURCE = 2_000_000
_compiled: LRUCache[object, _Compiled] = LRUCache(_MOST_SOURCE, lambda found: min(found.source_size, _MOST_SOURCE))


def read_arguments(
    node: Format, tool: Tool | None, end: Node, style: Style, markers: Markers, reading: Reading
) -> tuple[Node, Reading]:
    """The value and then `end`, with the notes about it."""
    source = json.dumps([node | {"tool": None}, tool and tool[1:]])
    is_json = node.get("style", "json") == "json"
    options = reading.best_effort, reading.whole_patterns
    key = current_arena(), source, None if is_json else end, style, markers, options

    def read(schema: Any, inner: Reading) -> Node:
        return _compile(schema, node, tool, end, style, markers, inner)

    if (found := _compiled.get(key)) is None:
        if tool and tool.is_lenient:
            value, inner = repaired(tool.parameters, read, reading)
        else:
            value = read(tool.parameters if tool else node["json_schema"], inner := reading.inner(reading.best_effort))
        found = _compiled[key] = _Compiled(value, inner, len(source))
    return seq(found.value, end) if is_json else found.value, found.reading


def _compile(
    schema: Any, node: Format, tool: Tool | None, end: Node, style: Style, markers: Markers, reading: Reading
) -> Node:
    element = element_of(node, end)
    unwanted = alt(words(node.get("excludes") or ()), element.breaks() if element else EMPTY)
    style = replace(style, unwanted=containing(unwanted), leaf=ordinary if markers.enabled else None)
    compiler = Compiler(schema, style, reading, is_arguments=tool is not None)
    parameters = element and Parameters(element, compiler, markers)
    if tool and tool.input_format:
        language = read_embedded(tool.input_format, reading)
        value = input_in_markup(language, parameters, end) if parameters else input_in_json(language, style)
        if value is EMPTY:
            raise ConstraintError("unsupported", "no input that it allows can be written in this model's tool calls")
    else:
        value = compiler.finished(parameters.grammar(end) if parameters else compiler.value(compiler.root))
        if value is EMPTY:
            raise compiler.why_nothing(compiler.root)
    return Rule(value, is_json=element is None)
