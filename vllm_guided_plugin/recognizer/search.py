"""Searches ahead of a cursor, among the continuations that repeat no member."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count

from ..language import charset
from ..language.automata import is_empty, shortest
from ..language.derivatives import edges, heads, moves
from ..language.nodes import Both, Chars, Node, Text, walk
from .memory import REPEATED, open_atom
from .strings import is_finite, is_in_free_string
from .threads import Cursor, Thread, Threads

_WHITESPACE = charset.of(" \t\n\r")
_MOST_STEPS = 20_000


def search(
    cursor: Cursor, threads: Iterable[Thread], is_goal: Callable[[Thread], bool], estimate: Callable[[Thread], int]
) -> bytes | None:
    """A short text that takes some thread to a goal."""
    queue: list[tuple[int, int, bytes, Thread]] = []
    seen: set[Thread] = set()
    order = count(0, -1)

    def reached(fresh: Iterable[Thread], path: bytes) -> bool:
        for thread in fresh:
            head, _, memory = thread
            if memory is REPEATED or thread in seen:
                continue
            seen.add(thread)
            # The whitespace after a comma leads to a member, and is only as good as the threads that start one.
            is_gap = isinstance(head, Node) and _is_gap(head)
            if isinstance(head, Node) and ((is_gap and head.nullable) or is_empty(head)):
                continue
            if not is_gap and not (isinstance(head, bytes) and head.isspace()) and is_goal(thread):
                return True
            heapq.heappush(queue, (len(path) + estimate(thread), next(order), path, thread))
        return False

    if reached(threads, b""):
        return b""
    while queue and len(seen) < _MOST_STEPS:
        _, _, path, thread = heapq.heappop(queue)
        for data in _ways_on(thread):
            if reached(cursor.after([thread], data), path + data):
                return path + data
    return None


def can_finish(cursor: Cursor, threads: Threads) -> bool:
    """Whether the members being written can all be made new. The planner has seen to it that later ones can."""

    def is_safe(thread: Thread) -> bool:
        return thread[2] is None or not thread[2].at_risk()

    def head_length(thread: Thread) -> int:
        head = thread[0]
        return head.least if isinstance(head, Node) else len(head or b"")

    return any(map(can_take_any_text, threads)) or search(cursor, threads, is_safe, head_length) is not None


def can_take_any_text(thread: Thread) -> bool:
    """Inside a free string, or one that only has to differ from some names, a new value is always in reach."""
    head, _, memory = thread
    if type(head) is Both and head.split == 1 and all(is_finite(part) for part in head.parts[1:]):
        head = head.parts[0]
    return memory is not REPEATED and is_in_free_string(head)


def _is_gap(head: Node) -> bool:
    if _is_gap not in head.memo:
        head.memo[_is_gap] = all(
            (type(node) is not Text or not node.data.strip(b" \t\n\r"))
            and (type(node) is not Chars or not (node.pending or charset.subtract(node.members, _WHITESPACE)))
            for node in walk(head)
        )
    return head.memo[_is_gap]


def _ways_on(thread: Thread) -> Iterator[bytes]:
    """From each class of characters, one that no earlier member has here, or else all of them."""
    head, _, memory = thread
    if not isinstance(head, Node):
        yield from [head] if head else []
        return
    risks = memory.at_risk() if memory else []
    if not risks and not (memory and memory.writing):
        yield from filter(None, [shortest(head)])
        if not head.nullable or not memory:
            return
    if () in heads(head):
        yield from (data for data, _ in moves(head))
        return
    atom = open_atom(next((m.text for m in memory.scopes() if m.text is not None), b"")) if memory else b""
    classes = [members for members, _ in edges(head)]
    if not atom.startswith(b'"'):
        classes = [members for members in classes if charset.subtract(members, _WHITESPACE)] or classes[:1]
    for members in classes:
        for point in chain([charset.example(members)], *(range(low, high + 1) for low, high in members)):
            yield (data := chr(point).encode())
            if not any(risk.seen.has_prefix(atom + data) for risk in risks):
                break
