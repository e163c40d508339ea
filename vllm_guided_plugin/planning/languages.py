"""Read a constraint of any kind."""

from ..constraint import Constraint
from ..errors import ConstraintError
from ..language.automata import is_empty
from ..language.nodes import Node, words
from ..language.reading import Language, Native, Reading
from ..language.rules import is_left_recursive
from ..readers.grammar import read_grammar
from ..readers.regex import read_regex
from ..readers.schema import Style
from ..readers.tags import read_tag, read_tool_schema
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
        found = read_grammar(source, reading)
        return (
            Language(found, "native")
            if isinstance(found, Native)
            else Language(found, "text", is_left_recursive(found))
        )
    style = Style.of(constraint.whitespace, constraint.extra_keys, constraint.key_order, reading)
    if kind == "json_object":
        return Language(read_tool_schema({"type": "object"}, style, reading))
    if kind == "json":
        return Language(read_tool_schema(reading.load_json(source), style, reading))
    return read_tag(reading.load_json(source), style, vocabulary, reading)


def _read_choice(source: str, reading: Reading) -> Node:
    options = reading.load_json(source)
    if not isinstance(options, list) or not options:
        raise ConstraintError("malformed", "expected a list of one or more strings", "choice")
    for index, option in enumerate(options):
        if not isinstance(option, str) or option.encode(errors="ignore").decode() != option:
            raise ConstraintError("malformed", "an option must be a string with no lone surrogate", f"choice/{index}")
    return words(options)
