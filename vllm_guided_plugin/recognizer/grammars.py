"""The recognizer for Lark and GBNF grammars, where a hundred terminals can come next by as many ways.

A state holds only the terminals that have begun. The next ones are looked for when a byte calls for them, along the
rules that can start with it, and the ways to each rule are merged before it is entered (a graph-structured stack).
"""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from ..language import charset
from ..language.arena import current_arena
from ..language.automata import first_chars, is_empty
from ..language.derivatives import derive
from ..language.nodes import EMPTY, EPSILON, Node, Repeat, Seq, children, seq, walk
from ..plan import Traits
from .ledgers import RELAXED
from .parses import BOTTOM, Parse, ParseState, Stack
from .recognizer import Recognizer

_NOT_ASCII = (1 << 256) - (1 << 128)
_COMPLETE = Parse(None, BOTTOM, RELAXED, None)
# A terminal that has begun, and what follows it.
_Begun = tuple[Node, Stack]


def recognizer_for(root: Node, horizon: int, traits: Traits) -> Recognizer:
    return GrammarRecognizer(root, horizon, traits.is_greedy) if traits.is_grammar else Recognizer(root, horizon)


class _Corner(NamedTuple):
    """How a node can start."""

    # Greater than that of any node that it starts with.
    height: int
    # One bit for each byte that it may start with.
    first_bytes: int
    nullable: bool
    # The children that it can start with, each with what follows that in it.
    children: tuple[tuple[Node, Node], ...]


class GrammarRecognizer(Recognizer):
    """If it `is_greedy`, a terminal ends only where none that has begun can go on, as in llguidance's lexer."""

    def __init__(self, root: Node, horizon: int, is_greedy: bool) -> None:
        super().__init__(root, horizon)
        self.is_greedy = is_greedy
        self._corners: dict[Node, _Corner] = {}
        self._entered: dict[tuple[Stack, int], list[_Begun]] = {}
        self._can_end: dict[Stack, bool] = {}
        for node in walk(root, into_regular=False):
            self._corner(node)
        self._own_corners = dict(self._corners)

    def clear(self) -> None:
        super().clear()
        self._corners, self._entered, self._can_end = dict(self._own_corners), {}, {}

    def start(self) -> ParseState:
        return self._state([(EPSILON, self.stacks.pushed(self.root, BOTTOM))])

    def after(self, parses: Iterable[Parse], data: bytes, remember: bool = True) -> ParseState:
        begun = [(head, stack) for head, stack, _, _ in parses if isinstance(head, Node)]
        for byte in data:
            moved = [
                (rest, stack)
                for head, stack in begun
                if (rest := head.next.get(byte) or derive(head, byte)) is not EMPTY
                and not (rest.boolean and is_empty(rest))
            ]
            if not (moved and self.is_greedy) and (ended := {stack for head, stack in begun if head.nullable}):
                moved += self._entering(self.stacks.either(ended), byte)
            begun = moved if len(moved) < 2 else self._by_head(moved)
        return self._state(begun)

    def within_terminal(self, parses: Iterable[Parse], data: bytes) -> None:
        """A state here does not show which terminals a byte could begin."""

    def _state(self, begun: list[_Begun]) -> ParseState:
        is_whole = any([head.nullable and self._may_end(stack) for head, stack in begun])
        return frozenset([Parse(head, stack, RELAXED, None) for head, stack in begun] + [_COMPLETE] * is_whole)

    def _by_head(self, begun: list[_Begun]) -> list[_Begun]:
        if len(dict(begun)) == len(begun):
            return begun
        stacks: dict[Node, set[Stack]] = {}
        for head, stack in begun:
            stacks.setdefault(head, set()).add(stack)
        return [(head, self.stacks.either(each)) for head, each in stacks.items()]

    def _showing(self, top: Stack) -> list[Stack]:
        """The stack, and those below it that nothing has to be written to get to."""
        found, seen = [top], {top}
        for stack in found:
            if stack.node is None or self._corner(stack.node).nullable:
                fresh = [below for below in stack.below if below not in seen]
                seen.update(fresh)
                found += fresh
        return found

    def _may_end(self, stack: Stack) -> bool:
        if (found := self._can_end.get(stack)) is None:
            found = self._can_end[stack] = BOTTOM in self._showing(stack)
            current_arena().other_bytes += 100
        return found

    def _entering(self, top: Stack, byte: int) -> list[_Begun]:
        """The terminals that can come next and start with this byte, after it."""
        moved = [
            (terminal.next.get(byte) or derive(terminal, byte), below)
            for terminal, below in self.terminals(top, 1 << byte)
        ]
        return [(head, below) for head, below in moved if not is_empty(head)]

    def terminals(self, top: Stack, bits: int) -> list[_Begun]:
        """Those that can come next and may start with one of these bytes, each with what follows it."""
        if (top, bits) in self._entered:
            return self._entered[top, bits]
        arena, corners = current_arena(), self._corners
        arena.deadline.check()
        wanted: dict[Node, set[Stack]] = {}
        queue: list[tuple[int, int, Node]] = []

        def want(node: Node, below: Stack) -> None:
            if node not in wanted:
                wanted[node] = set()
                heapq.heappush(queue, (-corners[node].height, len(wanted), node))
            wanted[node].add(below)

        for stack in self._showing(top):
            if stack.node is not None and corners[stack.node].first_bytes & bits:
                want(stack.node, stack.below[0])
        begun: list[_Begun] = []
        while queue:
            below = self.stacks.either(wanted[node := heapq.heappop(queue)[2]])
            if node.regular:
                begun.append((node, below))
            for child, rest in corners[node].children:
                if corners[child].first_bytes & bits:
                    want(child, self.stacks.pushed(rest, below))
        self._entered[top, bits] = begun
        arena.other_bytes += 250 + 80 * len(begun)
        return begun

    def _corner(self, wanted: Node) -> _Corner:
        # Not by recursion, since chains of rules can be long.
        corners, pending = self._corners, [wanted]
        while wanted not in corners:
            if (node := pending[-1]) in corners:
                pending.pop()
            elif node.regular:
                corners[node] = _Corner(0, _first_bytes(node), node.nullable, ())
            elif missing := [child for child in self._leading(node) if child not in corners]:
                pending += missing
            else:
                corners[node] = self._from_children(node, self._leading(node))
        return corners[wanted]

    def _leading(self, node: Node) -> tuple[Node, ...]:
        """The children that it can start with, as far as that is known."""
        if type(node) is Seq:
            for index, part in enumerate(node.parts):
                if part not in self._corners or not self._corners[part].nullable:
                    return node.parts[: index + 1]
        return children(node)

    def _from_children(self, node: Node, leading: tuple[Node, ...]) -> _Corner:
        below, first_bytes = [self._corners[child] for child in leading], 0
        for corner in below:
            first_bytes |= corner.first_bytes
        nullable = node.nullable or (all if type(node) is Seq else any)(corner.nullable for corner in below)
        if type(node) is Seq:
            rests = [seq(*node.parts[index + 1 :]) for index in range(len(leading))]
        else:
            rests = [node.after_one() if type(node) is Repeat else EPSILON] * len(leading)
        current_arena().other_bytes += 400
        height = 1 + max([corner.height for corner in below], default=0)
        return _Corner(height, first_bytes, nullable, tuple(zip(leading, rests, strict=True)))


def _first_bytes(terminal: Node) -> int:
    members = first_chars(terminal)
    found = sum((2 << high) - (1 << low) for low, high in charset.intersect(members, charset.ASCII))
    return found | _NOT_ASCII if members and members[-1][1] >= 0x80 else found
