"""The stacks of one plan, interned so that equal ones are one object."""

from typing import final

from ..language.nodes import EPSILON, Node, Repeat
from ..limits import DEEPEST_EXPRESSION
from ..memory import Tables
from .clamping import clamped
from .parses import BOTTOM, Stack


@final
class Stacks:
    def __init__(self, longest_token: int, tables: Tables) -> None:
        self.longest_token = longest_token
        self._stacks: dict[object, Stack] = tables.new()
        self._factored: dict[frozenset[Stack], Stack] = tables.new()

    def pushed(self, node: Node, below: Stack) -> Stack:
        if node is EPSILON:
            return below
        key: object = node, below
        if (stack := self._stacks.get(key)) is None:
            stack = self._stacks[key] = Stack(node, (below,))
            near = clamped(node, self.longest_token) if type(node) is Repeat else node
            if near is not node or below.clamped is not None:
                stack.clamped = self.pushed(near, below.clamped or below)
        return stack

    def either(self, stacks: set[Stack]) -> Stack:
        """A choice between the stacks."""
        if len(stacks) == 1:
            return next(iter(stacks))
        options = frozenset([option for stack in stacks for option in stack.options()])
        if (choice := self._stacks.get(options)) is None:
            choice = self._stacks[options] = Stack(None, tuple(options))
        return choice

    def factored(self, stacks: set[Stack], depth: int = DEEPEST_EXPRESSION // 10) -> Stack:
        """Like `either`, with the choice put off for as long as the stacks have the same nodes on top."""
        if len(stacks) == 1 or not depth:
            return self.either(stacks)
        if (key := frozenset(stacks)) not in self._factored:
            tops: dict[Node | None, set[Stack]] = {}
            for stack in stacks:
                for option in stack.options():
                    tops.setdefault(option.node, set()).update(option.below)
            self._factored[key] = self.either(
                {
                    BOTTOM if top is None else self.pushed(top, self.factored(rest, depth - 1))
                    for top, rest in tops.items()
                }
            )
        return self._factored[key]
