"""A* search ahead of a parse state, among the continuations that break no demand and repeat no member."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count

from ..language import charset
from ..language.arena import current_arena
from ..language.automata import is_empty, is_endless_string, shortest
from ..language.derivatives import derive, edges, heads, moves
from ..language.nodes import Chars, Node, Text, walk
from . import numbers
from .horizon import near
from .memory import open_atom, unescaped
from .names import Prefix
from .parses import Parse, ParseState
from .recognizer import Recognizer

_WHITESPACE = charset.of(" \t\n\r")
_DIGITS, _ZERO, _EXPONENT = charset.of("0123456789"), charset.of("0"), charset.of("eE")
_MOST_STEPS = 20_000
_RESPELLED = re.compile(rb"(?<=[\[,:\s])-?\d+(?:\.\d+|(?:\.\d+)?[eE][+-]?\d+)(?=[,\]}\s])")


def search(
    recognizer: Recognizer,
    parses: Iterable[Parse],
    is_goal: Callable[[Parse], bool],
    estimate: Callable[[Parse], int] | None,
) -> bytes | None:
    """A short text that takes some parse to a goal. Without an `estimate` of its length, none is tried."""
    queue: list[tuple[int, int, bytes, Parse]] = []
    seen: set[Parse] = set()
    order, deadline = count(0, -1), current_arena().deadline

    def reached(fresh: Iterable[Parse], path: bytes) -> bool:
        for parse in fresh:
            head = parse.head
            if (key := _by_value(parse)) in seen:
                continue
            seen.add(key)
            # The whitespace after a comma leads to a member, and is only as good as the parses that start one.
            is_gap = isinstance(head, Node) and _is_gap(head)
            if isinstance(head, Node) and ((is_gap and head.nullable) or is_empty(head)):
                continue
            if not is_gap and not (isinstance(head, bytes) and head.isspace()) and is_goal(parse):
                return True
            if estimate is not None:
                heapq.heappush(queue, (len(path) + estimate(parse), next(order), path, parse))
        return False

    if reached(parses, b""):
        return b""
    while queue and len(seen) < _MOST_STEPS:
        deadline.check()
        _, _, path, parse = heapq.heappop(queue)
        for data in _ways_on(parse):
            if reached(recognizer.after([parse], data), path + data):
                return path + data
    return None


def can_finish(recognizer: Recognizer, state: ParseState) -> bool:
    """Whether the members being written can all be made new. The planner has seen to it that later ones can."""

    def is_safe(parse: Parse) -> bool:
        return parse.memory is None or not parse.memory.at_risk()

    def depth_first(parse: Parse) -> int:
        return -2 * len(parse.memory.text or b"") if parse.memory else 0

    if any([is_endless_string(parse.head) for parse in state]):
        return True
    # What made a member new before, from the same place in the grammar, will most often do so again.
    place, ways_out = frozenset([parse[:3] for parse in state]), recognizer.memories.ways_out
    if (known := ways_out.get(place)) and search(recognizer, recognizer.after(state, known), is_safe, None) == b"":
        return True
    if found := search(recognizer, state, is_safe, depth_first):
        ways_out[place] = found
        current_arena().other_bytes += 500 * (known is None)
    return found is not None


def _by_value(parse: Parse) -> Parse:
    """The same for parses that differ only in how they have spelled the finished numbers of a member."""
    if (memory := parse.memory) is None or not memory.text or not _RESPELLED.search(memory.text):
        return parse
    text = _RESPELLED.sub(lambda found: b"%r" % float(found[0]), memory.text)
    return parse._replace(memory=memory._replace(text=text))


def _is_gap(head: Node) -> bool:
    if _is_gap not in head.memo:
        head.memo[_is_gap] = all(
            (type(node) is not Text or not node.data.strip(b" \t\n\r"))
            and (type(node) is not Chars or not (node.pending or charset.subtract(node.members, _WHITESPACE)))
            for node in walk(head)
        )
    return head.memo[_is_gap]


def _ways_on(parse: Parse) -> Iterator[bytes]:
    """From each class of characters, one that no earlier member has here, or else all of them."""
    head, _, ledger, memory = parse
    if type(head) is Prefix:
        yield from (rest for rest, entry in head.rests() if ledger.admits(1 << entry))
        return
    if not isinstance(head, Node):
        yield from [head] if isinstance(head, bytes) else []
        return
    risks = memory.at_risk() if memory else []
    # A whole terminal at once is the quickest way to something new, if it is one.
    yield from filter(None, [shortest(head)])
    if not (memory and (memory.is_writing or head.nullable)):
        return
    if () in heads(head):
        yield from (data for data, _ in moves(head))
        return
    atom = open_atom(next((m.text for m in memory.scopes(1) if m.text is not None), b"")) if memory else b""
    classes = _classes(head, atom.startswith(b'"'))
    for members in _that_change_a_number(classes, head, atom) if numbers.is_number(atom) else classes:
        example = charset.example(members)
        for point in chain([example], (point for point in charset.points(members) if point != example)):
            yield (data := chr(point).encode())
            if not any([risk.seen.has_prefix(unescaped(atom + data)) for risk in risks]):
                break


def _that_change_a_number(classes: list[charset.CharSet], head: Node, start: bytes) -> list[charset.CharSet]:
    """Without those that only lead to more spellings of the same values, of which there can be millions."""
    digits = [members for members in classes if charset.intersect(members, _DIGITS)]
    others = [members[:1] if members == _EXPONENT else members for members in classes if members not in digits]
    is_padding = digits == [_ZERO] and b"." in start and near(derive(head, ord("0")), 1) is near(head, 1)
    return others if is_padding or numbers.is_settled(start) else others + digits


def _classes(head: Node, in_string: bool) -> list[charset.CharSet]:
    """The classes of characters that can come next. Outside a string, whitespace only if nothing else can."""
    if (_classes, in_string) not in head.memo:
        classes = [members for members, _ in edges(head)]
        solid = [members for members in classes if in_string or charset.subtract(members, _WHITESPACE)]
        head.memo[_classes, in_string] = solid or classes[:1]
    return head.memo[_classes, in_string]
