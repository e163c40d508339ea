"""How JSON is written: punctuation with its whitespace, and the escapes of strings."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import intersect, longest
from ...language.charset import CharSet
from ...language.nodes import (
    EMPTY,
    EPSILON,
    Both,
    Chars,
    Node,
    Text,
    alt,
    chars,
    lexeme,
    repeat,
    seq,
    text,
    walk,
    with_leaves,
)
from ...language.reading import Reading
from ..regex import read_regex

MOST_WHITESPACE = 64
WHITESPACE = charset.of(" \t\n\r")
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_CONTROLS: CharSet = ((0, 0x1F),)
_RAW = charset.negate(charset.union(_CONTROLS, charset.of('"\\')))
_QUOTE = text('"')


@dataclass(frozen=True)
class Style:
    """Whitespace belongs to the punctuation beside it, so no two runs of it ever meet.

    Inside a structural tag, strings avoid the `unwanted` ones, and `leaf` keeps special tokens out of them.
    """

    gap: Node
    extra_keys: bool
    unwanted: Node = EMPTY
    leaf: Callable[[Node], Node] | None = None

    @classmethod
    def of(cls, whitespace: str | None, extra_keys: bool, reading: Reading) -> "Style":
        gap = repeat(chars(WHITESPACE), 0, MOST_WHITESPACE)
        if whitespace is None:
            return cls(gap, extra_keys)
        try:
            asked = read_regex(whitespace, reading)
        except ConstraintError as error:
            raise error.within("whitespace_pattern") from None
        within = longest(asked) <= MOST_WHITESPACE and intersect([asked], [gap]) is EMPTY
        if (gap := asked if within else intersect([asked, gap])) is EMPTY:
            reason = f"it matches no run of up to {MOST_WHITESPACE} JSON whitespace characters"
            raise ConstraintError("unsatisfiable", reason, "whitespace_pattern")
        return cls(gap, extra_keys)

    @cached_property
    def comma(self) -> Node:
        return lexeme(seq(self.gap, text(","), self.gap))

    @cached_property
    def colon(self) -> Node:
        return lexeme(seq(self.gap, text(":"), self.gap))

    def string(self, decoded: Node, canonical: bool) -> Node:
        spelled = _quoted(decoded if self.unwanted is EMPTY else intersect([decoded], [self.unwanted]), canonical)
        return lexeme(with_leaves(spelled, self.leaf) if self.leaf else spelled)

    def opening(self, bracket: str) -> Node:
        return lexeme(seq(text(bracket), self.gap))

    def closing(self, bracket: str, is_empty: bool = False) -> Node:
        return lexeme(seq(EPSILON if is_empty else self.gap, text(bracket)))


def _quoted(decoded: Node, canonical: bool) -> Node:
    """The JSON strings with these values. A `canonical` one is spelled as `json.dumps(ensure_ascii=False)` would.

    An exclusion works on spellings, so whatever holds one is canonical too.
    """
    if decoded.boolean and any(type(node) is Both and node.split < len(node.parts) for node in walk(decoded)):
        canonical = True
    if type(decoded) is Both:
        # With the quotes inside, llguidance sees that a key takes any plain token, and skips them all at once.
        return decoded.rebuilt([seq(_QUOTE, _escaped(part, canonical), _QUOTE) for part in decoded.parts])
    return seq(_QUOTE, _escaped(decoded, canonical), _QUOTE)


def _escaped(node: Node, canonical: bool) -> Node:
    return with_leaves(node, _canonical_leaf if canonical else _any_leaf)


def _canonical_leaf(leaf: Node) -> Node:
    if type(leaf) is Text:
        return text(json.dumps(leaf.data.decode(), ensure_ascii=False)[1:-1])
    return _character(leaf.members, True) if type(leaf) is Chars else leaf


def _any_leaf(leaf: Node) -> Node:
    return _character(leaf.members, False) if type(leaf) is Chars else _canonical_leaf(leaf)


def _character(members: CharSet, canonical: bool) -> Node:
    short = "".join(letter for c, letter in _SHORT_ESCAPES.items() if charset.contains(members, ord(c)))
    # Only large classes take \u for any member: that is where models use it, and it stays a small expression.
    if not canonical and charset.size(members) > 0x800 and len(members) < 40:
        short += "/" * charset.contains(members, ord("/"))
        basic = _hex(charset.intersect(members, ((0, 0xFFFF),)), 4, True)
        if charset.intersect(members, astral := ((0x10000, 0x10FFFF),)) == astral:
            pair = seq(_hex(((0xD800, 0xDBFF),), 4, True), text("\\u"), _hex(((0xDC00, 0xDFFF),), 4, True))
            basic = alt(basic, pair)
    else:
        basic = _hex(charset.subtract(charset.intersect(members, _CONTROLS), charset.of("\b\f\n\r\t")), 4, False)
    escape = seq(text("\\"), alt(chars(charset.of(short)), seq(text("u"), basic)))
    return alt(chars(charset.intersect(members, _RAW)), escape)


def _hex(values: CharSet, width: int, any_case: bool) -> Node:
    if not values or not width:
        return EPSILON if values else EMPTY
    digits: dict[CharSet, str] = {}
    for digit in range(16):
        rest = charset.window(values, digit * 16 ** (width - 1), 16 ** (width - 1))
        digits[rest] = digits.get(rest, "") + f"{digit:x}" + f"{digit:X}" * any_case
    return alt(*(seq(chars(charset.of(first)), _hex(rest, width - 1, any_case)) for rest, first in digits.items()))
