"""The open scopes of a parse: each object or array whose members must differ, with its seen set.

They move on by events: a `Scope` opens, a member starts or ends, and a scope ends. A `Branch` leaves a merge node.
"""

from typing import Final, final

from ..language.nodes import Node, Scope
from .branches import Branch
from .seen import NOTHING_SEEN, SeenSet

END_SCOPE: Final = Node((), 0, regular=False)
START_MEMBER: Final = Node((), 0, regular=False)
END_MEMBER: Final = Node((), 0, regular=False)
_NO_MEMBER: Final = -1
_HASH_BITS: Final = (1 << 56) - 1


@final
class OpenMember:
    """One scope by itself: what it has seen, and the `text` of its member that is being written, if there is one."""

    __slots__ = ("is_key", "seen", "text")

    def __init__(self, seen: SeenSet, text: bytes | None, *, is_key: bool) -> None:
        self.seen, self.text, self.is_key = seen, text, is_key

    def has_rival(self) -> bool:
        return self.text is not None and self.seen.has_rival(self.text, is_key=self.is_key)


@final
class Merge:
    """The scopes of parses that were merged, by the numbers of their branches."""

    __slots__ = ("branches", "has_seen", "is_writing", "members")

    def __init__(self, branches: tuple["OpenScopes | None", ...]) -> None:
        self.branches = branches
        inner = [member for scopes in branches if scopes is not None for member in scopes.members()]
        self.members = list({(each.seen, each.text, each.is_key): each for each in inner}.values())
        self.is_writing = any(member.text is not None for member in self.members)
        self.has_seen = any(member.seen.size > 0 for member in self.members)


@final
class Frame:
    """One open scope or a `Merge`, inside the `outer` ones. Its member begins at the offset `start` of the text."""

    __slots__ = ("depth", "has_seen", "hash", "is_writing", "outer", "scope", "seen", "size", "start")

    def __init__(self, scope: Scope | Merge, seen: SeenSet, start: int, outer: "Frame | None") -> None:
        self.scope, self.seen, self.start, self.outer = scope, seen, start, outer
        # These count the outer frames too.
        self.is_writing: bool = start != _NO_MEMBER or (outer is not None and outer.is_writing)
        self.has_seen: bool = seen.size > 0 or (outer is not None and outer.has_seen)
        self.depth: int = 1 if outer is None else outer.depth + 1
        self.size: int = seen.size if outer is None else seen.size + outer.size
        self.hash: int = (seen.hash ^ hash(scope) ^ start + 1 ^ (0 if outer is None else outer.hash << 1)) & _HASH_BITS
        if isinstance(scope, Merge):
            self.has_seen, self.size = scope.has_seen, sum([member.seen.size for member in scope.members])

    def equals(self, other: "Frame") -> bool:
        ours: Frame | None = self
        theirs: Frame | None = other
        while ours is not None and theirs is not None and ours is not theirs:
            if ours.scope is not theirs.scope or ours.start != theirs.start or not ours.seen.equals(theirs.seen):
                return False
            ours, theirs = ours.outer, theirs.outer
        return ours is theirs


@final
class OpenScopes:
    """The innermost `frame`, and the `text` since the outermost member that is being written began."""

    __slots__ = ("_ended", "_known_new", "frame", "text")

    def __init__(self, frame: Frame, text: bytes, known_new: int = 0) -> None:
        self.frame, self.text = frame, text
        # Memos: the depths whose members have turned out new, one bit for each, and the scopes after `END_MEMBER`.
        self._known_new = known_new
        self._ended: OpenScopes | None = None

    def __hash__(self) -> int:
        # A text can be long, and texts that differ mostly do so in length or at their end.
        return self.frame.hash ^ len(self.text) ^ hash(self.text[-64:]) & _HASH_BITS

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpenScopes) and self.text == other.text and self.frame.equals(other.frame)

    def written(self, data: bytes) -> "OpenScopes":
        return OpenScopes(self.frame, self.text + data, self._known_new) if self.frame.is_writing else self

    def members(self, reach: int = 1 << 30) -> list[OpenMember]:
        """Those of the `reach` innermost scopes. Past a merge node, all are in."""
        found: list[OpenMember] = []
        frame: Frame | None = self.frame
        while frame is not None and reach:
            found += self._members_of(frame)
            frame, reach = frame.outer, reach - 1
        return found

    def at_risk(self) -> list[OpenMember]:
        """The unfinished members that could still turn out to be repeats."""
        found: list[OpenMember] = []
        frame: Frame | None = self.frame
        while frame is not None and frame.is_writing and frame.has_seen:
            if isinstance(frame.scope, Merge):
                found += [member for member in self._members_of(frame) if member.has_rival()]
            elif frame.start != _NO_MEMBER and frame.seen.size and not self._known_new >> frame.depth & 1:
                if (member := self._members_of(frame)[0]).has_rival():
                    found.append(member)
                else:
                    self._known_new |= 1 << frame.depth
            frame = frame.outer
        return found

    def emptied(self) -> "OpenScopes":
        """The same scopes, as if they had no finished member."""
        frames = [self.frame]
        while (outer := frames[-1].outer) is not None:
            frames.append(outer)
        inner = None
        for frame in reversed(frames):
            inner = Frame(frame.scope, NOTHING_SEEN, frame.start, inner)
        return OpenScopes(inner or self.frame, self.text)

    def outer(self) -> "OpenScopes | None":
        if (frame := self.frame.outer) is None:
            return None
        return OpenScopes(frame, self.text if frame.is_writing else b"", self._known_new & ~(1 << self.frame.depth))

    def with_member_started(self) -> "OpenScopes":
        frame = self.frame
        return OpenScopes(
            Frame(frame.scope, frame.seen.settled(), len(self.text), frame.outer), self.text, self._known_new
        )

    def with_member_ended(self) -> "OpenScopes":
        """`REPEAT` if the member is one."""
        if self._ended is None:
            frame, scope = self.frame, self.frame.scope
            assert isinstance(scope, Scope)
            if (seen := frame.seen.plus(self.text[frame.start :], is_key=scope.keyed)) is None:
                self._ended = REPEAT
            else:
                frame = Frame(scope, seen, _NO_MEMBER, frame.outer)
                self._ended = OpenScopes(
                    frame, self.text if frame.is_writing else b"", self._known_new & ~(1 << frame.depth)
                )
        return self._ended

    def through(self, branch: Branch) -> "OpenScopes | None":
        merge = self.frame.scope
        assert isinstance(merge, Merge)
        scopes = merge.branches[branch.number]
        return None if scopes is None else scopes.written(self.text[self.frame.start :])

    def _members_of(self, frame: Frame) -> list[OpenMember]:
        text, scope = None if frame.start == _NO_MEMBER else self.text[frame.start :], frame.scope
        if isinstance(scope, Scope):
            return [OpenMember(frame.seen, text, is_key=scope.keyed)]
        since = text or b""
        return [OpenMember(m.seen, None if m.text is None else m.text + since, is_key=m.is_key) for m in scope.members]


REPEAT: Final = OpenScopes(Frame(Merge(()), NOTHING_SEEN, _NO_MEMBER, None), b"")


def after_events(scopes: OpenScopes | None, events: tuple[Node, ...]) -> OpenScopes | None:
    """`REPEAT` if one of the events ends a member that its scope has seen."""
    for event in events:
        if isinstance(event, Scope):
            frame = Frame(event, NOTHING_SEEN, _NO_MEMBER, None if scopes is None else scopes.frame)
            scopes = OpenScopes(frame, b"") if scopes is None else OpenScopes(frame, scopes.text, scopes._known_new)
        elif scopes is None:
            continue
        elif isinstance(event, Branch):
            scopes = scopes.through(event)
        elif event is END_SCOPE:
            scopes = scopes.outer()
        elif event is START_MEMBER:
            scopes = scopes.with_member_started()
        elif (scopes := scopes.with_member_ended()) is REPEAT:
            break
    return scopes


def over_merge(merge: Merge | None, scope: Scope | None, member: OpenMember | None) -> OpenScopes | None:
    """The scopes of a merged parse: its own innermost one, if it has that, inside those of its callers."""
    text = b"" if member is None else member.text or b""
    frame = None if merge is None else Frame(merge, NOTHING_SEEN, len(text) if merge.is_writing else _NO_MEMBER, None)
    if scope is not None and member is not None:
        frame = Frame(scope, member.seen, _NO_MEMBER if member.text is None else 0, frame)
    return None if frame is None else OpenScopes(frame, text)
