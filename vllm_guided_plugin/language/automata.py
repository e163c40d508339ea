"""Questions about regular expressions that take a search, and finite automata to and from them.

The states of every automaton here are derivatives. Shortest texts are found by A*, automata are minimised by Moore's
partition refinement, and they go back to expressions by state elimination.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from math import inf
from typing import TypeVar

from ..limits import MOST_SEARCHED_STATES
from . import charset
from .arena import current_arena
from .charset import CharSet
from .derivatives import edges, holds, moves
from .excerpts import Excerpt
from .nodes import ANYTHING, EMPTY, EPSILON, Alt, And, Chars, Node, Repeat, Seq, Text, alt, and_, chars, repeat, seq

State = TypeVar("State", bound=Hashable)
Label = TypeVar("Label")
_COMPLEMENT_STATES = 600


class TooComplexError(Exception):
    """An automaton has more states than we are willing to visit."""


def intersect(wanted: Iterable[Node], unwanted: Iterable[Node] = ()) -> Node:
    """Like `and_`, but `EMPTY` whenever no text is left."""
    node = and_(wanted, unwanted)
    return EMPTY if is_empty(node) else node


def avoiding(node: Node, unwanted: Node) -> Node:
    """The node's texts that are not unwanted. A list of literals stays one, which is far cheaper to work with."""
    literals = node.parts if type(node) is Alt else (node,)
    if all(type(literal) is Text for literal in literals):
        return alt(*(each for each in literals if type(each) is Text and not holds(unwanted, each.data)))
    has_the_characters = intersect([repeat(chars(alphabet(node))), unwanted]) is not EMPTY
    return intersect([node, complement(unwanted)]) if has_the_characters else node


def is_empty(node: Node) -> bool:
    return node is EMPTY or (node.boolean and shortest(node) is None)


def shortest(root: Node) -> bytes | None:
    """A shortest text of the expression."""
    # Not by recursion, since a terminal can be deep.
    pending = [root]
    while shortest not in root.memo:
        node = pending[-1]
        found: bytes | None
        if node.nullable:
            found = b""
        elif type(node) is Text:
            found = node.data
        elif type(node) is And or type(node) is Chars:
            found = None if _is_plainly_empty(node) else _search(node)
        elif type(node) is Excerpt:
            found = node.shortest()
        elif missing := [part for part in node.parts if shortest not in part.memo]:
            pending += missing
            continue
        else:
            found = shortest_from(node, [part.memo[shortest] for part in node.parts])
        pending.pop().memo[shortest] = found
    return root.memo[shortest]


def _is_plainly_empty(node: Node) -> bool:
    """To find an intersection empty takes a visit to each of its states. Wider ones have far fewer, and often do."""
    if type(node) is not And:
        return False
    if (wider := uncounted(node)) is not node:
        return is_empty(wider)
    pairs = product(node.parts[: node.split], node.parts[node.split :]) if len(node.parts) > 2 else ()
    return any(is_empty(and_([wanted], [unwanted])) for wanted, unwanted in pairs)


def uncounted(node: Node) -> Node:
    """An expression with all of the node's texts, and no count above one."""
    if uncounted not in node.memo:
        if type(node) is Repeat:
            wider = repeat(uncounted(node.parts[0]), min(node.low, 1), 1 if node.high == 1 else None)
        elif type(node) is And:
            wider = node.rebuilt([*map(uncounted, node.parts[: node.split]), *node.parts[node.split :]])
        else:
            wider = node.rebuilt(list(map(uncounted, node.parts)))
        node.memo[uncounted] = wider
        wider.memo.setdefault(uncounted, wider)
    return node.memo[uncounted]


def shortest_from(node: Node, parts: list[bytes | None]) -> bytes | None:
    """The shortest text of a sequence, alternation or repeat, given those of its parts."""
    known = [part for part in parts if part is not None]
    if type(node) is Alt:
        return min(known, key=len, default=None)
    count = node.low if type(node) is Repeat else 1
    return b"".join(known) * count if len(known) == len(parts) or not count else None


def _search(start: Node) -> bytes | None:
    queue, seen = [(0, 0, b"", start)], {start}
    deadline = current_arena().deadline
    while queue:
        deadline.check()
        _, _, path, node = heapq.heappop(queue)
        if node.nullable:
            return path
        for data, rest in moves(node):
            if rest not in seen and rest.memo.get(shortest, b"") is not None:
                seen.add(rest)
                heapq.heappush(queue, (len(path) + len(data) + rest.least, -len(seen), path + data, rest))
        if len(seen) > MOST_SEARCHED_STATES:
            raise TooComplexError
    for node in seen:
        node.memo[shortest] = None
    return None


def longest(node: Node, *, in_bytes: bool = False) -> float:
    """An upper bound on the length, in characters or bytes."""
    key = longest, in_bytes
    if key not in node.memo:
        lengths = [longest(part, in_bytes=in_bytes) for part in node.parts]
        if type(node) is Text:
            node.memo[key] = len(node.data if in_bytes else node.data.decode())
        elif type(node) is Chars:
            node.memo[key] = len(chr(node.members[-1][1]).encode()) if in_bytes else 1
        elif type(node) is Repeat:
            node.memo[key] = inf if node.high is None else lengths[0] * node.high
        elif type(node) is And:
            node.memo[key] = min(lengths[: node.split])
        else:
            node.memo[key] = sum(lengths) if type(node) is Seq else max(lengths, default=0)
    return node.memo[key]


def is_endless_string(node: object) -> bool:
    """Whether it is a JSON string, or the rest of one, that can go on for ever from wherever it is before its end."""
    if type(node) is And:
        return node.split == 1 and is_endless_string(node.parts[0]) and all(part.finite for part in node.parts[1:])
    if type(node) is not Seq:
        return False
    loop, end = node.parts[-2], node.parts[-1]
    return type(loop) is Repeat and loop.high is None and type(end) is Text and end.data == b'"'


def count(node: Node, cap: int) -> int:
    """How many texts there are, or `cap` if there are more. A huge automaton may be undercounted."""
    if type(node) is And and node.parts[0] is ANYTHING and all(longest(part) < inf for part in node.parts[1:]):
        return cap
    total, level = 0, {node: 1}
    for _ in range(max(cap, 256)):
        total += sum(ways for state, ways in level.items() if state.nullable)
        following: dict[Node, int] = {}
        for state, ways in level.items():
            for members, rest in edges(state):
                following[rest] = following.get(rest, 0) + ways * charset.size(members)
        level = {state: ways for state, ways in following.items() if not is_empty(state)}
        if total + sum(level.values()) >= cap or not level:
            break
    return min(cap, total + sum(level.values()))


def texts(node: Node, cap: int) -> list[str] | None:
    """Every text, if there are at most `cap`."""
    return None if count(node, cap + 1) > cap else first_texts(node, cap)


def first_texts(node: Node, most: int, most_characters: float = inf) -> list[str]:
    """The `most` shortest texts, readable ones first. The search is a beam: past that number, it may skip some.

    It also stops once the texts have `most_characters` between them.
    """
    found: list[str] = []
    level = [("", node)]
    while level and len(found) < most and sum(map(len, found)) < most_characters:
        found += [prefix for prefix, state in level if state.nullable]
        following = [
            (prefix + chr(point), rest)
            for prefix, state in level
            for members, rest in edges(state)
            if not is_empty(rest)
            for point in islice(charset.points(members), max(most, 128))
        ]
        level = sorted(following, key=lambda step: (not step[0].isascii(), not step[0].isprintable()))[:most]
    return found[:most]


def reachable(
    start: State, steps: Callable[[State], Iterable[tuple[Label, State]]], limit: int
) -> Iterator[tuple[State, list[tuple[Label, State]]]]:
    """Each state with its steps, breadth first. Raises `TooComplexError` past `limit` states."""
    states, seen = [start], {start}
    for state in states:
        row = list(steps(state))
        for _, following in row:
            if following not in seen:
                seen.add(following)
                states.append(following)
        if len(states) > limit:
            raise TooComplexError
        yield state, row


@dataclass
class Automaton:
    """Deterministic, with state 0 first and no state that cannot reach a final one."""

    edges: dict[int, dict[int, CharSet]]
    finals: set[int]

    @classmethod
    def of(cls, node: Node, limit: int) -> "Automaton":
        return cls.explore(node, edges, lambda state: state.nullable, limit)

    @classmethod
    def explore(
        cls,
        start: State,
        steps: Callable[[State], Iterable[tuple[CharSet, State]]],
        is_final: Callable[[State], bool],
        limit: int,
    ) -> "Automaton":
        numbers = {start: 0}
        table: dict[int, dict[int, CharSet]] = {}
        sources: dict[int, list[int]] = {}
        for state, moved in reachable(start, steps, limit):
            row = table[numbers[state]] = {}
            for members, following in moved:
                target = numbers.setdefault(following, len(numbers))
                row[target] = charset.union(row[target], members) if target in row else members
                sources.setdefault(target, []).append(numbers[state])
        finals = {number for state, number in numbers.items() if is_final(state)}
        live, pending = set(finals), list(finals)
        while pending:
            fresh = set(sources.get(pending.pop(), ())) - live
            live |= fresh
            pending += fresh
        return cls({s: {t: m for t, m in row.items() if t in live} for s, row in table.items() if s in live}, finals)

    def minimal(self) -> "Automaton":
        block = {state: int(state in self.finals) for state in self.edges}
        while True:
            rows: dict[int, dict[int, CharSet]] = {}
            names: dict[object, int] = {}
            refined = {}
            for state, row in self.edges.items():
                merged: dict[int, CharSet] = {}
                for target, members in row.items():
                    known = merged.get(block[target])
                    merged[block[target]] = charset.union(known, members) if known else members
                refined[state] = names.setdefault((block[state], frozenset(merged.items())), len(names))
                rows[refined[state]] = merged
            if refined == block:
                return Automaton(rows, {block[state] for state in self.finals})
            block = refined

    def expression(self) -> Node:
        smallest = self.minimal()
        labelled = {s: {t: chars(members) for t, members in row.items()} for s, row in smallest.edges.items()}
        return paths(labelled, smallest.finals) if labelled else EMPTY


def paths(labelled: dict[int, dict[int, Node]], finals: Iterable[int]) -> Node:
    """The texts along the paths from state 0 to a final state, by eliminating the least connected state first."""
    start, end = -1, -2
    out = {start: {0: EPSILON}, end: {}} | {state: dict(row) for state, row in labelled.items()}
    for state in finals:
        out[state][end] = EPSILON
    into: dict[int, set[int]] = {state: set() for state in out}
    for source, row in out.items():
        for target in row:
            into[target].add(source)
    left, work = set(labelled), 0
    while left:
        state = min(left, key=lambda s: (len(into[s] - {s}) * (len(out[s]) - (s in out[s])), -s))
        left.remove(state)
        loop = repeat(out[state].pop(state, EMPTY))
        sources = sorted(into[state] - {state})
        work += len(sources) * len(out[state])
        if work > MOST_SEARCHED_STATES:
            raise TooComplexError
        for source in sources:
            entry = out[source].pop(state)
            for target, label in out[state].items():
                out[source][target] = alt(out[source].get(target, EMPTY), seq(entry, loop, label))
                into[target].add(source)
        for target in out[state]:
            into[target].discard(state)
    return out[start].get(end, EMPTY)


def complement(node: Node) -> Node:
    """All other texts, written without an exclusion unless that takes too many states.

    Beside a count, an engine can only tell that an exclusion has left no text by trying every length.
    """
    if complement not in node.memo:
        others = and_([ANYTHING], [node])
        try:
            node.memo[complement] = Automaton.of(others, _COMPLEMENT_STATES).expression() if others.boolean else others
        except TooComplexError:
            node.memo[complement] = others
    return node.memo[complement]


def first_chars(node: Node) -> CharSet:
    return charset.union(*(members for members, rest in edges(node) if not is_empty(rest)))


def alphabet(node: Node) -> CharSet:
    """Every character in the node's texts, and perhaps more."""
    if alphabet not in node.memo:
        if type(node) is And:
            found = min(map(alphabet, node.parts[: node.split]), key=charset.size)
        elif type(node) is Text:
            found = charset.of(node.data.decode(errors="ignore"))
        else:
            found = node.members if type(node) is Chars else charset.union(*set(map(alphabet, node.parts)))
        node.memo[alphabet] = found
    return node.memo[alphabet]


def ending_in(node: Node, members: CharSet, memo: dict[Node, Node] | None = None) -> Node:
    """The node's texts whose last character is one of these."""
    if node in (memo := {} if memo is None else memo):
        return memo[node]
    if type(node) is Text:
        found = node if node.data and charset.contains(members, ord(node.data.decode()[-1])) else EMPTY
    elif not node.parts:
        found = chars(charset.intersect(alphabet(node), members))
    elif not charset.subtract(alphabet(node), members):
        found = non_empty(node)
    elif type(node) is Repeat:
        found = seq(node.after(1), ending_in(node.parts[0], members, memo))
    elif type(node) is Seq:
        start, last = seq(*node.parts[:-1]), node.parts[-1]
        found = alt(
            seq(start, ending_in(last, members, memo)), ending_in(start, members, memo) if last.nullable else EMPTY
        )
    elif type(node) is And:
        found = intersect([node, seq(ANYTHING, chars(members))])
    else:
        found = alt(*[ending_in(part, members, memo) for part in node.parts])
    return memo.setdefault(node, found)


def non_empty(node: Node, memo: dict[Node, Node] | None = None) -> Node:
    """The same expression without the empty text. Its own memo would tie a permanent node to one arena."""
    if not node.nullable:
        return node
    if node in (memo := {} if memo is None else memo):
        return memo[node]
    if type(node) is Repeat:
        found = seq(non_empty(node.parts[0], memo), node.after(1))
    elif type(node) is Seq:
        found = alt(*[seq(non_empty(part, memo), *node.parts[i + 1 :]) for i, part in enumerate(node.parts)])
    elif type(node) is And:
        found = intersect([node], [EPSILON])
    else:
        found = alt(*[non_empty(part, memo) for part in node.parts])
    return memo.setdefault(node, found)
