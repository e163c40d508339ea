"""The owner of interned nodes. Each plan that is being served has an arena, and its nodes go when that is emptied."""

from contextvars import ContextVar
from typing import Any, Final, final

from ..deadline import Deadline

# The nodes that modules hold as constants, and that every arena inherits.
PERMANENT: Final[dict[object, Any]] = {}


@final
class Arena:
    """The interned nodes of one plan. One thread uses it at a time.

    Nodes are made in the arena of the innermost `with` block or, outside any, in the process's own. Those that it has
    `inherited` are found instead of made, and are not its own to count or to release.
    """

    def __init__(self, inherited: dict[object, Any] = PERMANENT) -> None:
        self.inherited = inherited
        self.nodes: dict[object, Any] = {}
        self.deadline = Deadline()
        # What its loaded rules look up their bodies in. That lasts for as long as it does.
        self.loaders: list[Any] = []
        # What restores the arena of the enclosing block, and the same for any enclosing block of this one.
        self._entered: Any = None

    def __enter__(self) -> "Arena":
        self._entered = _set_current(self), self._entered
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        token, self._entered = self._entered
        _reset_current(token)

    def empty(self) -> None:
        """Release the nodes and break the cycles in their memos. Nodes that are still in use stay valid."""
        while self.nodes:
            self.nodes.popitem()[1].forget()

    def make_permanent(self) -> None:
        """Hand its nodes over to all arenas."""
        PERMANENT.update(self.nodes)
        self.nodes.clear()


_current: Final[ContextVar[Arena]] = ContextVar("arena", default=Arena())  # noqa: B039
_get_current: Final = _current.get
_set_current: Final = _current.set
_reset_current: Final = _current.reset


def current_arena() -> Arena:
    return _get_current()
