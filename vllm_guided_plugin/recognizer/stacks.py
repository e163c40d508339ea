"""Makes the stacks of one plan, so that equal ones are one object."""

from ..language.arena import current_arena
from ..language.nodes import EPSILON, Node, Repeat
from .horizon import near
from .parses import BOTTOM, Stack


class Stacks:
    """`horizon` is the length of the longest token."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._pushed: dict[tuple[Node, Stack], Stack] = {}
        self._choices: dict[frozenset[Stack], Stack] = {}
        self._factored: dict[frozenset[Stack], Stack] = {}

    def clear(self) -> None:
        for stack in (*self._pushed.values(), *self._choices.values()):
            stack.starts = None
        self._pushed, self._choices, self._factored = {}, {}, {}

    def pushed(self, node: Node, below: Stack) -> Stack:
        if node is EPSILON:
            return below
        stack = self._pushed.get((node, below))
        if stack is None:
            stack = self._pushed[node, below] = Stack(node, (below,))
            current_arena().other_bytes += 300
            outline = near(node, self.horizon) if type(node) is Repeat else node
            if outline is not node or below.outline:
                stack.outline = self.pushed(outline, below.outline or below)
        return stack

    def either(self, stacks: set[Stack]) -> Stack:
        """A choice between the stacks."""
        if len(stacks) == 1:
            return next(iter(stacks))
        options = frozenset([option for stack in stacks for option in stack.options])
        if options not in self._choices:
            self._choices[options] = Stack(None, tuple(options))
            current_arena().other_bytes += 400 + 80 * len(options)
        return self._choices[options]

    def factored(self, stacks: set[Stack]) -> Stack:
        """Like `either`, with the choice put off for as long as the stacks have the same nodes on top."""
        if len(stacks) == 1:
            return next(iter(stacks))
        if (key := frozenset(stacks)) not in self._factored:
            tops: dict[Node | None, set[Stack]] = {}
            for stack in stacks:
                for option in stack.options:
                    tops.setdefault(option.node, set()).update(option.below)
            self._factored[key] = self.either(
                {BOTTOM if top is None else self.pushed(top, self.factored(rest)) for top, rest in tops.items()}
            )
            current_arena().other_bytes += 300 + 80 * len(stacks)
        return self._factored[key]
