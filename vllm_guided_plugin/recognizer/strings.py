"""Recognises the rest of a terminal as a free JSON string, where most of an output is spent."""

from ..language import charset
from ..language.automata import first_chars
from ..language.nodes import Alt, Chars, Node, Repeat, Seq, Text
from ..vocabulary import FIRST_MARKER

_PLAIN = charset.subtract(charset.intersect(charset.ALL, ((0x20, FIRST_MARKER - 1),)), charset.of('"\\'))


def is_in_free_string(head: object) -> bool:
    """Whether `head` is the inside of a JSON string that stays as it is on any character that needs no escape."""
    if not isinstance(head, Node) or type(head) is not Seq:
        return False
    if is_in_free_string not in head.memo:
        loop, end = head.parts[:2]
        options = loop.parts[0].parts if type(loop) is Repeat and type(loop.parts[0]) is Alt else ()
        head.memo[is_in_free_string] = (
            type(loop) is Repeat
            and (loop.low, loop.high) == (0, None)
            and type(end) is Text
            and end.data.startswith(b'"')
            and any(type(part) is Chars and not charset.subtract(_PLAIN, part.members) for part in options)
            and all(type(part) is Chars or first_chars(part) == charset.of("\\") for part in options)
        )
    return head.memo[is_in_free_string]


def is_finite(node: Node) -> bool:
    if is_finite not in node.memo:
        node.memo[is_finite] = not (type(node) is Repeat and node.high is None) and all(map(is_finite, node.parts))
    return node.memo[is_finite]
