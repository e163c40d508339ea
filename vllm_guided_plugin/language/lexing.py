"""Which terminals can stand side by side, and whether a lexer that never backtracks would split them rightly."""

from collections.abc import Iterator
from dataclasses import dataclass

from . import charset
from .automata import Automaton, TooComplexError, first_chars, is_empty, reachable
from .charset import CharSet
from .derivatives import after, edges, heads
from .nodes import EMPTY, EPSILON, Node, Repeat, Rule, Seq, Text, alt, chars, children, repeat, seq, text
from .rules import leading, satisfying

# Stands for the start and the end of the text among a terminal's neighbours.
EDGE = EPSILON
_PAIR_STATES = 5_000
# The longest run of whitespace between two tokens, so that a model which loops on it comes to an end.
MOST_WHITESPACE = 64


def neighbours(root: Node, opaque_json: bool = False) -> dict[Node, set[Node]]:
    """For each terminal, and for `EDGE`, the terminals that can come next."""
    nullable = satisfying(root, lambda terminal: terminal.nullable)

    def is_leaf(node: Node) -> bool:
        return node.regular or (opaque_json and type(node) is Rule and node.is_json)

    order, seen, pending = [], {root}, [root]
    while pending:
        order.append(node := pending.pop())
        fresh = [] if is_leaf(node) else [child for child in dict.fromkeys(children(node)) if child not in seen]
        seen.update(fresh)
        pending += fresh
    inner = [node for node in order if not is_leaf(node)]

    first = {node: {node} - {EPSILON} if is_leaf(node) else set() for node in order}
    _propagate(first, [(child, node) for node in reversed(inner) for child in leading(node, nullable)])
    follow: dict[Node, set[Node]] = {node: set() for node in order}
    follow[root].add(EDGE)
    inherited = []
    for node in inner:
        if type(node) is Repeat and node.high != 1:
            follow[node.parts[0]] |= first[node]
        upcoming: set[Node] = set()
        reaches_end = True
        for child in reversed(children(node)):
            follow[child] |= upcoming
            if reaches_end:
                inherited.append((node, child))
            if type(node) is Seq:
                upcoming = first[child] | (upcoming if child in nullable else set())
                reaches_end = reaches_end and child in nullable
    _propagate(follow, inherited)
    return {node: follow[node] for node in order if is_leaf(node)} | {EDGE: first[root]}


def _propagate(sets: dict[Node, set[Node]], flows: list[tuple[Node, Node]]) -> None:
    changed = True
    while changed:
        changed = False
        for source, target in flows:
            if not sets[source] <= sets[target]:
                sets[target] |= sets[source]
                changed = True


def is_greedy_safe(root: Node) -> bool:
    """Whether always extending the current terminal, while any expected one can be, keeps the language.

    It does not if a terminal can end just where a rival goes on with a character that may start the next one.
    """
    if root.regular:
        return True
    follow = neighbours(root, opaque_json=True)
    shape = {node: _json_outline(node) if type(node) is Rule else node for node in follow}
    starts = {node: first_chars(shape[node]) for node in follow}
    groups = {frozenset(group - {EDGE}) for group in follow.values()}
    rivals: dict[Node, set[Node]] = {node: set() for node in follow}
    for group in groups:
        for node in group:
            rivals[node] |= group
    try:
        for node in follow.keys() - {EDGE}:
            next_chars = charset.union(*{starts[following] for following in follow[node]})
            for rival in rivals[node]:
                if type(node) is Rule or type(rival) is Rule:
                    # JSON values all split the same way, so they only clash with other text.
                    mixed = (type(node) is Rule) != (type(rival) is Rule)
                    if mixed and charset.intersect(starts[node], starts[rival]):
                        return False
                    if rival is not node:
                        continue
                if charset.intersect(overruns(shape[node], shape[rival]), next_chars):
                    return False
    except TooComplexError:
        return False
    return True


def overruns(terminal: Node, rival: Node) -> CharSet:
    """The characters with which `rival` can go on from a whole, non-empty `terminal`."""
    if type(terminal) is Text:
        if type(rival) is Text and not rival.data.startswith(terminal.data):
            return ()
        rest = after(rival, terminal.data)
        return () if rest is EMPTY else first_chars(rest)

    def steps(pair: tuple[Node, Node]) -> Iterator[tuple[CharSet, tuple[Node, Node]]]:
        for members in charset.partition(heads(pair[0]) | heads(pair[1])):
            data = chr(members[0][0]).encode()
            if EMPTY not in (following := (after(pair[0], data), after(pair[1], data))):
                yield members, following

    pairs = {pair for _, row in reachable((terminal, rival), steps, _PAIR_STATES) for _, pair in row}
    return charset.union(*{first_chars(theirs) for ours, theirs in pairs if ours.nullable})


def _json_outline(value: Rule) -> Node:
    """A stand-in that starts like the value, and can be extended if the value can be a number."""
    found, pending = [], [value.body]
    for node in pending:
        if node.regular:
            found += [members for members, rest in edges(node) if not is_empty(rest)]
        else:
            pending += node.parts[:1] if type(node) is Seq else children(node)
    starts = charset.union(*found)
    numeric = charset.intersect(starts, charset.of("-0123456789"))
    number = seq(chars(numeric), repeat(chars(charset.of("0123456789.eE+-"))))
    return alt(number, seq(chars(charset.subtract(starts, numeric)), text("\0")))


@dataclass(frozen=True)
class Surroundings:
    """What can stand right before and right after a terminal."""

    before: CharSet = ()
    after: CharSet = ()


def last_chars(terminal: Node) -> CharSet:
    automaton = Automaton.of(terminal, _PAIR_STATES)
    return charset.union(*(m for row in automaton.edges.values() for t, m in row.items() if t in automaton.finals))
