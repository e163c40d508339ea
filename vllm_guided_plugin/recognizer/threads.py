"""A cursor is a set of threads, one for each way to read the output so far.

A thread is the rest of the current terminal, the stack of what follows it, and the guards' memory. The grammar must
not be left-recursive.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from ..errors import EngineError
from ..language.derivatives import after, derive
from ..language.nodes import EMPTY, EPSILON, Alt, Both, Member, Node, Repeat, Rule, Scope, Seq, Text, repeat
from .memory import NOTHING_SEEN, REPEATED, Memory, Seen

# What a stack holds besides expressions, and what happens to the memory on the way to the next terminal.
_END_SCOPE, _END_MEMBER, _START_MEMBER = (Node((), False, 0, False) for _ in range(3))
_MERGE_FROM = 48
_MOST_EXPANSIONS = 200_000


class Frame:
    """A stack with `node` on top or, without one, a choice between the stacks in `below`."""

    __slots__ = ("below", "key", "node", "starts")

    def __init__(self, node: Node | None, below: tuple["Frame", ...]) -> None:
        self.node, self.below = node, below
        # The same stack with its far counts clamped, if that is another one.
        self.key: Frame | None = None
        # Head, stack and events of each terminal that can come next, in one flat tuple like a key.
        self.starts: tuple[Any, ...] | None = None


# The rest of a literal is kept as plain bytes. None means that the output is complete.
Head = Node | bytes | None
Thread = tuple[Head, Frame, Memory | None]
Threads = frozenset[Thread]
BOTTOM = Frame(None, ())


class Tally:
    """An estimate of the bytes that have been cached."""

    bytes = 0


class Cursor:
    """`horizon` is the longest token: counts that differ only beyond it give the same mask, and the same key."""

    def __init__(self, root: Node, horizon: int, tally: Tally | None = None) -> None:
        self.root, self.horizon = root, horizon
        self.tally = tally or Tally()
        self._frames: dict[object, Frame] = {}
        self._seen: dict[tuple[Seen, bytes, bool], Seen | None] = {}

    def forget(self) -> None:
        for frame in self._frames.values():
            frame.starts = None
        self._frames, self._seen = {}, {}

    def start(self) -> Threads:
        return frozenset(self.following(self._frame(self.root, BOTTOM), None))

    def after(self, threads: Iterable[Thread], data: bytes, remember: bool = True) -> Threads:
        """Without `remember`, the guards are left out."""
        out: list[Thread] = []
        size, first = len(data), data[0]
        pending = [(thread, 0) for thread in threads if type(thread[0]) is not bytes or thread[0][0] == first]
        entered: set[tuple[Frame, Memory | None, int]] = set()
        for (head, frame, memory), start in pending:
            ends = []
            writing = memory is not None and memory.writing
            if type(head) is bytes:
                if data.startswith(head, start):
                    ends.append(start + len(head))
                    head = None
                else:
                    head = head[size - start :] if head.startswith(data[start:]) else None
            elif isinstance(head, Node):
                # An intersection is followed by its first part, and worked out only where that could end.
                lead = head.parts[0] if (is_both := type(head) is Both) else head
                for index in range(start, size):
                    lead = lead.next.get(data[index]) or derive(lead, data[index])
                    if lead is EMPTY:
                        break
                    if lead.nullable and (not is_both or after(head, data[start : index + 1]).nullable):
                        ends.append(index + 1)
                head = after(head, data[start:]) if is_both and lead is not EMPTY else lead
                if head is EMPTY:
                    head = None
                elif type(head) is Text:
                    head = head.data or None
            if head is not None:
                out.append((head, frame, memory.written(data[start:]) if memory and writing else memory))
            for end in ends:
                way = frame, memory.written(data[start:end]) if memory and writing else memory, end
                if way not in entered:
                    entered.add(way)
                    following = self.following(frame, way[1], remember)
                    if end == size:
                        out += following
                    else:
                        byte = data[end]
                        pending += [(t, end) for t in following if type(t[0]) is not bytes or t[0][0] == byte]
        return frozenset(self._merged(out) if len(out) > _MERGE_FROM else out)

    def following(self, frame: Frame, memory: Memory | None, remember: bool = True) -> list[Thread]:
        """The threads at the start of each terminal that can come next."""
        starts = frame.starts
        if starts is None:
            starts = frame.starts = self._starts(frame)
        flat = iter(starts)
        return [
            (head, below, self._remembered(memory, events) if events and remember else memory)
            for head, below, events in zip(flat, flat, flat, strict=False)
        ]

    def key(self, threads: Threads) -> object:
        """Equal for cursors whose next tokens are the same, guards aside."""
        pairs = set()
        for head, frame, _ in threads:
            near = self._clamped(head) if isinstance(head, Node) else head
            pairs.add((near, frame.key or frame))
        if len(pairs) == 1:
            return pairs.pop()
        # One flat tuple, since every object that is kept lengthens the garbage collector's pauses.
        return tuple(chain.from_iterable(sorted(pairs, key=hash)))

    def _frame(self, node: Node, below: Frame) -> Frame:
        frame = self._frames.get((node, below))
        if frame is None:
            frame = self._frames[node, below] = Frame(node, (below,))
            self.tally.bytes += 300
            near = self._clamped(node) if type(node) is Repeat else node
            if near is not node or below.key:
                frame.key = self._frame(near, below.key or below)
        return frame

    def _starts(self, top: Frame) -> tuple[Any, ...]:
        starts: list[Any] = []
        # Each entry is an expression to enter with the stack below it or, without one, a stack to return to.
        pending: list[tuple[Node | None, Frame, tuple[Node, ...]]] = [(None, top, ())]
        visited = set()
        while pending:
            node, below, events = entry = pending.pop()
            if node is None:
                if entry in visited:
                    continue
                visited.add(entry)
                if len(visited) > _MOST_EXPANSIONS:
                    raise EngineError("the output can go on in too many ways")
                if below is BOTTOM:
                    starts += None, BOTTOM, events
                pending += [(below.node, frame, events) for frame in below.below]
            elif node.regular:
                if node is not EPSILON and node is not EMPTY:
                    starts += node.data if type(node) is Text else node, below, events
                if node.nullable:
                    pending.append((None, below, events))
            elif type(node) is Seq:
                for part in node.parts[:0:-1]:
                    below = self._frame(part, below)
                pending.append((node.parts[0], below, events))
            elif type(node) is Rule:
                pending.append((node.body, below, events))
            elif type(node) is Repeat:
                rest = node.after_one()
                pending.append((node.parts[0], below if rest is EPSILON else self._frame(rest, below), events))
                if not node.low:
                    pending.append((None, below, events))
            elif type(node) is Scope:
                pending.append((node.parts[0], self._frame(_END_SCOPE, below), (*events, node)))
            elif type(node) is Member:
                pending.append((node.parts[0], self._frame(_END_MEMBER, below), (*events, _START_MEMBER)))
            elif node.parts:
                pending += [(part, below, events) for part in node.parts]
            else:
                pending.append((None, below, (*events, node)))
        self.tally.bytes += 50 + 16 * len(starts)
        return tuple(starts)

    def _remembered(self, memory: Memory | None, events: tuple[Node, ...]) -> Memory | None:
        for event in events:
            if memory is REPEATED:
                break
            if type(event) is Scope:
                memory = Memory(event, NOTHING_SEEN, None, memory, *(memory[4:] if memory else (False, False)))
                continue
            assert memory is not None
            scope, seen, text, outer, _, has_seen = memory
            if event is _END_SCOPE:
                memory = outer
            elif event is _START_MEMBER:
                memory = Memory(scope, seen, b"", outer, True, has_seen)
            else:
                assert text is not None
                if (key := (seen, text, scope.keyed)) not in self._seen:
                    self._seen[key] = seen.plus(text, scope.keyed)
                    self.tally.bytes += 900 + 4 * len(text) + 8 * seen.count
                grown = self._seen[key]
                writing = outer is not None and outer.writing
                memory = Memory(scope, grown, None, outer, writing, True) if grown else REPEATED
        return memory

    def _clamped(self, node: Node) -> Node:
        """Under an intersection a far count can decide whether a near token is allowed, so it is left alone."""
        found: Node | None = node.memo.get(self.horizon)
        if found is None:
            found, far = node, self.horizon + 1
            if type(node) is Repeat and (node.high or node.low) > far:
                found = repeat(node.parts[0], min(node.low, far), None)
            elif type(node) in (Seq, Alt) and len(node.parts) < 8:
                deeper = (Repeat,) if type(node) is Seq else (Repeat, Seq)
                parts = [self._clamped(part) if type(part) in deeper else part for part in node.parts]
                found = node if parts == list(node.parts) else node.rebuilt(parts)
            node.memo[self.horizon] = found
        return found

    def _merged(self, threads: list[Thread]) -> list[Thread]:
        """Share the tops of stacks, or nested ambiguous unions would double the threads at every level."""
        stacks: dict[tuple[Head, Memory | None], set[Frame]] = {}
        for head, frame, memory in threads:
            stacks.setdefault((head, memory), set()).add(frame)
        return [(head, self._either(frames), memory) for (head, memory), frames in stacks.items()]

    def _either(self, frames: set[Frame]) -> Frame:
        if len(frames) == 1:
            return next(iter(frames))
        key = frozenset(frames)
        if key not in self._frames:
            tops: dict[Node | None, set[Frame]] = {}
            for frame in (
                f for outer in frames for f in (outer.below if outer.node is None and outer.below else [outer])
            ):
                tops.setdefault(frame.node, set()).update(frame.below)
            options = [BOTTOM if node is None else self._frame(node, self._either(rest)) for node, rest in tops.items()]
            self._frames[key] = options[0] if len(options) == 1 else Frame(None, tuple(options))
            self.tally.bytes += 300 + 80 * len(frames)
        return self._frames[key]


def is_complete(threads: Threads) -> bool:
    return any(head is None and memory is not REPEATED for head, _, memory in threads)
