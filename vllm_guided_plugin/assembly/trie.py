"""A vocabulary as a prefix tree in flat arrays. It never changes, so any thread may read it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt

from ..recognizer.destinations import token_columns
from ..vocabulary import Vocabulary
from .kernel import Walker

ROOT = 0
NOWHERE = -1
Points = npt.NDArray[np.signedinteger[Any]]
Flags = npt.NDArray[np.bool_]


class TokenTrie:
    """A point is the number of a prefix. Points are numbered level by level, so the children of one are in a row."""

    def __init__(self, vocabulary: Vocabulary, is_included: Flags) -> None:
        self._vocabulary, self.mask_bytes = vocabulary, 4 * vocabulary.mask_words
        order, columns = token_columns(vocabulary)
        included = is_included[order]
        ids = order[included]
        points, count = np.zeros(len(ids), np.int64), 1
        edges, sizes = [np.array([NOWHERE])], [np.array([len(ids)])]
        for column in columns:
            column = column[included[: len(column)]]
            level, numbers, size = np.unique(
                points[: len(column)] * 256 + column, return_inverse=True, return_counts=True
            )
            points[: len(column)] = count + numbers
            count += len(level)
            edges.append(level)
            sizes.append(size)
        # For each point: its parent and its last byte as one number, by which the points are sorted.
        self._edges = np.concatenate(edges).astype(np.int32 if count < 1 << 23 else np.int64)
        # For each point: its last byte, its first child, a token that it spells, and how many start with it.
        self.labels = (self._edges & 255).astype(np.uint8)
        self._first_children = np.searchsorted(self._edges >> 8, np.arange(count + 1)).astype(np.int32)
        self.token_at = np.full(count, NOWHERE, np.int32)
        self.token_at[points] = ids
        self.sizes = np.concatenate(sizes).astype(np.int32).data
        # For each token, the point that it spells, or one past the last if it is not included.
        self._point_of = np.full(len(vocabulary.tokens), count, np.intp)
        self._point_of[ids] = points
        # Tokens with the same bytes as the one in `token_at`, by that one.
        self.twins: dict[int, list[int]] = {}
        for twin in ids[self.token_at[points] != ids].tolist():
            self.twins.setdefault(int(self.token_at[self._point_of[twin]]), []).append(twin)
        self.walker = Walker(edges, self.token_at, len(vocabulary.tokens))
        # Python reads these faster than arrays.
        self._labels, self._children, self._token_at = (
            self.labels.tobytes(),
            self._first_children.data,
            self.token_at.data,
        )

    def next_bytes(self, point: int) -> bytes:
        return self._labels[self._children[point] : self._children[point + 1]]

    def child(self, point: int, byte: int) -> int:
        """`NOWHERE` if no token goes on with the byte."""
        return self._labels.find(byte, self._children[point], self._children[point + 1])

    def tokens(self, point: int) -> Sequence[int]:
        """Those that end at the point. A vocabulary may have several with the same bytes."""
        token, vocabulary = self._token_at[point], self._vocabulary
        return () if token == NOWHERE else vocabulary.ids[vocabulary.tokens[token]]

    def last_bytes(self, point: int, count: int) -> bytes:
        data = bytearray()
        for _ in range(count):
            point, byte = divmod(int(self._edges[point]), 256)
            data.append(byte)
        return bytes(data[::-1])

    def children(self, points: Points) -> Points:
        firsts = self._first_children[points]
        counts = self._first_children[points + 1] - firsts
        return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())

    def children_by(self, points: Points, labels: npt.NDArray[np.uint8] | int) -> Points:
        """`child`, for many points at once."""
        wanted = points.astype(self._edges.dtype) * 256 + labels
        found = np.searchsorted(self._edges, wanted)
        return np.where(self._edges.take(found, mode="clip") == wanted, found, NOWHERE)

    def flags(self, points: Points) -> Flags:
        """For each token, whether it ends at one of these points."""
        is_reached = np.zeros(len(self.labels) + 1, np.bool_)
        is_reached[points] = True
        return is_reached.take(self._point_of)

    def flags_on_the_way(self, points: Points) -> Flags:
        """For each token, whether it ends at one of these points or above one. Equal points are mostly in a row."""
        reached = []
        while len(points := points[np.append(True, points[1:] != points[:-1]) & (points > ROOT)]):
            reached.append(points)
            points = self._edges.take(points) >> 8
        return self.flags(np.concatenate([points, *reached]))


@lru_cache(maxsize=8)
def all_tokens(vocabulary: Vocabulary) -> TokenTrie:
    return TokenTrie(vocabulary, np.ones(len(vocabulary.tokens), np.bool_))
