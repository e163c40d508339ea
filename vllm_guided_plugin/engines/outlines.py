"""outlines-core: a regular language as a table of tokens, which is slow to build and must be small."""

import pickle
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

from ..errors import EngineError
from ..language import charset
from ..language.automata import Automaton, TooComplexError, non_empty
from ..language.nodes import EMPTY, Alt, And, Chars, Node, Repeat, Text
from ..language.rules import fused
from ..limits import LONGEST_OUTLINES_REGEX, MOST_OUTLINES_TOKEN_VISITS
from .base import Engine, EngineMatcher, Rows, bracketed, escaped, quantifier

# A state that allows most tokens takes this many times as long to build.
_WIDE_STATE_COST = 12
_OR_EMPTY = "|"


class Outlines(Engine):
    name = "outlines"
    features = frozenset(["terminals", "intersection", "many searches", "overlapping terminals"])
    prepares = True

    def print(self, root: Node, order: list[Node]) -> str:
        regular = fused(root)
        assert regular is not None
        most = min(MOST_OUTLINES_TOKEN_VISITS // len(self.vocabulary.tokens), 5000)
        try:
            automaton = Automaton.of(regular, most)
            if sum(map(_cost, automaton.edges.values())) > most:
                raise TooComplexError
            # Without the anchor, a match of an earlier alternative would hide every longer one. With it, outlines
            # cannot match the empty text, so `fill` does.
            rest = non_empty(regular)
            return (_OR_EMPTY if regular.nullable else "") + ("" if rest is EMPTY else f"(?:{_regex(rest, {})})$")
        except TooComplexError:
            raise EngineError("its table of tokens would take too long to build") from None

    def try_prepare(self, printed: str) -> None:
        from outlines_core import Vocabulary

        _index(printed, Vocabulary(256, {bytes([byte]): [byte] for byte in range(256)}))

    def prepare(self, printed: str) -> bytes:
        """Building holds the GIL for seconds, so it happens in a helper process."""
        return pickle.dumps((_index(printed, self._vocabulary), printed.startswith(_OR_EMPTY)))

    def compile(self, prepared: str | bytes) -> tuple[Callable[[], EngineMatcher], int]:
        from outlines_core import Guide

        index, may_be_empty = pickle.loads(cast(bytes, prepared))
        return lambda: _Matcher(Guide(index), may_be_empty=may_be_empty), 100_000 + 3 * len(prepared)

    def fill(self, matchers: Sequence[EngineMatcher], rows: Rows) -> list[str | None]:
        for matcher, row in zip(matchers, rows, strict=False):
            matcher = cast(_Matcher, matcher)
            matcher.guide.write_mask_into(row.ctypes.data, row.size, 4)
            if matcher.may_be_empty and not matcher.consumed:
                row.view("u1")[self.end >> 3] |= 1 << (self.end & 7)
        return [None] * len(matchers)

    @cached_property
    def _vocabulary(self) -> Any:
        from outlines_core import Vocabulary

        return Vocabulary(self.end, self.vocabulary.ids)


class _Matcher(EngineMatcher):
    def __init__(self, guide: Any, *, may_be_empty: bool) -> None:
        self.guide, self.may_be_empty, self.consumed = guide, may_be_empty, 0

    def consume(self, tokens: list[int]) -> None:
        self.consumed += len(tokens)
        try:
            for token in tokens:
                self.guide.advance(token, return_tokens=False)
        except ValueError as error:
            raise EngineError(str(error)) from None

    def rollback(self, count: int) -> None:
        self.consumed -= count
        try:
            self.guide.rollback_state(count)
        except ValueError as error:
            raise EngineError(str(error)) from None


def _index(printed: str, vocabulary: Any) -> Any:
    from outlines_core import Index

    try:
        return Index(printed.removeprefix(_OR_EMPTY), vocabulary)
    except ValueError as error:
        raise EngineError(str(error)[:200]) from None


def _cost(row: dict[int, charset.CharSet]) -> int:
    members = charset.union(*row.values())
    # A class past ASCII adds a state for each way to be in the middle of one of its characters.
    partial = 2 * len(charset.subtract(members, charset.ASCII))
    return (_WIDE_STATE_COST if charset.size(members) >= 20 else 1) + partial


def _regex(node: Node, printed: dict[Node, str]) -> str:
    if node not in printed:
        if type(node) is Text:
            printed[node] = "".join(escaped(ord(c)) for c in node.data.decode())
        elif type(node) is Chars:
            printed[node] = bracketed(node.members)
        elif type(node) is And:
            printed[node] = _regex(Automaton.of(node, 5000).expression(), printed)
        elif type(node) is Repeat:
            printed[node] = f"(?:{_regex(node.parts[0], printed)}){quantifier(node.low, node.high)}"
        else:
            parts = [_regex(part, printed) for part in node.parts]
            printed[node] = f"(?:{'|'.join(parts)})" if type(node) is Alt else "".join(parts)
        if len(printed[node]) > LONGEST_OUTLINES_REGEX:
            raise TooComplexError
    return printed[node]
