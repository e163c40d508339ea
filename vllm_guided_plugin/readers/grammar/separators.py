"""Puts ignored text between the terminals of a grammar, and requires it where two words would run together.

A terminal is `sticky` if a word right after it would become part of it. Where a symbol that can end in one meets a
symbol that can start with a word, there are three ways on: a separator, a second symbol that does not start with a
word, or a first that does not end sticky. The last two are copies of rules, made as they are needed.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ...language.nodes import EMPTY, EPSILON, Node, Rule, alt, optional, rule, seq
from .productions import START, Productions, Symbol, edge_terminals, finite_rules


class Terminal(NamedTuple):
    whole: Node
    # Its texts that do not start with a word.
    wordless: Node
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
    """No alternative of the `productions` may be empty."""

    def __init__(self, productions: Productions, terminals: Mapping[Symbol, Terminal]) -> None:
        self.productions, self.terminals = productions, terminals
        self.first, self.last = edge_terminals(productions, 0), edge_terminals(productions, -1)
        self.finite = finite_rules(productions)
        self.sticky = {name for name, terminal in terminals.items() if terminal.is_sticky}
        self.words = {name for name, terminal in terminals.items() if terminal.wordless is not terminal.whole}
        self.only_words = {name for name in self.words if terminals[name].wordless is EMPTY}
        # The first two terminals that needed a separator.
        self.example: tuple[Symbol, Symbol] | None = None
        self._tries: dict[object, _Trie] = {}
        self._rules: dict[tuple[Symbol, bool, bool], Rule] = {}
        self._rests: dict[tuple[_Trie, bool, bool], Node] = {}
        self._unbuilt: list[tuple[Symbol, bool, bool]] = []

    def grammar(self) -> Node:
        root = self._symbol(START, wordless=False, loose=False)
        for symbol, wordless, loose in self._unbuilt:
            trie = self._trie(self.productions[symbol])
            self._rules[symbol, wordless, loose].body = self._rest(trie, wordless=wordless, loose=loose)
        return root

    def _trie(self, options: list[tuple[Symbol, ...]]) -> _Trie:
        by_first: dict[Symbol, list[tuple[Symbol, ...]]] = {}
        for option in filter(None, options):
            by_first.setdefault(option[0], []).append(option[1:])
        key = () in options, tuple((symbol, self._trie(rests)) for symbol, rests in by_first.items())
        return self._tries.setdefault(key, _Trie(can_end=key[0], branches=key[1]))

    def _symbol(self, symbol: Symbol, *, wordless: bool, loose: bool) -> Node:
        """The texts that, if `wordless`, do not start with a word and, if `loose`, do not end sticky."""
        first, last = self.first[symbol], self.last[symbol]
        if (wordless and first <= self.only_words) or (loose and last <= self.sticky):
            return EMPTY
        if symbol not in self.productions:
            return self.terminals[symbol].wordless if wordless else self.terminals[symbol].whole
        key = symbol, wordless and not first.isdisjoint(self.words), loose and not last.isdisjoint(self.sticky)
        if key not in self._rules:
            self._rules[key] = Rule()
            self._unbuilt.append(key)
        return self._rules[key]

    def _rest(self, trie: _Trie, *, wordless: bool, loose: bool) -> Node:
        if (key := (trie, wordless, loose)) not in self._rests:
            self._rests[key] = alt(
                *(self._branch(symbol, rest, wordless=wordless, loose=loose) for symbol, rest in trie.branches)
            )
        return self._rests[key]

    def _branch(self, symbol: Symbol, rest: _Trie, *, wordless: bool, loose: bool) -> Node:
        alone = self._symbol(symbol, wordless=wordless, loose=loose) if rest.can_end else EMPTY
        last = self.last[symbol]
        if not rest.branches or not last or (start := self._symbol(symbol, wordless=wordless, loose=False)) is EMPTY:
            return alone
        gap, following = self.terminals[next(iter(last))].gap, self._rest(rest, wordless=False, loose=loose)
        words = self.words & frozenset().union(*(self.first[each] for each, _ in rest.branches))
        glued = EMPTY
        if not words or last.isdisjoint(self.sticky):
            more = seq(optional(gap), following)
        else:
            self.example = self.example or (min(last & self.sticky, key=str), min(words, key=str))
            more = alt(seq(gap, following), self._rest(rest, wordless=True, loose=loose))
            # A second copy of all expressions would slow every step, only to allow the likes of `f(x)and`.
            ends_line = any(self.terminals[name].ends_line for name in last)
            if ends_line or symbol in self.finite or not all(self.terminals[word].is_finite for word in words):
                glued = seq(self._symbol(symbol, wordless=wordless, loose=True), rule(following))
        if alone is start:
            return alt(seq(start, alt(EPSILON, more) if more.regular else optional(more)), glued)
        return alt(alone, seq(start, more), glued)
