"""An object shape as a grammar: an automaton over its members, whose state is what the object still owes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

from ...language.automata import TooComplexError, count
from ...language.nodes import EMPTY, Node, alt, member, repeat, scope, seq, text
from .arrays import MOST_ITEMS
from .formulas import Conjunction, joined
from .keys import Layout, layout
from .shapes import Keys, Objects
from .variety import PLENTY

if TYPE_CHECKING:
    from .lowering import Compiler


class ObjectSyntax(NamedTuple):
    """`member` takes a name, or the language of free keys. In a `guarded` syntax, it marks those for the guard."""

    opening: Node
    comma: Node
    closing: Node
    empty_closing: Node
    member: Callable[[str | Node, Conjunction], Node]
    guarded: bool


def json_syntax(compiler: "Compiler", canonical: bool) -> ObjectSyntax:
    style = compiler.style

    def pair(key: str | Node, value: Conjunction) -> Node:
        name = style.string(text(key), True) if isinstance(key, str) else member(style.string(key, True))
        return seq(name, style.colon, compiler.value(value, canonical))

    return ObjectSyntax(style.opening("{"), style.comma, style.closing("}"), style.closing("}", True), pair, True)


class _State(NamedTuple):
    passed: int
    unused: frozenset[str]
    written: int
    unmet: frozenset[int]


def object_grammar(shape: Objects, compiler: "Compiler", syntax: ObjectSyntax, closed: bool, place: str) -> Node:
    """Gives up ways to meet the clauses, and then optional keys, until the automaton is small enough."""
    keys = layout(shape, compiler.normal_form, closed)
    if keys is None:
        return EMPTY
    for smaller in _simplifications(keys):
        try:
            node = _Members(smaller, compiler, syntax, place).build()
        except _TooManyStatesError:
            continue
        if smaller is not keys:
            compiler.reading.narrow(place, "too many combinations of keys are possible, so only some are kept")
        return node
    raise TooComplexError


def _simplifications(keys: Layout) -> Iterator[Layout]:
    yield keys
    shape = keys.shape
    if shape.most is not None:
        shape = replace(shape, most=min(shape.most, max(shape.least, len(shape.required)) + 16))
    keys = replace(keys, shape=shape, ordered=keys.ordered + keys.unordered, unordered=())
    yield keys
    for width in (4, 2, 1):
        yield (keys := replace(keys, shape=replace(shape, clauses=tuple(c[:width] for c in shape.clauses))))


class _TooManyStatesError(Exception):
    pass


class _Members:
    def __init__(self, keys: Layout, compiler: "Compiler", syntax: ObjectSyntax, place: str) -> None:
        self.keys, self.compiler, self.syntax, self.place = keys, compiler, syntax, place
        self.shape = keys.shape
        self.required = set(self.shape.required)
        self.least = self.shape.least if self.shape.least > len(self.required) else 0
        self.most = self.shape.most and min(self.shape.most, MOST_ITEMS)
        if not keys.regions and self.most is not None and self.most >= len(keys.ordered) + len(keys.unordered):
            self.most = None
        self.members: dict[tuple[object, Conjunction], Node] = {}
        # For each key: the clauses that its absence meets, and those that each kind of value would.
        self.absence: dict[str | Keys, set[int]] = {}
        self.claims: dict[str | Keys, dict[Conjunction, set[int]]] = {}
        self.last_chance = [-1] * len(self.shape.clauses)
        order = {name: index for index, name in enumerate(keys.ordered)}
        for number, clause in enumerate(self.shape.clauses):
            for key, value in clause:
                if value is None:
                    self.absence.setdefault(key, set()).add(number)
                else:
                    self.claims.setdefault(key, {}).setdefault(value, set()).add(number)
                index = order.get(key, len(order)) if isinstance(key, str) else len(order)
                self.last_chance[number] = max(self.last_chance[number], index)
        self.regions = [region for region in keys.regions if self._member(region.keys, region.value) is not EMPTY]
        self.free = compiler.rule(alt(*(self._member(region.keys, region.value) for region in self.regions)))
        cap = max(PLENTY, self.least)
        self.room = sum(count(region.keys, cap) for region in self.regions) if syntax.guarded else 1

    def build(self) -> Node:
        start = _State(0, frozenset(self.keys.unordered), 0, frozenset(range(len(self.shape.clauses))))
        steps: dict[_State, list[tuple[Node | None, _State]]] = {}
        pending = [start]
        while pending:
            if (state := pending.pop()) not in steps:
                steps[state] = list(self._steps(state))
                pending += [following for _, following in steps[state]]
            if len(steps) > 1500 + 4 * len(self.keys.ordered):
                raise _TooManyStatesError
        # What follows a state: at least one more member; whether it may end instead; either, after a member.
        more: dict[_State, Node] = {}
        can_end: dict[_State, bool] = {}
        rest: dict[_State, Node] = {}
        for state in sorted(steps, key=lambda s: (-s.passed, len(s.unused), -s.written, len(s.unmet))):
            can_end[state] = self._is_final(state)
            options = []
            for written, following in steps[state]:
                if written is None:
                    can_end[state] = can_end[following]
                    options.append(more[following])
                    continue
                if following not in rest:
                    end = self.syntax.closing if can_end[following] else EMPTY
                    rest[following] = alt(seq(self.syntax.comma, more[following]), end)
                options.append(seq(written, rest[following]))
            more[state] = self.compiler.rule(self._with_free_members(state, alt(*options), can_end[state]))
        empty = self.syntax.empty_closing if can_end[start] else EMPTY
        node = seq(self.syntax.opening, alt(more[start], empty))
        return scope(node, True, self.room) if self.free is not EMPTY and self.syntax.guarded else node

    def _is_final(self, state: _State) -> bool:
        return (
            state.passed == len(self.keys.ordered)
            and state.written >= self.least
            and self.required.isdisjoint(state.unused)
            and not state.unmet.difference(*(self.absence.get(name, ()) for name in state.unused))
        )

    def _owes_nothing(self, state: _State) -> bool:
        return state.passed == len(self.keys.ordered) and not state.unused and not state.unmet

    def _counted(self, state: _State) -> int:
        """Once nothing depends on the count, it stops growing."""
        return state.written + (self.most is not None or state.written < self.least)

    def _with_free_members(self, state: _State, others: Node, can_end: bool) -> Node:
        """Add the members that lead from a state back to it."""
        free, comma = self.free, self.syntax.comma
        if self._owes_nothing(state):
            least, most = max(0, self.least - state.written), self.most and self.most - state.written
            if most == 0 or least > self.room:
                return EMPTY
            return seq(free, repeat(seq(comma, free), max(0, least - 1), most and most - 1), self.syntax.closing)
        if state.passed < len(self.keys.ordered) or self._counted(state) > state.written:
            return others
        return seq(repeat(seq(free, comma)), alt(others, seq(free, self.syntax.closing) if can_end else EMPTY))

    def _steps(self, state: _State) -> Iterator[tuple[Node | None, _State]]:
        """Each member that can come next, or None for a key that is left out, and the state after it."""
        passed, unused, written, unmet = state
        ordered, counted = self.keys.ordered, self._counted(state)
        has_room = written != self.most
        if passed < len(ordered):
            name = ordered[passed]
            options: list[tuple[Node | None, int, frozenset[int]]] = []
            if has_room:
                options += [(node, counted, left) for node, left in self._named(name, unmet)]
            if name not in self.required:
                options.append((None, written, unmet.difference(self.absence.get(name, ()))))
            for node, total, left in options:
                if all(self.last_chance[number] > passed for number in left):
                    yield node, _State(passed + 1, unused, total, left)
        elif has_room and not self._owes_nothing(state):
            for name in sorted(unused):
                for node, left in self._named(name, unmet):
                    yield node, _State(passed, unused - {name}, counted, left)
            for region in self.regions:
                for claim, left in self._claims(list(region.within), unmet):
                    # Too few free keys cannot be relied on to make up a count.
                    if left != unmet or (counted > written and self.room >= self.least):
                        yield (
                            self._member(region.keys, joined(region.value, claim)),
                            _State(passed, unused, counted, left),
                        )

    def _named(self, name: str, unmet: frozenset[int]) -> Iterator[tuple[Node, frozenset[int]]]:
        for claim, left in self._claims([name], unmet):
            value = self.shape.value(name)
            if (node := self._member(name, joined(value, claim) if claim else value)) is not EMPTY:
                yield node, left

    def _claims(self, keys: list[str | Keys], unmet: frozenset[int]) -> Iterator[tuple[Conjunction, frozenset[int]]]:
        """What a value may be made to meet as well, with the clauses that are then left."""
        offers = [offer for key in keys for offer in self.claims.get(key, {}).items()] if unmet else []
        unmet = unmet.difference(*(numbers for claim, numbers in offers if not claim))
        offers = [(claim, numbers) for claim, numbers in offers if claim and not unmet.isdisjoint(numbers)]
        sizes = range(len(offers) + 1) if len(offers) <= 4 else (0, 1, len(offers))
        if len(offers) > 4:
            self.compiler.reading.narrow(self.place, "one value is made to meet one of several conditions, or all")
        for size in sizes:
            for chosen in combinations(offers, size):
                yield joined(*(claim for claim, _ in chosen)), unmet.difference(*(numbers for _, numbers in chosen))

    def _member(self, key: str | Node, value: Conjunction) -> Node:
        if (key, value) not in self.members:
            self.members[key, value] = self.syntax.member(key, value)
        return self.members[key, value]
