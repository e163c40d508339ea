"""Read a constraint of any kind."""

from dataclasses import replace
from functools import cache

from ..constraint import Constraint
from ..errors import ConstraintError
from ..language import wire
from ..language.automata import is_empty
from ..language.nodes import Node, seq, words
from ..language.reading import Language, Reading
from ..readers.grammar import read_grammar
from ..readers.regex import read_regex
from ..readers.schema import Style, any_value, read_schema
from ..readers.tags import read_tag
from ..vocabulary import Vocabulary


def read_language(constraint: Constraint, vocabulary: Vocabulary, reading: Reading) -> Language:
    kind, source = constraint.kind, constraint.source
    if kind == "regex":
        if is_empty(root := read_regex(source, reading)):
            raise ConstraintError("unsatisfiable", "no text matches the regex", "line 1, column 1")
        return Language(root)
    if kind == "choice":
        return Language(_read_choice(source, reading))
    if kind != "json_object" and not source.strip():
        raise ConstraintError("malformed", "cannot be an empty string", kind)
    if kind == "grammar":
        return read_grammar(source, reading, vocabulary)
    style = Style.of(
        constraint.whitespace, extra_keys=constraint.extra_keys, key_order=constraint.key_order, reading=reading
    )
    if kind in ("json", "json_object"):
        style = replace(style, key_order="required") if style.key_order == "auto" else style
        return Language(
            read_schema(reading.load_json(source) if kind == "json" else {"type": "object"}, style, reading)
        )
    return read_tag(reading.load_json(source), style, vocabulary, reading, constraint.lenient_tools)


@cache
def json_prelude() -> wire.Prelude:
    """What nearly every plan for JSON has, and what makes up most of a small one."""
    style = Style.of(None, extra_keys=True, key_order="any", reading=Reading())
    return wire.prelude_for(seq(any_value(style.gap), read_schema({"type": "integer"}, style, Reading())))


def _read_choice(source: str, reading: Reading) -> Node:
    options = reading.load_json(source)
    if not isinstance(options, list) or not options:
        raise ConstraintError("malformed", "expected a list of one or more strings", "choice")
    for index, option in enumerate(options):
        if not isinstance(option, str) or option.encode(errors="ignore").decode() != option:
            raise ConstraintError("malformed", "an option must be a string with no lone surrogate", f"choice/{index}")
    return words(options)
