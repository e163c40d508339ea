"""Predicts the text that follows a parse state, up to the next blank: a point at which the model gives a value."""

import re
from collections import Counter
from collections.abc import Hashable
from enum import Enum, auto
from os.path import commonprefix
from typing import NamedTuple, cast

from ..language import charset
from ..language.automata import shortest
from ..language.derivatives import after, edges, heads, leading_parts
from ..language.nodes import EPSILON, Chars, Node, Seq, Text
from ..recognizer.names import Prefix
from ..recognizer.parses import Parse, ParseState, is_complete
from ..recognizer.recognizer import Recognizer
from ..recognizer.strings import is_in_free_string, is_in_string
from .spacing import Spacing

WHITESPACE = b" \t\r\n"
_SPACES = charset.of(WHITESPACE.decode())
_PUNCTUATION = {b",", b"}", b"]"}
_IN_NUMBER = b"0123456789.eE"
_MOST_BYTES = 64
_OPEN_TAG = re.compile(rb"<[^<>\s]{1,20}\Z")
# A class of more characters is the model's to choose from. Among more values, a guess is not worth a try.
_NARROW, _FEW_VALUES = 2, 16


class Fork(NamedTuple):
    """A choice in an output's structure, such as its next key. `offset` counts from the start of the prediction."""

    offset: int
    key: Hashable
    options: tuple[bytes, ...]


class Kind(Enum):
    STRING = auto()
    # A string without quotes or escapes, as between the tags of a call in XML.
    TEXT = auto()
    NUMBER = auto()
    CHOICE = auto()


class Blank(NamedTuple):
    """A value that is for the model to give, or the rest of one."""

    kind: Kind
    # What ends it: a quote, a tag or nothing.
    closer: bytes = b""
    # For a choice: how each option starts, and one whole text that starts so.
    options: tuple[tuple[bytes, bytes], ...] = ()


class Prediction(NamedTuple):
    """Structure, and the blank after it. There is none in prose, in a grammar and at the output's end."""

    text: bytes
    forks: tuple[Fork, ...]
    blank: Blank | None


class _Ways(NamedTuple):
    """What can come next: literal texts, each with its parse, and whether whitespace or free text can."""

    literals: dict[bytes, Parse]
    has_space: bool
    is_free: bool


class Predictor:
    """For one plan. It learns which way outputs go at a fork, and nothing about their values."""

    def __init__(self, recognizer: Recognizer, *, is_grammar: bool) -> None:
        self.recognizer, self.is_grammar = recognizer, is_grammar
        self._taken: dict[Hashable, Counter[bytes]] = recognizer.tables.new()

    def learn(self, fork: Fork, option: bytes) -> bool:
        """The result tells whether predictions have changed."""
        before = self._usual(fork)
        if fork.key not in self._taken:
            self._taken[fork.key] = Counter()
        self._taken[fork.key][option] += 1
        return self._usual(fork) != before

    def predict(self, state: ParseState, written: bytes, spacing: Spacing, *, is_after_value: bool) -> Prediction:
        """What follows `written`. With `is_after_value`, a number that could go on is taken to be complete."""
        text, forks = b"", list[Fork]()
        while len(text) < _MOST_BYTES:
            ways, so_far, fork = _ways(state), written + text, None
            if is_after_value and not text:
                ways = _Ways(
                    {t: parse for t, parse in ways.literals.items() if t[:1] not in _IN_NUMBER},
                    has_space=True,
                    is_free=False,
                )
            if ways.is_free and not any(type(parse.lexer_state) is Prefix for parse in ways.literals.values()):
                piece = b"" if text else _rest_of_tag(state, so_far)
            else:
                piece, fork = self._choose(ways, so_far)
            spaced = self._spaced(state, ways, so_far, spacing, piece or b"0")
            if not piece:
                blank = None if self.is_grammar else _blank(state, ways)
                return Prediction(text + spaced[:-1], tuple(forks), blank)
            if fork is not None:
                forks.append(fork._replace(offset=len(text)))
            state = self.recognizer.after(state, spaced)
            if not state:
                break
            text += spaced
        return Prediction(text, tuple(forks), None)

    def _choose(self, ways: _Ways, written: bytes) -> tuple[bytes, Fork | None]:
        """The next piece, which is empty if there is no telling, and the fork at which it was chosen."""
        options, parses = tuple(ways.literals), ways.literals.values()
        are_names = any(type(parse.lexer_state) is Prefix for parse in parses)
        if len(options) < 2 or (not are_names and commonprefix(options)):
            return commonprefix(options) or b"", None
        if len({option.lower() for option in options}) == 1:
            return (min if written[-1:].isupper() else max)(options), None
        if self.is_grammar:
            return b"", None
        if _PUNCTUATION.issuperset(options) and written[-1:].isspace():
            # A comma comes right after its value.
            return max(options), None
        if are_names or _PUNCTUATION.issuperset(options) or len({parse.objects for parse in parses}) > 1:
            fork = Fork(0, (frozenset([(parse.stack, parse.objects) for parse in parses]), options), options)
            return self._usual(fork), fork
        return b"", None

    def _usual(self, fork: Fork) -> bytes:
        taken = self._taken.get(fork.key)
        return max(fork.options, key=taken.__getitem__) if taken else fork.options[0]

    def _spaced(self, state: ParseState, ways: _Ways, written: bytes, spacing: Spacing, piece: bytes) -> bytes:
        """The piece after what is still missing of the usual whitespace, if that may come."""
        if not ways.has_space:
            return piece
        solid = written.rstrip(WHITESPACE)
        usual, present = spacing.gap(solid, piece), written[len(solid) :]
        if self.is_grammar:
            usual = b" " * (piece[:1].isalnum() and solid[-1:].isalnum())
        missing = usual[len(present) :] if usual.startswith(present) else b""
        return missing + piece if missing and self.recognizer.after(state, missing, remember=False) else piece


def _rests(state: ParseState) -> list[Node]:
    return [parse.lexer_state for parse in state if isinstance(parse.lexer_state, Node)]


def _shortest_of(rests: list[Node]) -> bytes:
    return min(filter(None, map(shortest, rests)), key=len, default=b"")


def _rest_of_tag(state: ParseState, written: bytes) -> bytes:
    """Free text that has begun a tag is taken to have begun the one that ends it."""
    if not _OPEN_TAG.search(written) or all(map(is_in_string, rests := _rests(state))):
        return b""
    return _shortest_of(rests)


def _blank(state: ParseState, ways: _Ways) -> Blank | None:
    if is_complete(state):
        return None
    rests = _rests(state)
    has_digits = any(option[:1].isdigit() for option in ways.literals)
    if not ways.is_free and not has_digits:
        options = tuple([(start, _text_from(start, parse)) for start, parse in ways.literals.items()])
        return Blank(Kind.CHOICE, options=options) if 0 < len(options) <= _FEW_VALUES else None
    if rests and all(map(is_in_string, rests)):
        return Blank(Kind.STRING, b'"')
    if ways.has_space or has_digits:
        rest = _shortest_of(rests)
        return Blank(Kind.NUMBER, rest[rest.find(b"<") :] if b"<" in rest else b"")
    return Blank(Kind.TEXT, _shortest_of(rests))


def _text_from(start: bytes, parse: Parse) -> bytes:
    return start + (shortest(after(parse.lexer_state, start)) or b"") if isinstance(parse.lexer_state, Node) else start


def _ways(parses: ParseState) -> _Ways:
    """The literals are in the order in which they are likeliest: more members before an ending, and by the schema."""
    ranked: list[tuple[tuple[bool, int, bytes], bytes, Parse]] = []
    has_space = is_free = False
    for parse in parses:
        state = parse.lexer_state
        if state is None:
            continue
        if type(state) is Prefix:
            ranked += [((False, entry, b""), rest, parse) for entry, rest in _names(state, parse).items()]
            continue
        literals, is_spaced, is_wide = (
            _firsts(state) if isinstance(state, Node) else ((cast(bytes, state),), False, False)
        )
        has_space, is_free = has_space or is_spaced, is_free or is_wide
        ranked += [
            ((literal[:1] in b"}]" or literal[:2] == b"</", _rank(parse), literal), literal, parse)
            for literal in literals
        ]
    return _Ways({text: parse for _, text, parse in sorted(ranked, key=lambda way: way[0])}, has_space, is_free)


def _names(state: Prefix, parse: Parse) -> dict[int, bytes]:
    """The rest of each name that may come, in one spelling, by how far it is after the last that has been written."""
    allowed, count = parse.objects.allowed, len(state.names.group.entries)
    last = (state.names.group.start().open & ~parse.objects.progress.open).bit_length()
    return {(entry - last) % count: rest for rest, entry in state.rests() if allowed >> entry & 1}


def _rank(parse: Parse) -> int:
    """In markup, each key has a parse of its own, in which it counts as written. Earlier keys leave more open."""
    return -parse.objects.progress.open


def _is_open_ended(state: Node) -> bool:
    """Whether the rest of a terminal starts with more than a choice among a few characters."""
    return not _is_spelled_out(state) or () in heads(state) or charset.size(charset.union(*heads(state))) > 1000


def _is_spelled_out(node: Node) -> bool:
    """Whether it starts with literals and classes. Any other leaf stands for a set of texts that is given elsewhere."""
    if not node.parts:
        return type(node) in (Text, Chars) or node is EPSILON
    if _is_spelled_out not in node.memo:
        node.memo[_is_spelled_out] = all(map(_is_spelled_out, leading_parts(node)))
    return bool(node.memo[_is_spelled_out])


def _firsts(state: Node) -> tuple[tuple[bytes, ...], bool, bool]:
    """The literals that the rest of a terminal can start with, and whether it can with whitespace or a wide class."""
    if _firsts not in state.memo:
        first = state.parts[0] if type(state) is Seq else state
        if type(first) is Text:
            state.memo[_firsts] = (first.data,), False, False
        elif is_in_free_string(state) or _is_open_ended(state):
            state.memo[_firsts] = (), False, True
        else:
            members = charset.union(*(members for members, _ in edges(state)))
            solid = charset.subtract(members, _SPACES)
            is_wide = any(charset.size(charset.subtract(each, _SPACES)) > _NARROW for each in heads(state))
            literals = () if is_wide else tuple(chr(point).encode() for point in charset.points(solid))
            state.memo[_firsts] = literals, solid != members, is_wide
    return state.memo[_firsts]
