"""A vocabulary as a prefix tree in flat arrays. It never changes, so any thread may read it."""

from functools import lru_cache
from typing import Any, Final, TypeAlias, final

import numpy as np
import numpy.typing as npt

from ..memory import Cached
from ..vocabulary import Vocabulary
from .kernel import Walker

ROOT: Final = 0
NOWHERE: Final = -1
Nodes: TypeAlias = npt.NDArray[np.signedinteger[Any]]
Flags: TypeAlias = npt.NDArray[np.bool_]


@final
class TokenTrie(Cached):
    """A node is the number of a prefix. Nodes are numbered level by level, so the children of one are in a row."""

    def __init__(self, vocabulary: Vocabulary, is_included: Flags) -> None:
        self.mask_bytes = 4 * vocabulary.mask_words
        order, columns = _columns(vocabulary)
        included = is_included[order]
        ids = order[included]
        nodes, count = np.zeros(len(ids), np.int64), 1
        edges, sizes = [np.array([NOWHERE])], [np.array([len(ids)])]
        for column in columns:
            column = column[included[: len(column)]]
            level, numbers, size = np.unique(
                nodes[: len(column)] * 256 + column, return_inverse=True, return_counts=True
            )
            nodes[: len(column)] = count + numbers
            count += len(level)
            edges.append(level)
            sizes.append(size)
        # For each node: its parent and its last byte as one number, by which the nodes are sorted.
        self._edges = np.concatenate(edges).astype(np.int32 if count < 1 << 23 else np.int64)
        # For each node: its last byte, its first child, a token that it spells, and how many start with it.
        self.labels = (self._edges & 255).astype(np.uint8)
        self._first_children = np.searchsorted(self._edges >> 8, np.arange(count + 1)).astype(np.int32)
        self.token_at = np.full(count, NOWHERE, np.int32)
        self.token_at[nodes] = ids
        self.sizes: Any = np.concatenate(sizes).astype(np.int32).data
        # For each token, the node that it spells, or one past the last if it is not included.
        self._node_of = np.full(len(vocabulary.tokens), count, np.intp)
        self._node_of[ids] = nodes
        # Tokens with the same bytes as the one in `token_at`, by that one.
        self.twins: dict[int, list[int]] = {}
        for twin in ids[self.token_at[nodes] != ids].tolist():
            self.twins.setdefault(int(self.token_at[self._node_of[twin]]), []).append(twin)
        self.walker = Walker(edges, self.token_at, len(vocabulary.tokens))
        # Python reads these faster than arrays.
        self._labels: bytes = self.labels.tobytes()
        self._children: Any = self._first_children.data
        self._token_at: Any = self.token_at.data

    def first_child(self, node: int) -> int:
        first: int = self._children[node]
        return first

    def next_bytes(self, node: int) -> bytes:
        return self._labels[self._children[node] : self._children[node + 1]]

    def child(self, node: int, byte: int) -> int:
        """`NOWHERE` if no token goes on with the byte."""
        low: int = self._children[node]
        high: int = self._children[node + 1]
        while low < high:
            middle = (low + high) >> 1
            if (label := self._labels[middle]) == byte:
                return middle
            low, high = (middle + 1, high) if label < byte else (low, middle)
        return NOWHERE

    def tokens(self, node: int) -> list[int]:
        """Those that end at the node. A vocabulary may have several with the same bytes."""
        token: int = self._token_at[node]
        return (
            [] if token == NOWHERE else [token, *self.twins[token]] if self.twins and token in self.twins else [token]
        )

    def last_bytes(self, node: int, count: int) -> bytes:
        data = bytearray()
        for _ in range(count):
            node, byte = divmod(int(self._edges[node]), 256)
            data.append(byte)
        return bytes(data[::-1])

    def children(self, nodes: Nodes) -> Nodes:
        if len(nodes) > len(self.labels) // 8:
            return np.flatnonzero(self.marked(nodes).take(self._edges[1:] >> 8)) + 1
        firsts = self._first_children[nodes]
        counts = self._first_children[nodes + 1] - firsts
        return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())

    def children_by(self, nodes: Nodes, labels: npt.NDArray[np.uint8] | int) -> Nodes:
        """`child`, for many nodes at once."""
        wanted = nodes.astype(self._edges.dtype) * 256 + labels
        found = np.searchsorted(self._edges, wanted)
        return np.where(self._edges.take(found, mode="clip") == wanted, found, NOWHERE)

    def marked(self, nodes: Nodes) -> Flags:
        """For each node, whether it is one of these."""
        is_one = np.zeros(len(self.labels), np.bool_)
        is_one[nodes] = True
        return is_one

    def flags(self, nodes: Nodes) -> Flags:
        """For each token, whether it ends at one of these nodes."""
        return self.by_token(nodes, np.array(1, np.bool_))

    def by_token(self, nodes: Nodes, values: npt.NDArray[Any], default: int = 0) -> npt.NDArray[Any]:
        """For each token, the value of the node that it ends at."""
        by_node = np.full(len(self.labels) + 1, default, values.dtype)
        by_node[nodes] = values
        return by_node.take(self._node_of)

    def flags_on_the_way(self, nodes: Nodes) -> Flags:
        """For each token, whether it ends at one of these nodes or above one. Equal nodes are mostly in a row."""
        reached = []
        while len(nodes := nodes[np.append(True, nodes[1:] != nodes[:-1]) & (nodes > ROOT)]):
            reached.append(nodes)
            nodes = self._edges.take(nodes) >> 8
        return self.flags(np.concatenate([nodes, *reached]))


@lru_cache(maxsize=8)
def all_tokens(vocabulary: Vocabulary) -> TokenTrie:
    return TokenTrie(vocabulary, np.ones(len(vocabulary.tokens), np.bool_))


@lru_cache(maxsize=8)
def _columns(vocabulary: Vocabulary) -> tuple[Nodes, list[npt.NDArray[np.uint8]]]:
    """The tokens from longest to shortest, and the first, second, ... bytes of all that have one."""
    lengths = vocabulary.lengths
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    data, starts = np.frombuffer(b"".join(vocabulary.tokens), np.uint8), (np.cumsum(lengths) - lengths)[order]
    return order, [data[starts[: np.count_nonzero(lengths > i)] + i] for i in range(vocabulary.longest)]
