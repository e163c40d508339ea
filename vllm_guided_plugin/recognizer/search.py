"""A* search ahead of a parse state, among the continuations that break no demand and repeat no member."""

import heapq
import re
from collections.abc import Callable
from typing import Final

from ..language import charset
from ..language.arena import current_arena
from ..language.automata import is_empty, shortest
from ..language.derivatives import byte_set, derive, edges, first_bytes, heads, moves
from ..language.nodes import Chars, Node, Text, walk
from ..limits import MOST_SEARCHED_PARSES
from . import numbers
from .atoms import open_atom, unescaped
from .clamping import clamped
from .names import Prefix
from .parses import Parse, ParseState
from .recognizer import Recognizer
from .scarcity import may_repeat
from .scopes import OpenScopes

_WHITESPACE: Final = charset.of(" \t\n\r")
_NOT_WHITESPACE: Final = ~byte_set(b" \t\n\r")
_DIGITS: Final = charset.of("0123456789")
_ZERO: Final = charset.of("0")
_EXPONENT: Final = charset.of("eE")
_RESPELLED: Final = re.compile(rb"(?<=[\[,:\s])-?\d+(?:\.\d+|(?:\.\d+)?[eE][+-]?\d+)(?=[,\]}\s])")


def search(
    recognizer: Recognizer, state: ParseState, is_goal: Callable[[Parse], bool], estimate: Callable[[Parse], int]
) -> bytes | None:
    """A short text that takes some parse to a goal. `estimate` guesses the length of what is left."""
    queue: list[tuple[int, int, bytes, Parse]] = []
    visited: set[Parse] = set()
    deadline, reached = current_arena().deadline, [(b"", state)]
    while True:
        for path, parses in reached:
            for parse in parses:
                if (key := _by_value(parse)) in visited or not _is_worth_following(parse):
                    continue
                if not _is_gap(parse) and is_goal(parse):
                    return path
                visited.add(key)
                heapq.heappush(queue, (len(path) + estimate(parse), -len(visited), path, parse))
        if not queue or len(visited) >= MOST_SEARCHED_PARSES:
            return None
        deadline.check()
        _, _, path, parse = heapq.heappop(queue)
        reached = [(path + data, recognizer.after(frozenset([parse]), data)) for data in _ways_on(parse)]


def can_finish(recognizer: Recognizer, state: ParseState) -> bool:
    """Whether the members being written can all be made new. The planner has seen to it that later ones can."""
    if not state or _has_safe_parse(state):
        return len(state) > 0
    # What made a member new before, from the same place in the grammar, will most often do so again.
    place = frozenset([parse.with_scopes(None) for parse in state])
    if (known := recognizer.ways_out.get(place)) and _has_safe_parse(recognizer.after(state, known)):
        return True
    if found := search(recognizer, state, _is_safe, _depth_first):
        recognizer.ways_out[place] = found
    return found is not None


def _is_safe(parse: Parse) -> bool:
    return not may_repeat(parse)


def _has_safe_parse(state: ParseState) -> bool:
    return any(not _is_gap(parse) and not may_repeat(parse) and _is_worth_following(parse) for parse in state)


def _depth_first(parse: Parse) -> int:
    return 0 if parse.scopes is None else -2 * len(parse.scopes.text)


def _is_worth_following(parse: Parse) -> bool:
    """False for a dead end, and for whitespace that may end here: other parses have gone on from it already."""
    rest = parse.lexer_state
    return not isinstance(rest, Node) or not ((rest.nullable and _is_gap(parse)) or is_empty(rest))


def _by_value(parse: Parse) -> Parse:
    """The same for parses that differ only in how they have spelled the finished numbers of a member."""
    if (scopes := parse.scopes) is None or not _RESPELLED.search(scopes.text):
        return parse
    return parse.with_scopes(
        OpenScopes(scopes.frame, _RESPELLED.sub(lambda found: repr(float(found[0])).encode(), scopes.text))
    )


def _is_gap(parse: Parse) -> bool:
    """Whether only whitespace is left of its terminal. That is only as good as the parses that go on from it."""
    rest = parse.lexer_state
    if not isinstance(rest, Node):
        return isinstance(rest, bytes) and rest.isspace()
    if first_bytes(rest) & _NOT_WHITESPACE:
        return False
    if _is_gap not in rest.memo:
        rest.memo[_is_gap] = all(
            (type(node) is not Text or not node.data.strip(b" \t\n\r"))
            and (type(node) is not Chars or not (node.pending or charset.subtract(node.members, _WHITESPACE)))
            for node in walk(rest)
        )
    return bool(rest.memo[_is_gap])


def _ways_on(parse: Parse) -> list[bytes]:
    """From each class of characters, one that no earlier member has here, or else all of them."""
    rest, scopes = parse.lexer_state, parse.scopes
    if isinstance(rest, Prefix):
        return [name.spelling for name in rest.rests() if parse.objects.allowed >> name.entry & 1]
    if not isinstance(rest, Node):
        return [] if rest is None else [rest]
    # A whole terminal at once is the quickest way to something new, if it is one.
    ways = [whole] if (whole := shortest(rest)) else []
    if scopes is None or not (scopes.frame.is_writing or rest.nullable):
        return ways
    if () in heads(rest):
        return ways + [data for data, _ in moves(rest)]
    risks = scopes.at_risk()
    atom = open_atom(risks[0].text or b"") if risks else b""
    classes = _classes(rest, in_string=atom.startswith(b'"'))
    for members in _that_change_a_number(classes, rest, atom) if numbers.is_number(atom) else classes:
        ways.append(example := chr(charset.example(members)).encode())
        for point in charset.points(members):
            if not any(risk.seen.has_prefix(unescaped(atom + ways[-1])) for risk in risks):
                break
            if (data := chr(point).encode()) != example:
                ways.append(data)
    return ways


def _that_change_a_number(classes: list[charset.CharSet], rest: Node, start: bytes) -> list[charset.CharSet]:
    """The classes without those that only lead to more spellings of the same values, of which there can be millions."""
    digits = [members for members in classes if charset.intersect(members, _DIGITS)]
    others = [members[:1] if members == _EXPONENT else members for members in classes if members not in digits]
    is_padding = digits == [_ZERO] and b"." in start and clamped(derive(rest, ord("0")), 1) is clamped(rest, 1)
    return others if is_padding or numbers.is_settled(start) else others + digits


def _classes(rest: Node, *, in_string: bool) -> list[charset.CharSet]:
    """The classes of characters that can come next. Outside a string, whitespace only if nothing else can."""
    if (_classes, in_string) not in rest.memo:
        classes = [members for members, _ in edges(rest)]
        solid = [members for members in classes if in_string or charset.subtract(members, _WHITESPACE)]
        rest.memo[_classes, in_string] = solid or classes[:1]
    return rest.memo[_classes, in_string]
