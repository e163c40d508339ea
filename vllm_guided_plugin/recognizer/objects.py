"""The object state of a parse: what it has written and still owes in each unordered group that is open.

It moves on by events: an `UnorderedGroup` opens, `MORE` commits to another member, any other number is the entry that
is written, and `END` closes the group. A `Branch` leaves a merge node.
"""

from typing import Final, final

from ..language.automata import TooComplexError
from ..language.demands import Progress
from ..language.unordered import UnorderedGroup
from ..memory import Cached, Tables
from .branches import Branch

MORE: Final = -1
END: Final = -2
ObjectEvent = UnorderedGroup | Branch | int
_NO_PROGRESS: Final = Progress(0)


@final
class ObjectState(Cached):
    """The `progress` in the innermost open group, and the state `outer` to it. Outside all groups it has neither."""

    __slots__ = ("_has_searched", "_owed", "allowed", "branches", "group", "may_end", "next", "outer", "progress")

    def __init__(self, group: UnorderedGroup | None, progress: Progress, outer: "ObjectState | None") -> None:
        self.group, self.progress, self.outer = group, progress, outer
        # The set of the entries that may come next.
        self.allowed = 0
        self.may_end = group is not None and group.demands.is_met(progress)
        # For a merge node: the states of the parses that were merged, by the numbers of their branches.
        self.branches: tuple[ObjectState, ...] = ()
        self.next: dict[ObjectEvent, ObjectState] = {}
        self._owed: list[int] | None = None
        self._has_searched = False

    def forget(self) -> None:
        self.next.clear()

    def owed(self) -> list[int] | None:
        """Entries after which the innermost group may end. None if that is unknown."""
        if not self._has_searched and self.group is not None:
            self._has_searched = True
            try:
                self._owed = self.group.demands.completion(self.progress)
            except TooComplexError:
                self._owed = None
        return self._owed


@final
class ObjectStates:
    """Interns the object states of one plan, so that outputs which have written the same keys share their positions."""

    def __init__(self, tables: Tables) -> None:
        self.outside = ObjectState(None, _NO_PROGRESS, None)
        self._states: dict[object, ObjectState] = tables.new()
        self._starts: dict[UnorderedGroup, Progress] = tables.new()
        self._allowed: dict[object, int] = tables.new()

    def after(self, state: ObjectState, event: ObjectEvent) -> ObjectState | None:
        """None if the event breaks a demand."""
        if isinstance(event, Branch):
            return state.branches[event.number]
        if isinstance(event, int) and event < 0:
            return (state if state.allowed else None) if event == MORE else state.outer if state.may_end else None
        if (following := state.next.get(event)) is not None:
            return following
        if isinstance(event, int):
            if state.group is None or not state.allowed >> event & 1:
                return None
            if (progress := state.group.demands.after(state.progress, event)) is None:
                return None
            following = self.of(state.group, progress, state.outer)
        else:
            if event not in self._starts:
                self._starts[event] = event.start()
            following = self.of(event, self._starts[event], state)
        state.next[event] = following
        return following

    def after_all(self, state: ObjectState, events: tuple[ObjectEvent, ...]) -> ObjectState | None:
        for event in events:
            if (following := self.after(state, event)) is None:
                return None
            state = following
        return state

    def of(self, group: UnorderedGroup, progress: Progress, outer: ObjectState | None) -> ObjectState:
        key: object = group, progress.open, progress.written, progress.total, outer
        if (state := self._states.get(key)) is None:
            state = ObjectState(group, progress, outer)
            state.allowed = self._allowed_at(group, progress)
            self._states[key] = state
        return state

    def merged(self, branches: tuple[ObjectState, ...]) -> ObjectState:
        if (state := self._states.get(branches)) is None:
            state = self._states[branches] = ObjectState(None, _NO_PROGRESS, None)
            state.branches = branches
        return state

    def _allowed_at(self, group: UnorderedGroup, progress: Progress) -> int:
        if group.demands.is_plain(progress):
            return group.demands.allowed(progress)
        if (key := (group, progress.open, progress.written, progress.total)) not in self._allowed:
            self._allowed[key] = group.demands.allowed(progress)
        return self._allowed[key]
