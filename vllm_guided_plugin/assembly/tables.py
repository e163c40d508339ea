"""How tokens go through any terminal: its automaton is built as far as needed, and numpy walks the trie with it."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from ..bitmasks import from_flags
from ..language.arena import current_arena
from ..language.automata import is_empty
from ..language.derivatives import derive
from ..language.nodes import Alt, Both, Chars, Node, Repeat, Text
from .terminals import first_bytes
from .trie import TokenTrie

_DEAD, _UNKNOWN = 0, -1


class Walk(NamedTuple):
    # The mask of the tokens that stop in the terminal, and the points of the trie at which it can end.
    inside: bytes
    ends: list[int]


def walk_table(terminal: Node, trie: TokenTrie, starts: Iterable[int]) -> Walk:
    nodes, numbers = [terminal, terminal], {terminal: 1}
    table = np.full(2 * 256, _UNKNOWN, np.int32)
    points = np.fromiter(starts, np.int32)
    states, reached, ends = np.ones(len(points), np.int32), [], list[int]()
    while len(points):
        points, parents = trie.children(points)
        cells = states[parents] * 256 + trie.labels[points]
        for cell in np.unique(cells[table[cells] == _UNKNOWN]).tolist():
            node, byte = nodes[cell >> 8], cell & 255
            if byte not in first_bytes(node) or is_empty(rest := derive(node, byte)):
                table[cell] = _DEAD
                continue
            if rest not in numbers:
                current_arena().deadline.check()
                numbers[rest] = len(nodes)
                nodes.append(rest)
            table[cell] = numbers[rest]
        while len(table) < 256 * len(nodes):
            table = np.append(table, np.full_like(table, _UNKNOWN))
        states = table[cells]
        points, states = points[states != _DEAD], states[states != _DEAD]
        reached.append(points)
        ends += points[np.array([node.nullable for node in nodes])[states]].tolist()
    return Walk(bytes(from_flags(trie.flags(np.concatenate(reached)))), ends)


def digest(node: Node) -> bytes:
    """The same for equal terminals, in whichever plans they are."""
    if digest not in node.memo:
        parts = [digest(part) for part in node.parts]
        own: object = node.data if type(node) is Text else (node.members, node.pending) if type(node) is Chars else ()
        own = (node.low, node.high) if type(node) is Repeat else node.split if type(node) is Both else own
        written = repr((type(node).__name__, own, sorted(parts) if type(node) is Alt else parts))
        node.memo[digest] = blake2b(written.encode(), digest_size=16).digest()
    found: bytes = node.memo[digest]
    return found
