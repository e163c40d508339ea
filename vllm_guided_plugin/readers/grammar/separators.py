"""Puts ignored text between the terminals of a grammar, and requires it where two words would run together.

A terminal is `sticky` if a word right after it would become part of it. Where a symbol that can end in one meets a
symbol that can start with a word, there are three ways on: a separator, a second symbol that does not start with a
word, or a first that does not end sticky. The last two are copies of rules, made as they are needed.
"""

from collections.abc import Mapping
from enum import IntEnum, auto
from typing import NamedTuple

from ...language.automata import intersect, non_empty
from ...language.nodes import ANYTHING, EMPTY, EPSILON, Node, Rule, alt, lexeme, optional, rule, seq
from .productions import START, Productions, Symbol, edge_terminals, finite_rules


class Lead(IntEnum):
    """What a text may start with."""

    ANY = auto()
    # Not a word.
    WORDLESS = auto()
    # Nothing that ignored text before it would swallow.
    SOLID = auto()


class Terminal(NamedTuple):
    texts: dict[Lead, Node]
    is_sticky: bool
    # Whether it has few texts, as a keyword does, or any number, as a name does.
    is_finite: bool
    # The ignored text that can follow it, which is not empty.
    gap: Node
    # Whether it can end in a line break, after which nobody writes a separator.
    ends_line: bool = False


class _Trie:
    """The rests of alternatives that have started alike."""

    def __init__(self, *, can_end: bool, branches: tuple[tuple[Symbol, "_Trie"], ...]) -> None:
        self.can_end, self.branches = can_end, branches


class Separated:
    """No alternative of the `productions` may be empty. After some terminals, only their `own_gaps` may stand."""

    def __init__(
        self, productions: Productions, terminals: Mapping[Symbol, Terminal], own_gaps: Mapping[Symbol, Node]
    ) -> None:
        self.productions, self.terminals, self.own_gaps = productions, terminals, own_gaps
        self.first, self.last = edge_terminals(productions, 0), edge_terminals(productions, -1)
        self.finite = finite_rules(productions)
        self.sticky = {name for name, terminal in terminals.items() if terminal.is_sticky}
        # For each lead: the terminals that lose some texts by it, and those that lose all.
        self.limited = {
            lead: {name for name, each in terminals.items() if each.texts[lead] is not each.texts[Lead.ANY]}
            for lead in Lead
        }
        self.barred = {lead: {n for n in self.limited[lead] if terminals[n].texts[lead] is EMPTY} for lead in Lead}
        # The first two terminals that needed a separator.
        self.example: tuple[Symbol, Symbol] | None = None
        self._tries: dict[object, _Trie] = {}
        self._rules: dict[tuple[Symbol, Lead, bool], Rule] = {}
        self._rests: dict[tuple[_Trie, Lead, bool], Node] = {}
        self._unbuilt: list[tuple[Symbol, Lead, bool]] = []

    def grammar(self, gap: Node = EMPTY) -> Node:
        """Its texts, each of which may start with the `gap`."""
        root = _after(gap, self._symbol(START, Lead.SOLID, loose=False), self._symbol(START, Lead.ANY, loose=False))
        for symbol, lead, loose in self._unbuilt:
            trie = self._trie(self.productions[symbol])
            self._rules[symbol, lead, loose].body = self._rest(trie, lead, loose=loose)
        return root

    def _trie(self, options: list[tuple[Symbol, ...]]) -> _Trie:
        by_first: dict[Symbol, list[tuple[Symbol, ...]]] = {}
        for option in filter(None, options):
            by_first.setdefault(option[0], []).append(option[1:])
        key = () in options, tuple((symbol, self._trie(rests)) for symbol, rests in by_first.items())
        return self._tries.setdefault(key, _Trie(can_end=key[0], branches=key[1]))

    def _symbol(self, symbol: Symbol, lead: Lead, *, loose: bool) -> Node:
        """The texts with that lead which, if `loose`, do not end sticky."""
        first, last = self.first[symbol], self.last[symbol]
        if first <= self.barred[lead] or (loose and last <= self.sticky):
            return EMPTY
        if symbol not in self.productions:
            return self.terminals[symbol].texts[lead]
        key = (
            symbol,
            Lead.ANY if first.isdisjoint(self.limited[lead]) else lead,
            loose and not last.isdisjoint(self.sticky),
        )
        if key not in self._rules:
            self._rules[key] = Rule()
            self._unbuilt.append(key)
        return self._rules[key]

    def _rest(self, trie: _Trie, lead: Lead, *, loose: bool) -> Node:
        if (key := (trie, lead, loose)) not in self._rests:
            self._rests[key] = alt(*(self._branch(symbol, rest, lead, loose=loose) for symbol, rest in trie.branches))
        return self._rests[key]

    def _branch(self, symbol: Symbol, rest: _Trie, lead: Lead, *, loose: bool) -> Node:
        alone = self._symbol(symbol, lead, loose=loose) if rest.can_end else EMPTY
        last = self.last[symbol]
        if not rest.branches or not last or (start := self._symbol(symbol, lead, loose=False)) is EMPTY:
            return alone
        gap, following = self.terminals[next(iter(last))].gap, self._rest(rest, Lead.ANY, loose=loose)
        own_gap = intersect([own for name, own in self.own_gaps.items() if name in last] or [ANYTHING])
        gap = gap if own_gap is ANYTHING else lexeme(non_empty(own_gap))
        nexts = frozenset().union(*(self.first[each] for each, _ in rest.branches))
        solid = following if nexts.isdisjoint(self.limited[Lead.SOLID]) else self._rest(rest, Lead.SOLID, loose=loose)
        words, glued = self.limited[Lead.WORDLESS] & nexts, EMPTY
        if not own_gap.nullable:
            more = seq(gap, solid)
        elif not words or last.isdisjoint(self.sticky):
            more = _after(gap, solid, following)
        else:
            self.example = self.example or (min(last & self.sticky, key=str), min(words, key=str))
            more = alt(seq(gap, solid), self._rest(rest, Lead.WORDLESS, loose=loose))
            # A second copy of all expressions would slow every step, only to allow the likes of `f(x)and`.
            ends_line = any(self.terminals[name].ends_line for name in last)
            if ends_line or symbol in self.finite or not all(self.terminals[word].is_finite for word in words):
                glued = seq(self._symbol(symbol, lead, loose=True), rule(following))
        if alone is start:
            return alt(seq(start, alt(EPSILON, more) if more.regular else optional(more)), glued)
        return alt(alone, seq(start, more), glued)


def _after(gap: Node, solid: Node, whole: Node) -> Node:
    """`whole`, or the gap and then those of its texts that are `solid`."""
    return seq(optional(gap), whole) if solid is whole else alt(seq(gap, solid), whole)
