"""A vocabulary as a prefix tree in flat arrays. It never changes, so any thread may read it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from ..recognizer.destinations import token_columns
from ..vocabulary import Vocabulary

ROOT = 0
NOWHERE = -1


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

    def next_bytes(self, point: int) -> bytes:
        return self._labels[self._children[point] : self._children[point + 1]]

    def child(self, point: int, byte: int) -> int:
        """`NOWHERE` if no token goes on with the byte."""
        return self._labels.find(byte, self._children[point], self._children[point + 1])

    def tokens(self, point: int) -> Sequence[int]:
        """Those that end at the point. A vocabulary may have several with the same bytes."""
        token, vocabulary = self._token_at[point], self._vocabulary
        return () if token == NOWHERE else vocabulary.ids[vocabulary.tokens[token]]


@lru_cache(maxsize=8)
def all_tokens(vocabulary: Vocabulary) -> TokenTrie:
    return TokenTrie(vocabulary, np.ones(len(vocabulary.tokens), np.bool_))


@lru_cache(maxsize=8)
def odd_tokens(vocabulary: Vocabulary) -> TokenTrie:
    """The few that are not `plain`, and so may do more in a JSON string than add to it."""
    return TokenTrie(vocabulary, ~np.frombuffer(vocabulary.plain, np.bool_))
