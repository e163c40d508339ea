"""How JSON is written: punctuation with its whitespace, and the escapes of strings."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from json.encoder import encode_basestring, encode_basestring_ascii

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import avoiding, intersect, longest
from ...language.charset import CharSet
from ...language.derivatives import matches
from ...language.nodes import (
    ANYTHING,
    EMPTY,
    EPSILON,
    And,
    Chars,
    Node,
    Text,
    alt,
    chars,
    lexeme,
    repeat,
    seq,
    text,
    with_leaves,
)
from ...language.reading import Reading
from ...language.unordered import Punctuation
from ...limits import MOST_WHITESPACE
from ..regex import read_regex

WHITESPACE = charset.of(" \t\n\r")
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_CONTROLS: CharSet = ((0, 0x1F),)
_SHORT_CONTROLS = charset.of("\b\f\n\r\t")
# What the JSON writers of PHP, Go, Java and .NET escape besides, and models have learnt from them.
_OFTEN_ESCAPED = charset.of("/<>&='+`\"")
_RAW = charset.negate(charset.union(_CONTROLS, charset.of('"\\')))
_QUOTE = text('"')


@dataclass(frozen=True)
class Style:
    """Whitespace belongs to the punctuation beside it, so no two runs of it ever meet.

    Inside a structural tag, no string holds `markup`, and `leaf` keeps special tokens out of them.
    """

    gap: Node
    extra_keys: bool
    key_order: str
    markup: Node = EMPTY
    leaf: Callable[[Node], Node] | None = None

    @classmethod
    def of(cls, whitespace: str | None, *, extra_keys: bool, key_order: str, reading: Reading) -> "Style":
        gap = repeat(chars(WHITESPACE), 0, MOST_WHITESPACE)
        if whitespace is None:
            return cls(gap, extra_keys, key_order)
        try:
            asked = read_regex(whitespace, reading)
        except ConstraintError as error:
            raise error.within("whitespace_pattern") from None
        within = longest(asked) <= MOST_WHITESPACE and intersect([asked], [gap]) is EMPTY
        if (gap := asked if within else intersect([asked, gap])) is EMPTY:
            reason = f"it matches no run of up to {MOST_WHITESPACE} JSON whitespace characters"
            raise ConstraintError("unsatisfiable", reason, "whitespace_pattern")
        return cls(gap, extra_keys, key_order)

    @cached_property
    def unwanted(self) -> Node:
        """The strings that hold markup."""
        return seq(ANYTHING, self.markup, ANYTHING)

    @property
    def braces(self) -> Punctuation:
        return punctuation(self.gap, "{", "}")

    @property
    def brackets(self) -> Punctuation:
        return punctuation(self.gap, "[", "]")

    def string(self, decoded: Node) -> Node:
        spelled = _quoted(decoded if self.markup is EMPTY else avoiding(decoded, self.unwanted))
        return lexeme(with_leaves(spelled, self.leaf) if self.leaf else spelled)

    def escaped(self, decoded: Node) -> Node:
        """Part of the inside of a string."""
        spelled = with_leaves(decoded, _plain_leaf)
        return with_leaves(spelled, self.leaf) if self.leaf else spelled

    def spellings(self, value: str) -> tuple[bytes, ...]:
        """The ways that `json.dumps` writes a string, with and without `ensure_ascii`. There may be none."""
        plain = text(value)
        if plain is EMPTY or (self.leaf and self.leaf(plain) is EMPTY):
            return ()
        if self.markup is not EMPTY and matches(self.unwanted, value):
            return ()
        raw, escaped = encode_basestring(value).encode(), encode_basestring_ascii(value).encode()
        return (raw,) if raw == escaped else (raw, escaped)


@lru_cache(maxsize=64)
def punctuation(gap: Node, opening: str, closing: str) -> Punctuation:
    comma, colon = (lexeme(seq(gap, text(sign), gap)) for sign in ",:")
    closings = lexeme(seq(gap, text(closing))), lexeme(text(closing))
    return Punctuation(lexeme(seq(text(opening), gap)), EPSILON, comma, colon if opening == "{" else EPSILON, *closings)


def _quoted(decoded: Node) -> Node:
    """The JSON strings with these values.

    An exclusion works on spellings, so whatever holds one spells a character in the same ways wherever it stands.
    """
    leaf = _usual_leaf if _has_exclusion(decoded) else _any_leaf
    if type(decoded) is And:
        # With the quotes inside, llguidance sees that a key takes any plain token, and skips them all at once.
        return decoded.rebuilt([seq(_QUOTE, with_leaves(part, leaf), _QUOTE) for part in decoded.parts])
    return seq(_QUOTE, with_leaves(decoded, leaf), _QUOTE)


def _has_exclusion(node: Node) -> bool:
    return node.boolean and (
        (type(node) is And and node.split < len(node.parts)) or any(map(_has_exclusion, node.parts))
    )


def _any_leaf(leaf: Node) -> Node:
    if type(leaf) is Text:
        return alt(*(text(json.dumps(leaf.data.decode(), ensure_ascii=flag)[1:-1]) for flag in (False, True)))
    if type(leaf) is not Chars:
        return leaf
    # Only large classes take escapes that they do not need: that is where models use them.
    return spelled_character(leaf.members, charset.ASCII if charset.size(leaf.members) > 0x800 else ())


def _usual_leaf(leaf: Node) -> Node:
    return _by_character(leaf, _OFTEN_ESCAPED)


def _plain_leaf(leaf: Node) -> Node:
    return _by_character(leaf, ())


def _by_character(leaf: Node, also_escaped: CharSet) -> Node:
    """With each character of a literal escaped or not, as those of a class may be."""
    if type(leaf) is Chars:
        return spelled_character(leaf.members, also_escaped)
    if type(leaf) is not Text:
        return leaf
    characters = leaf.data.decode()
    varied = {c for c in characters if c >= "\x7f" or charset.contains(also_escaped, ord(c))}
    if not varied:
        return _any_leaf(leaf)
    return seq(
        *(spelled_character(charset.of(c), also_escaped) if c in varied else _any_leaf(text(c)) for c in characters)
    )


def spelled_character(members: CharSet, also_escaped: CharSet = ()) -> Node:
    """One of the members, as `json.dumps` may write it, or else with any escape if it is one of `also_escaped`."""
    memo = chars(members).memo
    if (spelled_character, also_escaped) not in memo:
        memo[spelled_character, also_escaped] = _spellings_of(members, charset.intersect(members, also_escaped))
    return memo[spelled_character, also_escaped]


def _spellings_of(members: CharSet, also_escaped: CharSet) -> Node:
    short = "".join(letter for c, letter in _SHORT_ESCAPES.items() if charset.contains(members, ord(c)))
    short += "/" * charset.contains(also_escaped, ord("/"))
    in_any_case = charset.union(also_escaped, charset.intersect(members, ((0x7F, 0xFFFF),)))
    controls = charset.subtract(charset.intersect(members, _CONTROLS), charset.union(in_any_case, _SHORT_CONTROLS))
    basic = alt(_hex(controls, 4, any_case=False), _hex(in_any_case, 4, any_case=True))
    escape = seq(text("\\"), alt(chars(charset.of(short)), seq(text("u"), alt(basic, _surrogate_pairs(members)))))
    return alt(chars(charset.intersect(members, _RAW)), escape)


def _surrogate_pairs(members: CharSet) -> Node:
    """The members past U+FFFF, each after its first `\\u`."""
    astral = charset.window(members, 0x10000, 0x100000)
    blocks: dict[CharSet, list[tuple[int, int]]] = {}
    if astral == ((0, 0xFFFFF),):
        blocks[((0, 0x3FF),)] = [(0xD800, 0xDBFF)]
    else:
        for block in sorted({block for low, high in astral for block in range(low >> 10, (high >> 10) + 1)}):
            blocks.setdefault(charset.window(astral, block << 10, 0x400), []).append((0xD800 + block,) * 2)
    pairs = [
        (charset.union(firsts), tuple((0xDC00 + low, 0xDC00 + high) for low, high in seconds))
        for seconds, firsts in blocks.items()
    ]
    return alt(
        *(
            seq(_hex(firsts, 4, any_case=True), text("\\u"), _hex(seconds, 4, any_case=True))
            for firsts, seconds in pairs
        )
    )


def _hex(values: CharSet, width: int, *, any_case: bool) -> Node:
    if not values or not width:
        return EPSILON if values else EMPTY
    digits: dict[CharSet, str] = {}
    for digit in range(16):
        rest = charset.window(values, digit * 16 ** (width - 1), 16 ** (width - 1))
        digits[rest] = digits.get(rest, "") + f"{digit:x}" + f"{digit:X}" * any_case
    return alt(
        *(seq(chars(charset.of(first)), _hex(rest, width - 1, any_case=any_case)) for rest, first in digits.items())
    )
