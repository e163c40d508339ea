"""A vocabulary as a prefix tree in flat arrays. It never changes, so any thread may read it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt

from ..recognizer.destinations import token_columns
from ..vocabulary import Vocabulary

ROOT = 0
NOWHERE = -1
Points = npt.NDArray[np.signedinteger[Any]]


class TokenTrie:
    """A point is the number of a prefix. Points are numbered level by level, so the children of one are in a row."""

    def __init__(self, vocabulary: Vocabulary, is_included: npt.NDArray[np.bool_]) -> None:
        self._vocabulary = vocabulary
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
        parents, labels = np.divmod(np.concatenate(edges), 256)
        token_at = np.full(count, NOWHERE, np.int32)
        token_at[points] = ids
        # For each point: how many tokens start with it, its last byte, its first child and a token that it spells.
        self.sizes = np.concatenate(sizes).astype(np.int32).data
        self._labels = labels.astype(np.uint8).tobytes()
        self._children = np.searchsorted(parents, np.arange(count + 1)).astype(np.int32).data
        self._token_at = token_at.data
        self.labels = np.frombuffer(self._labels, np.uint8)
        # Each point's parent and last byte as one number. They are sorted.
        self._edges = np.concatenate(edges).astype(np.int32 if count < 1 << 23 else np.int64)
        # For each token, the point that it spells. The last one stands for a token that is not included.
        self._point_of = np.full(len(vocabulary.tokens), count, np.intp)
        self._point_of[ids] = points

    def next_bytes(self, point: int) -> bytes:
        return self._labels[self._children[point] : self._children[point + 1]]

    def child(self, point: int, byte: int) -> int:
        """`NOWHERE` if no token goes on with the byte."""
        return self._labels.find(byte, self._children[point], self._children[point + 1])

    def tokens(self, point: int) -> Sequence[int]:
        """Those that end at the point. A vocabulary may have several with the same bytes."""
        token, vocabulary = self._token_at[point], self._vocabulary
        return () if token == NOWHERE else vocabulary.ids[vocabulary.tokens[token]]

    def children(self, points: Points) -> tuple[Points, Points]:
        """Those of all these points, and for each the index of its parent among them."""
        firsts = np.asarray(self._children)
        counts = firsts[points + 1] - firsts[points]
        parents = np.repeat(np.arange(len(points), dtype=np.int32), counts)
        return (firsts[points] - np.cumsum(counts) + counts)[parents] + np.arange(len(parents)), parents

    def children_by(self, points: Points, labels: npt.NDArray[np.uint8]) -> Points:
        """`child`, for many points at once."""
        wanted = points.astype(self._edges.dtype) * 256 + labels
        found = np.searchsorted(self._edges, wanted)
        return np.where(self._edges.take(found, mode="clip") == wanted, found, NOWHERE)

    def flags(self, points: Points) -> npt.NDArray[np.bool_]:
        """For each token, whether it ends at one of these points."""
        is_reached = np.zeros(len(self.labels) + 1, np.bool_)
        is_reached[points] = True
        return is_reached.take(self._point_of)

    def flags_on_the_way(self, points: Points) -> npt.NDArray[np.bool_]:
        """For each token, whether it ends at one of these points or above one. Equal points are mostly in a row."""
        reached = []
        while len(points := points[np.append(True, points[1:] != points[:-1]) & (points > ROOT)]):
            reached.append(points)
            points = self._edges.take(points) >> 8
        return self.flags(np.concatenate([points, *reached]))


@lru_cache(maxsize=8)
def all_tokens(vocabulary: Vocabulary) -> TokenTrie:
    return TokenTrie(vocabulary, np.ones(len(vocabulary.tokens), np.bool_))


@lru_cache(maxsize=8)
def odd_tokens(vocabulary: Vocabulary) -> TokenTrie:
    """The few that are not `plain`, and so may do more in a JSON string than add to it."""
    return TokenTrie(vocabulary, ~np.frombuffer(vocabulary.plain, np.bool_))
