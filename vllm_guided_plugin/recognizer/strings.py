"""Tells from the rest of a terminal whether an output is in a JSON string, where most of it is spent."""

from ..language import charset
from ..language.automata import first_chars, shortest
from ..language.nodes import Alt, And, Chars, Node, Repeat, Seq, Text, seq
from ..vocabulary import FIRST_MARKER
from .names import Prefix

_PLAIN = charset.subtract(charset.intersect(charset.ALL, ((0x20, FIRST_MARKER - 1),)), charset.of('"\\'))
_QUOTE = charset.of('"')


def is_in_free_string(state: object) -> bool:
    """Whether it is the inside of a JSON string, and stays as it is on any character that needs no escape."""
    if type(state) is not Seq:
        return False
    if is_in_free_string not in state.memo:
        loop, end = state.parts[0], state.parts[1]
        options = loop.parts[0].parts if type(loop) is Repeat and type(loop.parts[0]) is Alt else ()
        state.memo[is_in_free_string] = (
            type(loop) is Repeat
            and (loop.low, loop.high) == (0, None)
            and type(end) is Text
            and end.data.startswith(b'"')
            and any(type(part) is Chars and not charset.subtract(_PLAIN, part.members) for part in options)
            and all(type(part) is Chars or first_chars(part) == charset.of("\\") for part in options)
        )
    return state.memo[is_in_free_string]


def is_free_string(node: Node) -> bool:
    """Whether it is a JSON string that may hold any text, or the rest of one."""
    if type(node) is not Seq or not is_quote(node.parts[-1]):
        return False
    if len(node.parts) == 3 and is_quote(node.parts[0]):
        return is_in_free_string(seq(*node.parts[1:]))
    return len(node.parts) == 2 and is_in_free_string(node)


def is_quote(node: Node) -> bool:
    return type(node) is Text and node.data == b'"'


def takes_any_text(state: object) -> bool:
    """Whether the lexer state is the inside of a free string, or of one that only has to differ from some names."""
    if type(state) is And and state.split == 1 and all(part.finite for part in state.parts[1:]):
        state = state.parts[0]
    return is_in_free_string(state)


def is_in_string(state: object) -> bool:
    """It may be wrong about a literal that goes on with an escaped quote."""
    if type(state) is Prefix:
        return state.length > 0
    if type(state) is And:
        # Each part has the quotes, and a text of them all would take a search.
        state = state.parts[0]
    rest = (shortest(state) if isinstance(state, Node) else state if isinstance(state, bytes) else None) or b""
    if not rest.endswith(b'"') or len(rest) == 1 or not rest.startswith(b'"'):
        return rest.endswith(b'"')
    # This is the start of a string, or else the output is right after a backslash.
    return isinstance(state, Node) and first_chars(state) != _QUOTE
