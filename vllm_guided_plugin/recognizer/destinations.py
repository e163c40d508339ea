"""Where every token of the vocabulary takes a cursor, worked out a column of bytes at a time."""

from functools import lru_cache

import numpy as np
import numpy.typing as npt

from ..language.automata import is_empty
from ..language.derivatives import derive, leading_parts
from ..language.nodes import Node, text
from ..vocabulary import Vocabulary
from .threads import Cursor, Threads

Ids = npt.NDArray[np.int64]
NOWHERE = 0
_UNKNOWN = -1


class Destinations:
    """A byte automaton over cursors without their guards, built as far as tokens lead."""

    def __init__(self, cursor: Cursor, vocabulary: Vocabulary) -> None:
        self.cursor, self.vocabulary = cursor, vocabulary
        self.states: list[Threads] = [frozenset()]
        self._numbers = {self.states[NOWHERE]: NOWHERE}
        self._table = np.zeros((1, 256), np.int32)
        self._classes: dict[frozenset[Node], list[list[int]]] = {}

    def of(self, threads: Threads) -> npt.NDArray[np.int32]:
        """For each token, the number of the state that it leads to."""
        order, columns = _columns(self.vocabulary)
        start = self._number(frozenset((head, frame, None) for head, frame, _ in threads))
        states = np.full(len(order), start, np.int32)
        for column in columns:
            current = states[: len(column)]
            present = np.flatnonzero(np.bincount(current))
            for state in present[self._table[present, 0] == _UNKNOWN].tolist():
                self._expand(state)
            current[:] = self._table.take(current * 256 + column)
        found = np.zeros(len(self.vocabulary.tokens), np.int32)
        found[order] = states
        return found

    def are_live(self) -> npt.NDArray[np.bool_]:
        """For each state, whether an output can be finished from it."""
        return np.array([any(not isinstance(h, Node) or not is_empty(h) for h, _, _ in state) for state in self.states])

    def _number(self, threads: Threads) -> int:
        if threads not in self._numbers:
            self._numbers[threads] = len(self.states)
            self.states.append(threads)
            self.cursor.tally.bytes += 2600 + 120 * len(threads)
            if len(self.states) > len(self._table):
                self._table = np.concatenate([self._table, np.full_like(self._table, _UNKNOWN)])
        return self._numbers[threads]

    def _expand(self, state: int) -> None:
        threads = self.states[state]
        heads = [text(head[:1]) if isinstance(head, bytes) else head for head, _, _ in threads if head is not None]
        leaves = frozenset().union(*map(_leaves, heads))
        if leaves not in self._classes:
            alike: dict[tuple[Node, ...], list[int]] = {}
            for byte in range(256):
                alike.setdefault(tuple(derive(leaf, byte) for leaf in leaves), []).append(byte)
            self._classes[leaves] = list(alike.values())
        for members in self._classes[leaves]:
            target = self._number(self.cursor.after(threads, bytes(members[:1]), remember=False))
            self._table[state, members] = target


def _leaves(node: Node) -> frozenset[Node]:
    if _leaves not in node.memo:
        node.memo[_leaves] = frozenset().union(*map(_leaves, leading_parts(node))) if node.parts else frozenset([node])
    return node.memo[_leaves]


@lru_cache(maxsize=8)
def _columns(vocabulary: Vocabulary) -> tuple[Ids, list[npt.NDArray[np.uint8]]]:
    """The tokens from longest to shortest, and the first, second, ... bytes of all that have one."""
    lengths = np.array([len(token) for token in vocabulary.tokens])
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    data, starts = np.frombuffer(b"".join(vocabulary.tokens), np.uint8), (np.cumsum(lengths) - lengths)[order]
    return order, [data[starts[: np.count_nonzero(lengths > i)] + i] for i in range(vocabulary.longest)]
