"""A schema inside a tag, or a tool's arguments, compiled once however the tag around it changes."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from cachetools import LRUCache

from ...errors import ConstraintError
from ...language.arena import current_arena
from ...language.nodes import EMPTY, Node, Rule, alt, seq, words
from ...language.reading import Reading
from ...language.rules import joining_terminals
from ...plan import ValueKinds
from ..markers import Markers, ordinary
from ..schema import Compiler, Style
from .custom_tools import INPUT_KEY, input_in_json, input_in_markup
from .dialects import DIALECTS
from .embedded import read_embedded
from .formats import Format
from .parameters import Parameters
from .repairs import repaired
from .styles import STYLES, element_of
from .tools import Tool


class Arguments(NamedTuple):
    """A grammar, with the notes about it and what a reader has to know of it."""

    value: Node
    reading: Reading
    value_kinds: ValueKinds


class _Compiled(NamedTuple):
    arguments: Arguments
    source_size: int


_MOST_SOURCE = 2_000_000
_compiled: LRUCache[object, _Compiled] = LRUCache(_MOST_SOURCE, lambda found: min(found.source_size, _MOST_SOURCE))


def read_arguments(
    node: Format, tool: Tool | None, end: Node, style: Style, markers: Markers, reading: Reading
) -> Arguments:
    """The value and then `end`."""
    source = json.dumps([node | {"tool": None}, tool and tool[1:]])
    is_markup = node.get("style") in STYLES
    options = reading.best_effort, reading.patterns
    key = current_arena(), source, end if is_markup else None, style, markers, options

    def read(schema: Any, inner: Reading) -> tuple[Node, ValueKinds]:
        return _compile(schema, node, tool, end, style, markers, inner)

    if (found := _compiled.get(key)) is None:
        if tool and tool.is_lenient:
            (value, kinds), inner = repaired(tool.parameters, read, reading)
        else:
            inner = reading.inner(best_effort=reading.best_effort)
            value, kinds = read(tool.parameters if tool else node["json_schema"], inner)
        if tool and tool.is_free:
            # Any text may come, and the schema only tells what it is likely meant as.
            value, _ = read({}, inner := reading.inner())
            kinds = {name: [*meant, "string"] for name, meant in kinds.items()}
        found = _compiled[key] = _Compiled(Arguments(value, inner, kinds), len(source))
    return found.arguments if is_markup else found.arguments._replace(value=seq(found.arguments.value, end))


def _compile(
    schema: Any, node: Format, tool: Tool | None, end: Node, style: Style, markers: Markers, reading: Reading
) -> tuple[Node, ValueKinds]:
    element, is_verbatim = element_of(node, end), bool(node.get("verbatim"))
    markup = alt(words(node.get("excludes") or ()), element.breaks() if element else EMPTY)
    style = replace(style, markup=markup, leaf=ordinary if markers.enabled else None)
    kind = DIALECTS.get(node.get("style", "json"))
    dialect = kind(schema, style, reading, markers) if kind else None
    compiler = dialect or Compiler(schema, style, reading, is_arguments=tool is not None)
    parameters = element and Parameters(element, compiler, markers, is_verbatim=is_verbatim)
    if tool and tool.input_format:
        language = read_embedded(tool.input_format, reading)
        if dialect:
            value = joining_terminals(dialect.only_argument(INPUT_KEY, language))
        else:
            value = input_in_markup(language, parameters, end) if parameters else input_in_json(language, style)
        if value is EMPTY:
            raise ConstraintError("unsupported", "no input that it allows can be written in this model's tool calls")
        return Rule(value, is_opaque=not (element or dialect)), {}
    if parameters:
        value = parameters.grammar(end)
    elif dialect:
        value = dialect.arguments()
    else:
        value = compiler.value(compiler.root)
    if (value := compiler.finished(value)) is EMPTY:
        raise compiler.why_nothing(compiler.root)
    return Rule(value, is_opaque=True), parameters.value_kinds if parameters else {}
