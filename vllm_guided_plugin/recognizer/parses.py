"""What the recognizer's state is made of."""

from typing import Final, final

from ..language.derivatives import BIT, first_bytes
from ..language.nodes import Node
from ..language.unordered import UnorderedGroup
from ..memory import Cached
from .names import Prefix
from .objects import ObjectEvent, ObjectState
from .scopes import END_MEMBER, OpenScopes

# The rest of the terminal being written. That of a literal is plain bytes. None means that the output is complete.
LexerState = Node | Prefix | bytes | None
_HASH_BITS: Final = (1 << 56) - 1


@final
class Stack(Cached):
    """What follows a terminal: `node` and then the stack in `below` or, without a node, any one of the stacks there.

    Stacks are interned and share their tails, which makes them a graph-structured stack (Tomita, 1985).
    """

    __slots__ = ("below", "clamped", "height", "is_in_member", "node", "starts")

    def __init__(self, node: Node | None, below: tuple["Stack", ...]) -> None:
        self.node, self.below = node, below
        # The same stack without the counts that no token can reach, if that is another one.
        self.clamped: Stack | None = None
        # A memo of the terminals that can come next.
        self.starts: list[Start] | None = None
        # Whether a member of a scope may be open.
        self.is_in_member: bool = node is END_MEMBER
        # Greater than that of any stack below it.
        self.height: int = 0
        for stack in below:
            self.is_in_member, self.height = self.is_in_member or stack.is_in_member, max(self.height, stack.height + 1)

    def forget(self) -> None:
        self.starts = None

    def options(self) -> tuple["Stack", ...]:
        """The stacks that it is a choice between, or else itself."""
        return self.below if self.node is None and self.below else (self,)


@final
class Stage(Node):
    """A point in an unordered group, on a stack: after its opening, before a member, or after one."""

    __slots__ = ("group",)

    def __init__(self, group: UnorderedGroup) -> None:
        Node.__init__(self, (), 0, regular=False)
        self.group = group


BOTTOM: Final = Stack(None, ())


@final
class Start:
    """A terminal that can come next, and the events for a parse's object state and scopes on the way to it."""

    __slots__ = ("first_bytes", "lexer_state", "object_events", "scope_events", "stack")

    def __init__(
        self,
        lexer_state: LexerState,
        stack: Stack,
        object_events: tuple[ObjectEvent, ...],
        scope_events: tuple[Node, ...],
    ) -> None:
        self.lexer_state, self.stack = lexer_state, stack
        self.object_events, self.scope_events = object_events, scope_events
        self.first_bytes = next_bytes(lexer_state)


@final
class Parse:
    """One way to read the output so far."""

    __slots__ = ("_hash", "lexer_state", "objects", "scopes", "stack")

    def __init__(self, lexer_state: LexerState, stack: Stack, objects: ObjectState, scopes: OpenScopes | None) -> None:
        self.lexer_state, self.stack, self.objects, self.scopes = lexer_state, stack, objects, scopes
        own = hash(lexer_state) & _HASH_BITS ^ hash(stack) << 5 ^ hash(objects) << 11
        self._hash = own if scopes is None else own ^ scopes.__hash__()

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Parse) or self.stack is not other.stack or self.objects is not other.objects:
            return False
        return self.lexer_state == other.lexer_state and (self.scopes is other.scopes or self.scopes == other.scopes)

    def with_scopes(self, scopes: OpenScopes | None) -> "Parse":
        return Parse(self.lexer_state, self.stack, self.objects, scopes)


ParseState = frozenset[Parse]


def is_complete(state: ParseState) -> bool:
    return any(parse.lexer_state is None for parse in state)


def next_bytes(lexer_state: LexerState) -> int:
    """The set of the bytes that it can take, and perhaps of some more."""
    if isinstance(lexer_state, bytes):
        return BIT[lexer_state[0]]
    if isinstance(lexer_state, Prefix):
        spellings, length = lexer_state.names.spellings, lexer_state.length
        return 2 * BIT[spellings[lexer_state.high - 1][length]] - BIT[spellings[lexer_state.low][length]]
    return 0 if lexer_state is None else first_bytes(lexer_state)
