"""Which terminals can stand side by side, and whether a lexer that never backtracks would split them rightly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..limits import MOST_TERMINAL_PAIR_STATES
from . import charset
from .automata import Automaton, TooComplexError, first_chars, is_empty, reachable, uncounted
from .charset import CharSet
from .derivatives import after, edges, heads
from .nodes import EMPTY, EPSILON, Node, Repeat, Rule, Seq, Text, alt, chars, repeat, seq, text
from .rules import leading, satisfying

# Stands for the start and the end of the text among a terminal's neighbours.
EDGE = EPSILON
_JSON_STARTS = charset.of('{["-0123456789tfn')


def neighbours(root: Node, *, keeps_opaque: bool = False) -> dict[Node, set[Node]]:
    """For each terminal, and for `EDGE`, the terminals that can come next."""
    nullable = satisfying(root, lambda terminal: terminal.nullable)

    def is_leaf(node: Node) -> bool:
        return node.regular or (keeps_opaque and type(node) is Rule and node.is_opaque)

    order, seen, pending = [], {root}, [root]
    while pending:
        order.append(node := pending.pop())
        fresh = [] if is_leaf(node) else [child for child in dict.fromkeys(node.children()) if child not in seen]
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
        for child in reversed(node.children()):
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
    if is_greedy_safe not in root.memo:
        # Without its counts a terminal has more texts and far fewer states, which settles nearly every case.
        root.memo[is_greedy_safe] = (
            root.regular or _is_greedy_safe(root, uncounted) or _is_greedy_safe(root, lambda n: n)
        )
    return bool(root.memo[is_greedy_safe])


def _is_greedy_safe(root: Node, widened: Callable[[Node], Node]) -> bool:
    follow = neighbours(root, keeps_opaque=True)
    shape = {node: _json_edges(node) if type(node) is Rule else widened(node) for node in follow}
    starts = {node: first_chars(shape[node]) for node in follow}
    groups = {node: frozenset(group - {EDGE}) for node, group in follow.items()}
    group_starts = {
        group: _by_first_byte(charset.union(*{starts[node] for node in group})) for group in set(groups.values())
    }
    try:
        for group in group_starts:
            values = [node for node in group if type(node) is Rule]
            terminals = group.difference(values)
            # JSON values all split the same way, so they only clash with other text.
            value_starts, text_starts = (
                charset.union(*{starts[node] for node in each}) for each in (values, terminals)
            )
            has_rival_markup = len(values) > 1 and charset.subtract(value_starts, _JSON_STARTS)
            if has_rival_markup or charset.intersect(_by_first_byte(value_starts), text_starts):
                return False
            rivals = alt(*(shape[node] for node in terminals))
            for node in group:
                next_chars = group_starts[groups[node]]
                own = shape[node]
                if next_chars and charset.intersect(overruns(own, own if type(node) is Rule else rivals), next_chars):
                    return False
    except TooComplexError:
        return False
    return True


def _by_first_byte(members: CharSet) -> CharSet:
    """With all characters that start with the same byte as a member. A lexer commits itself on that byte."""

    def block(point: int) -> tuple[int, int]:
        shift, least = (
            (0, 0)
            if point < 0x80
            else (6, 0x80)
            if point < 0x800
            else (12, 0x800)
            if point < 0x10000
            else (18, 0x10000)
        )
        return max(least, point >> shift << shift), point | (1 << shift) - 1

    return charset.union(*(((block(low)[0], block(high)[1]),) for low, high in members))


def overruns(terminal: Node, rival: Node) -> CharSet:
    """The characters with which `rival` can go on from a whole, non-empty `terminal`."""
    if type(terminal) is Text:
        if type(rival) is Text and not rival.data.startswith(terminal.data):
            return ()
        rest = after(rival, terminal.data)
        return () if rest is EMPTY else first_chars(rest)

    if (overruns, rival) in terminal.memo:
        return terminal.memo[overruns, rival]

    def steps(pair: tuple[Node, Node]) -> Iterator[tuple[CharSet, tuple[Node, Node]]]:
        for members in charset.partition(heads(pair[0]) | heads(pair[1])):
            data = chr(members[0][0]).encode()
            if EMPTY not in (following := (after(pair[0], data), after(pair[1], data))):
                yield members, following

    pairs = {pair for _, row in reachable((terminal, rival), steps, MOST_TERMINAL_PAIR_STATES) for _, pair in row}
    terminal.memo[overruns, rival] = charset.union(*{first_chars(theirs) for ours, theirs in pairs if ours.nullable})
    return terminal.memo[overruns, rival]


def _json_edges(value: Rule) -> Node:
    """A stand-in that starts like the value, and can be extended if the value can be a number."""
    found, pending = [], [value.body]
    for node in pending:
        if node.regular:
            found += [members for members, rest in edges(node) if not is_empty(rest)]
        else:
            pending += node.parts[:1] if type(node) is Seq else node.children()
    starts = charset.union(*found)
    numeric = charset.intersect(starts, charset.of("-0123456789"))
    number = seq(chars(numeric), repeat(chars(charset.of("0123456789.eE+-"))))
    return alt(number, seq(chars(charset.subtract(starts, numeric)), text("\0")))


@dataclass(frozen=True)
class Surroundings:
    """The characters that can stand right before a terminal, if any does, and all the texts that can follow it."""

    before: CharSet = ()
    following: Node = EPSILON


def last_chars(terminal: Node) -> CharSet:
    automaton = Automaton.of(terminal, MOST_TERMINAL_PAIR_STATES)
    return charset.union(*(m for row in automaton.edges.values() for t, m in row.items() if t in automaton.finals))
