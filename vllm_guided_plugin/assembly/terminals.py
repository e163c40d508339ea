"""What has to be known about a terminal to split tokens at it. Each answer is memoised on the node."""

from functools import lru_cache
from typing import NamedTuple

from ..language import charset
from ..language.arena import current_arena
from ..language.derivatives import derive, leading_parts
from ..language.excerpts import Excerpt
from ..language.nodes import EMPTY, Alt, Both, Chars, Node, Repeat, Seq, Text, repeat, seq
from ..recognizer.strings import is_finite, is_in_free_string

_NOT_ASCII = range(0x80, 0x100)
# Few tokens are runs of these.
_DIGITS_AND_SPACES = charset.of("0123456789 \t\n\r")
_LONGEST_KEY = 4000
_MOST_LITERALS = 40


class Fingerprint(NamedTuple):
    # The expression written out, which is the same in every plan that has it.
    key: str
    # Whether it has a class of letters or signs, which can let thousands of tokens in.
    is_wide: bool


class StringShape(NamedTuple):
    """From `low` to `high` times any `character`, and a quote. Unless it `is_open`, another quote comes first."""

    is_open: bool
    character: Node
    low: int
    high: int | None


def fingerprint(node: Node) -> Fingerprint | None:
    """None for an intersection or an excerpt, and for an expression so large that no other plan will have it."""
    if fingerprint not in node.memo:
        new = node.memo[fingerprint] = None if node.boolean else _fingerprint(node)
        current_arena().other_bytes += 150 + len(new.key) if new else 0
    found: Fingerprint | None = node.memo[fingerprint]
    return found


def _fingerprint(node: Node) -> Fingerprint | None:
    if type(node) is Excerpt:
        return None
    if type(node) is Text:
        return Fingerprint(repr(node.data), False) if len(node.data) < _LONGEST_KEY else None
    if type(node) is Chars:
        # Two are a number's signs, or the cases of its exponent's letter.
        is_wide = bool(node.pending) or charset.size(charset.subtract(node.members, _DIGITS_AND_SPACES)) > 2
        return Fingerprint(f"{node.pending}{node.members}", is_wide)
    keys, length, is_wide = [], 0, False
    for part in node.parts:
        if (inner := fingerprint(part)) is None or (length := length + len(inner.key)) > _LONGEST_KEY:
            return None
        keys.append(inner.key)
        is_wide = is_wide or inner.is_wide
    if type(node) is Repeat:
        return Fingerprint(f"({keys[0]}*{node.low},{node.high})", is_wide)
    return Fingerprint(f"({'|'.join(sorted(keys)) if type(node) is Alt else ' '.join(keys)})", is_wide)


def first_bytes(node: Node) -> frozenset[int]:
    """Every byte that the node's texts can start with, and perhaps some more."""
    found: frozenset[int] | None = node.memo.get(first_bytes)
    if found is None:
        if type(node) is Text:
            found = frozenset(node.data[:1])
        elif type(node) is Excerpt:
            found = node.first_bytes()
        elif type(node) is Chars:
            ascii_members = () if node.pending else charset.intersect(node.members, charset.ASCII)
            found = frozenset(charset.points(ascii_members)).union(_NOT_ASCII if ascii_members != node.members else ())
        else:
            parts = node.parts[:1] if type(node) is Both else leading_parts(node)
            sets = [first_bytes(part) for part in parts]
            found = sets[0] if len(sets) == 1 else frozenset().union(*sets)
        found = node.memo[first_bytes] = _interned(found)
    return found


@lru_cache(maxsize=512)
def _interned(members: frozenset[int]) -> frozenset[int]:
    """A set of most bytes takes 8 kB, and each count of a string's length would have its own."""
    return members


def literals(node: Node) -> list[bytes] | None:
    """The node's texts, if it is a short list of them, as an enum is."""
    if type(node) is Text:
        return [node.data]
    if literals not in node.memo:
        node.memo[literals] = _literals(node) if type(node) in (Seq, Alt) else None
    found: list[bytes] | None = node.memo[literals]
    return found


def _literals(node: Node) -> list[bytes] | None:
    texts = [] if type(node) is Alt else [b""]
    for part in node.parts:
        if (more := literals(part)) is None:
            return None
        texts = texts + more if type(node) is Alt else [start + end for start in texts for end in more]
        if len(texts) > _MOST_LITERALS:
            return None
    return texts


def string_shape(node: Node) -> StringShape | None:
    """None unless it is a JSON string, or the rest of one, of which nothing but a length is asked."""
    if string_shape not in node.memo:
        node.memo[string_shape] = _string_shape(node) if type(node) is Seq else None
    found: StringShape | None = node.memo[string_shape]
    return found


def _string_shape(node: Node) -> StringShape | None:
    *opening, loop, closing = node.parts
    if type(loop) is not Repeat or len(opening) > 1 or not all(map(_is_quote, [*opening, closing])):
        return None
    is_free = is_in_free_string(seq(repeat(loop.parts[0]), closing))
    return StringShape(not opening, loop.parts[0], loop.low, loop.high) if is_free else None


def _is_quote(node: Node) -> bool:
    return type(node) is Text and node.data == b'"'


def is_free_string(node: Node) -> bool:
    """Whether it is a JSON string that may hold any text, or the rest of one."""
    return (shape := string_shape(node)) is not None and (shape.low, shape.high) == (0, None)


def is_free_key(node: Node) -> bool:
    """Whether it is a free string, or the rest of one, that only has to differ from some names."""
    return (
        type(node) is Both and node.split == 1 and is_free_string(node.parts[0]) and all(map(is_finite, node.parts[1:]))
    )


def has_text(node: Node, data: bytes) -> bool:
    """Like `derivatives.holds`, but quick to say no for a long list of names."""
    for byte in data:
        if byte not in first_bytes(node) or (node := derive(node, byte)) is EMPTY:
            return False
    return node.nullable
