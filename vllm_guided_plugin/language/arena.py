"""Who owns the nodes. Each plan that is being served has an arena, and its nodes go when that is emptied."""

from contextvars import ContextVar, Token
from typing import Any

from ..deadline import Deadline

_BYTES_PER_NODE = 900
# The nodes that modules hold as constants, and that every arena inherits.
PERMANENT: dict[object, Any] = {}


class Arena:
    """The interned nodes of one plan, with a tally of what else is cached for it. One thread uses it at a time.

    Nodes are made in the arena of the innermost `with` block or, outside any, in the process's own. Those that it has
    `inherited` are found instead of made, and are not its own to count or to release.
    """

    def __init__(self, inherited: dict[object, Any] = PERMANENT) -> None:
        self.inherited = inherited
        self.nodes: dict[object, Any] = {}
        self.deadline = Deadline()
        self.other_bytes = 0
        # The tables in which its loaded rules look up their bodies. They last for as long as it does.
        self.tables: list[object] = []
        self._entered: list[Token[Arena]] = []

    def __enter__(self) -> "Arena":
        self._entered.append(_current.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._entered.pop())

    @property
    def size(self) -> int:
        """An estimate."""
        return _BYTES_PER_NODE * len(self.nodes) + self.other_bytes

    def empty(self) -> None:
        """Release the nodes and break the cycles in their memos. Nodes that are still in use stay valid."""
        nodes, self.nodes, self.other_bytes = self.nodes, {}, 0
        for node in nodes.values():
            node.next, node.memo = {}, {}

    def make_permanent(self) -> None:
        """Hand its nodes over to all arenas."""
        PERMANENT.update(self.nodes)
        self.nodes = {}


_current = ContextVar("arena", default=Arena())  # noqa: B039
current_arena = _current.get
