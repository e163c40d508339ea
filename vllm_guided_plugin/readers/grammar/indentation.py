"""Blocks by indentation, as lark's `Indenter` reads them, written out as a grammar without `_INDENT` and `_DEDENT`.

Each rule that can hold a line break gets a copy for each depth, and the first terminal of a line gets that depth's
indentation in front. Inside brackets, line breaks are ignored text, so rules get a copy for that too.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

from ...errors import ConstraintError
from ...limits import DEEPEST_INDENTATION, MOST_LLGUIDANCE_SYMBOLS
from .productions import START, Productions, Symbol, closure

INDENT, DEDENT = "_INDENT", "_DEDENT"
LINE_BREAKS = ("_NL", "_NEWLINE")
STEPS = ("    ", "  ", "\t")
_OPENING, _CLOSING = ("LPAR", "LSQB", "LBRACE"), ("RPAR", "RSQB", "RBRACE")


class Margin(NamedTuple):
    """The terminal that indents a line."""

    text: str


class Bracketed(NamedTuple):
    """A symbol after which the text is inside brackets."""

    symbol: Symbol


class _Place(IntEnum):
    """What came last."""

    NOTHING, TERMINAL, LINE_BREAK, INDENT, DEDENT = range(5)


class _Lined(NamedTuple):
    """A rule at a depth, between two places."""

    name: Symbol
    step: str
    depth: int
    before: _Place
    after: _Place


def indented(productions: Productions, line_break: str, steps: list[str]) -> Productions | None:
    """No alternative may be empty, and none is in the result. None if that would be too large for llguidance."""
    return _Writer(productions, line_break).write(steps)


class _Writer:
    def __init__(self, productions: Productions, line_break: str) -> None:
        self.productions, self.line_break = productions, line_break
        self.lined = closure(productions, {line_break, INDENT, DEDENT}, any)
        self.exits: dict[tuple[Symbol, _Place], set[_Place]] = {}
        self.result: Productions = {}
        self.unwritten: list[Symbol] = []
        options = [option for each in productions.values() for option in each]
        for option in options:
            depths = [option[: end + 1].count(INDENT) - option[: end + 1].count(DEDENT) for end in range(len(option))]
            if depths[-1] or min(depths) < 0:
                raise ConstraintError("unsupported", f"each {INDENT} needs its {DEDENT} in the same alternative")
        # Brackets that the grammar puts line breaks in, or does not pair up, are ordinary terminals.
        self.has_brackets = all(
            not levels[-1] and self.lined.isdisjoint(compress(option, levels))
            for option in options
            for levels in [_nesting(option)]
        )

    def write(self, steps: list[str]) -> Productions | None:
        self._find_exits()
        ways = [(step, after) for step in steps for after in self._exits(START, _Place.NOTHING)]
        self.result[START] = [(self._need(_Lined(START, step, 0, _Place.NOTHING, after)),) for step, after in ways]
        size = 0
        for symbol in self.unwritten:
            if isinstance(symbol, _Lined):
                self.result[symbol] = [
                    w for option in self.productions[symbol.name] for w in self._lined(option, symbol)
                ]
            else:
                is_inside = isinstance(symbol, Bracketed)
                options = self.productions[symbol.symbol if isinstance(symbol, Bracketed) else symbol]
                self.result[symbol] = [self._in_line(option, is_inside=is_inside) for option in options]
            if (size := size + sum(map(len, self.result[symbol]))) > MOST_LLGUIDANCE_SYMBOLS:
                return None
        return self.result

    def _find_exits(self) -> None:
        size = -1
        while size != (size := sum(map(len, self.exits.values()))):
            for name in self.lined & self.productions.keys():
                for before in _Place:
                    for option in self.productions[name]:
                        places = {before}
                        for symbol in option:
                            places = {after for place in places for after in self._exits(symbol, place)}
                        self.exits.setdefault((name, before), set()).update(places)

    def _exits(self, symbol: Symbol, before: _Place) -> set[_Place]:
        """Where a symbol can leave the text. The `Indenter` gives its tokens only in these orders."""
        if symbol == self.line_break:
            return {_Place.LINE_BREAK} if before in (_Place.NOTHING, _Place.TERMINAL) else set()
        if symbol == INDENT:
            return {_Place.INDENT} if before is _Place.LINE_BREAK else set()
        if symbol == DEDENT:
            return {_Place.DEDENT} if before in (_Place.LINE_BREAK, _Place.DEDENT) else set()
        return self.exits.get((symbol, before), set()) if symbol in self.lined else {_Place.TERMINAL}

    def _need(self, symbol: Symbol) -> Symbol:
        name = symbol.name if isinstance(symbol, _Lined) else symbol.symbol if isinstance(symbol, Bracketed) else symbol
        if name in self.productions and symbol not in self.result:
            self.result[symbol] = []
            self.unwritten.append(symbol)
        return symbol

    def _in_line(self, option: tuple[Symbol, ...], *, is_inside: bool) -> tuple[Symbol, ...]:
        levels = _nesting(option) if self.has_brackets else [0] * len(option)
        return tuple(self._need(Bracketed(s) if n or is_inside else s) for s, n in zip(option, levels, strict=True))

    def _lined(self, option: tuple[Symbol, ...], rule: _Lined) -> Iterator[tuple[Symbol, ...]]:
        ways: list[tuple[tuple[Symbol, ...], _Place]] = [((), rule.before)]
        depth, levels = rule.depth, _nesting(option) if self.has_brackets else [0] * len(option)
        for symbol, level in zip(option, levels, strict=True):
            if (depth := depth + (symbol == INDENT) - (symbol == DEDENT)) > DEEPEST_INDENTATION:
                return
            ways = [
                (
                    (*written, *self._spelled(symbol, level, rule._replace(depth=depth, before=place, after=after))),
                    after,
                )
                for written, place in ways
                for after in self._exits(symbol, place)
            ]
        yield from (written for written, place in ways if place is rule.after and written)

    def _spelled(self, symbol: Symbol, level: int, where: _Lined) -> tuple[Symbol, ...]:
        if symbol in (INDENT, DEDENT):
            return ()
        if symbol == self.line_break:
            return (symbol,)
        if symbol in self.lined:
            return (self._need(where._replace(name=symbol)),)
        starts_line = where.depth and where.before is not _Place.TERMINAL
        margin = (Margin(where.step * where.depth),) if starts_line else ()
        return (*margin, self._need(Bracketed(symbol) if level else symbol))


def _nesting(option: tuple[Symbol, ...]) -> list[int]:
    """How many brackets are open after each symbol."""
    levels = [0]
    for symbol in option:
        levels.append(levels[-1] + (symbol in _OPENING) - (symbol in _CLOSING))
    return levels[1:]
