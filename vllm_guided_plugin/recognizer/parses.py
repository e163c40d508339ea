"""What the recognizer's state is made of."""

from typing import NamedTuple

from ..language.nodes import Node
from ..language.roster import Roster
from .ledgers import Ledger
from .memory import Memory
from .names import Prefix


class Stack:
    """What follows a terminal: `node` and then the stack in `below` or, without a node, any one of the stacks there.

    Stacks are interned and share their tails, which makes them a graph-structured stack (Tomita, 1985).
    """

    __slots__ = ("below", "node", "outline", "starts")

    def __init__(self, node: Node | None, below: tuple["Stack", ...]) -> None:
        self.node, self.below = node, below
        # The same stack without the counts that no token can reach, if that is another one.
        self.outline: Stack | None = None
        # A memo of the terminals that can come next.
        self.starts: tuple[Start, ...] | None = None

    @property
    def options(self) -> tuple["Stack", ...]:
        """The stacks that it is a choice between, or else itself."""
        return self.below if self.node is None and self.below else (self,)


class Stage(Node):
    """A point in a roster, on a stack: after its opening, before a member, or after one."""

    __slots__ = ("is_before_name", "roster")

    def __init__(self, roster: Roster, is_before_name: bool) -> None:
        Node.__init__(self, (), False, 0, False)
        self.roster, self.is_before_name = roster, is_before_name


BOTTOM = Stack(None, ())
# The rest of the terminal being written. That of a literal is plain bytes. None means that the output is complete.
Head = Node | Prefix | bytes | None


class Start(NamedTuple):
    """A terminal that can come next, and what happens to a parse's ledger and memory on the way to it."""

    head: Head
    stack: Stack
    ledger_events: tuple[object, ...]
    memory_events: tuple[Node, ...]


class Parse(NamedTuple):
    """One way to read the output so far."""

    head: Head
    stack: Stack
    ledger: Ledger
    memory: Memory | None


ParseState = frozenset[Parse]


def is_complete(state: ParseState) -> bool:
    return any([parse.head is None for parse in state])
