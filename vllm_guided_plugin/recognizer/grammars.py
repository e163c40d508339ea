"""The recognizer for Lark and GBNF grammars, where a hundred terminals can come next by as many ways.

A state holds only the terminals that have begun. The next ones are looked for when a byte calls for them, along the
rules that can start with it, and the ways to each rule are merged before it is entered (a graph-structured stack).
"""

from typing import final

from ..language.arena import current_arena
from ..language.automata import is_empty
from ..language.derivatives import BIT, derive, first_bytes
from ..language.nodes import EMPTY, EPSILON, Node, Repeat, Seq, seq, walk
from ..memory import Cached, Tables
from ..plan import Traits
from .parses import BOTTOM, Parse, ParseState, Stack
from .recognizer import Recognizer

# A terminal that has begun, and what follows it.
Begun = tuple[Node, Stack]


def recognizer_for(root: Node, longest_token: int, traits: Traits, tables: Tables | None = None) -> Recognizer:
    if traits.is_grammar:
        return GrammarRecognizer(root, longest_token, tables or Tables(), is_greedy=traits.is_greedy)
    return Recognizer(root, longest_token, tables or Tables())


@final
class Corner(Cached):
    """How a node can start: its left corners, and the set of its `first_bytes`."""

    __slots__ = ("callers", "children", "first_bytes", "height", "node", "nullable", "rests")

    def __init__(self, node: Node, first_bytes: int, *, nullable: bool) -> None:
        self.node, self.first_bytes, self.nullable = node, first_bytes, nullable
        # Greater than that of any node that it starts with.
        self.height = 0
        # The children that it can start with, and what follows each in it.
        self.children: list[Corner] = []
        self.rests: list[Node] = []
        # While it waits to be entered: the stacks to return to.
        self.callers: list[Stack] = []


@final
class _Front:
    """The nodes on a stack that nothing has to be written to get to, each with the stack below it."""

    __slots__ = ("belows", "corners", "first_bytes", "may_end")

    def __init__(self) -> None:
        self.corners: list[Corner] = []
        self.belows: list[Stack] = []
        self.first_bytes, self.may_end = 0, False


@final
class GrammarRecognizer(Recognizer):
    """If it `is_greedy`, a terminal ends only where none that has begun can go on, as in llguidance's lexer."""

    def __init__(self, root: Node, longest_token: int, tables: Tables, *, is_greedy: bool) -> None:
        super().__init__(root, longest_token, tables)
        self.is_greedy = is_greedy
        self._corners: dict[Node, Corner] = tables.new()
        self._entered: dict[object, list[Begun]] = tables.new()
        self._fronts: dict[Stack, _Front] = tables.new()
        for node in walk(root, into_regular=False):
            self.corner(node)

    def start(self) -> ParseState:
        return self._state([(EPSILON, self.stacks.pushed(self.root, BOTTOM))])

    def after(self, state: ParseState, data: bytes, *, remember: bool = True) -> ParseState:
        begun = [(parse.lexer_state, parse.stack) for parse in state if isinstance(parse.lexer_state, Node)]
        for byte in data:
            moved = _derived(begun, byte)
            if not (moved and self.is_greedy) and (ended := {stack for rest, stack in begun if rest.nullable}):
                moved += _derived(self.terminals(self.stacks.either(ended), BIT[byte]), byte)
            begun = moved if len(moved) < 2 else self._by_lexer_state(moved)
        return self._state(begun)

    def terminals(self, top: Stack, wanted: int) -> list[Begun]:
        """Those that can come next and may start with one of this set of bytes, each with what follows it."""
        front = self._front(top)
        key: object = top, (wanted := wanted & front.first_bytes)
        if (begun := self._entered.get(key)) is not None:
            return begun
        current_arena().deadline.check()
        # By height, so that all the ways to a node are known before it is entered.
        queue: list[Corner] = []
        for index, corner in enumerate(front.corners):
            if corner.first_bytes & wanted:
                _enqueue(queue, corner, front.belows[index])
        begun = []
        while queue:
            corner = queue.pop()
            callers, corner.callers = corner.callers, []
            below = callers[0] if len(callers) == 1 else self.stacks.either(set(callers))
            if not corner.children:
                begun.append((corner.node, below))
            for index, child in enumerate(corner.children):
                if len(corner.children) == 1 or child.first_bytes & wanted:
                    _enqueue(queue, child, self.stacks.pushed(corner.rests[index], below))
        self._entered[key] = begun
        return begun

    def _state(self, begun: list[Begun]) -> ParseState:
        parses = [Parse(rest, stack, self.objects.outside, None) for rest, stack in begun]
        if any(rest.nullable and self._front(stack).may_end for rest, stack in begun):
            parses.append(Parse(None, BOTTOM, self.objects.outside, None))
        return frozenset(parses)

    def _by_lexer_state(self, begun: list[Begun]) -> list[Begun]:
        stacks: dict[Node, set[Stack]] = {}
        for rest, stack in begun:
            stacks.setdefault(rest, set()).add(stack)
        return (
            begun if len(stacks) == len(begun) else [(rest, self.stacks.either(each)) for rest, each in stacks.items()]
        )

    def _front(self, top: Stack) -> _Front:
        if (front := self._fronts.get(top)) is not None:
            return front
        front, showing, visited = _Front(), [top], {top}
        for stack in showing:
            corner = None if stack.node is None else self.corner(stack.node)
            if corner is not None:
                front.corners.append(corner)
                front.belows.append(stack.below[0])
                front.first_bytes |= corner.first_bytes
            for below in stack.below if corner is None or corner.nullable else ():
                if below not in visited:
                    visited.add(below)
                    showing.append(below)
        front.may_end, self._fronts[top] = BOTTOM in visited, front
        return front

    def corner(self, wanted: Node) -> Corner:
        if (found := self._corners.get(wanted)) is not None:
            return found
        # Not by recursion, since chains of rules can be long.
        corners, pending = self._corners, [wanted]
        while wanted not in corners:
            if (node := pending[-1]) in corners:
                pending.pop()
            elif node.regular:
                corners[node] = Corner(node, first_bytes(node), nullable=node.nullable)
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
        return node.children()

    def _from_children(self, node: Node, leading: tuple[Node, ...]) -> Corner:
        below = [self._corners[child] for child in leading]
        nullables = [child.nullable for child in below]
        corner = Corner(node, 0, nullable=node.nullable or (all(nullables) if type(node) is Seq else any(nullables)))
        for child in below:
            corner.first_bytes |= child.first_bytes
            corner.height = max(corner.height, child.height + 1)
        corner.children = below
        if type(node) is Seq:
            corner.rests = [seq(*node.parts[index + 1 :]) for index in range(len(leading))]
        else:
            corner.rests = [node.after(1) if type(node) is Repeat else EPSILON] * len(leading)
        return corner


def _enqueue(queue: list[Corner], corner: Corner, caller: Stack) -> None:
    if not corner.callers:
        index = len(queue)
        while index and queue[index - 1].height > corner.height:
            index -= 1
        queue.insert(index, corner)
    if caller not in corner.callers:
        corner.callers.append(caller)


def _derived(begun: list[Begun], byte: int) -> list[Begun]:
    """The terminals that take the byte, after it."""
    moved = []
    for terminal, stack in begun:
        if first_bytes(terminal) & BIT[byte] and (rest := derive(terminal, byte)) is not EMPTY and not is_empty(rest):
            moved.append((rest, stack))
    return moved
