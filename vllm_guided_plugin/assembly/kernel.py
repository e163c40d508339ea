"""The one loop over the vocabulary: a depth-first walk of the token trie with a table of transitions.

A step of the walk is one integer, of these fields from the top down: a point of the trie, a state, the bytes taken so
far, and the characters begun so far.
"""

import threading
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Steps = npt.NDArray[np.int64]
POINT_SHIFT, STATE_SHIFT, DEPTH_SHIFT = 34, 20, 10
STATE_BITS, COUNT_BITS = 0x3FFF, 0x3FF
# In the table, besides the numbers of states.
DEAD, UNKNOWN, ASKED = 0, -1, -2
# What is known of a state, one bit each.
CAN_END, CAN_GO_ON, BEGINS_CHARACTER = 1, 2, 4
# The columns of a row for a point: its level with its last byte, the points in its subtree, its token, its number.
_LEVEL_AND_BYTE, _SIZE, _TOKEN, _POINT = range(4)
# With fewer tokens, compiling would take longer than it saves.
_WORTH_COMPILING = 5_000


class Found(NamedTuple):
    """What a walk has met: the steps that reach a token which stops inside, and those at which the terminal can end."""

    inside: Steps
    ends: Steps
    # The steps that are still to be taken, and the cells of the table that they wait for.
    waiting: Steps
    cells: list[int]


def _walk(
    ranks: Any,
    nodes: Any,
    table: Any,
    kinds: Any,
    steps: Any,
    mask: Any,
    most_listed: int,
    path: Any,
    inside: Any,
    ends: Any,
    waiting: Any,
    cells: Any,
) -> tuple[int, int, int, int, int]:
    """Returns how many of the `steps` it has taken, and how much it has written into each of the last four arrays.

    `nodes` has a row for each point, in preorder, so that a subtree is read in one sweep or skipped in one jump.
    `path` has the state and the counts at each level of the way down.
    """
    done = insides = endings = waits = asks = 0
    # One step leads to each point at most once.
    while done < len(steps) and max(insides, endings, waits) + len(ranks) <= len(ends):
        rank = ranks[steps[done] >> POINT_SHIFT]
        path[nodes[rank, _LEVEL_AND_BYTE] >> 8] = steps[done] & (1 << POINT_SHIFT) - 1
        end, done = rank + nodes[rank, _SIZE], done + 1
        while rank < end:
            level, byte = nodes[rank, _LEVEL_AND_BYTE] >> 8, nodes[rank, _LEVEL_AND_BYTE] & 255
            before, skipped = path[level], nodes[rank, _SIZE]
            state = before >> STATE_SHIFT
            target = table[state << 8 | byte]
            if target < DEAD:
                waiting[waits], waits = nodes[rank, _POINT] << POINT_SHIFT | before, waits + 1
                if target == UNKNOWN:
                    table[state << 8 | byte], cells[asks], asks = ASKED, state << 8 | byte, asks + 1
            elif target != DEAD:
                counts = (before & (1 << STATE_SHIFT) - 1) + (1 << DEPTH_SHIFT) + (kinds[state] & BEGINS_CHARACTER > 0)
                path[level + 1] = taken = target << STATE_SHIFT | counts
                if kinds[target] & CAN_END:
                    ends[endings], endings = nodes[rank, _POINT] << POINT_SHIFT | taken, endings + 1
                if kinds[target] & CAN_GO_ON and level < COUNT_BITS - 1:
                    skipped, token = 1, nodes[rank, _TOKEN]
                    if token >= 0:
                        mask[token >> 3] |= 1 << (token & 7)
                        if insides < most_listed:
                            inside[insides], insides = nodes[rank, _POINT] << POINT_SHIFT | taken, insides + 1
            rank += skipped
    return done, insides, endings, waits, asks


@cache
def _compiled() -> Any:
    from numba import njit

    given = "int32[::1], int32[:, ::1], int16[::1], uint8[::1], int64[::1], uint8[::1], int64"
    return njit(f"({given}{', int64[::1]' * 5})")(_walk)


def _interpreted(*arguments: Any) -> Any:
    views: list[Any] = [each.data if isinstance(each, np.ndarray) else each for each in arguments]
    return _walk(*views)


class Walker:
    """Walks one trie, on any thread. Making the first one for a real vocabulary takes about a second."""

    def __init__(self, levels: list[Steps], token_at: npt.NDArray[np.int32], tokens: int) -> None:
        """`levels` has each level's points in order, as their parents and last bytes in one number."""
        edges, bounds = np.concatenate(levels), np.cumsum([len(level) for level in levels]).tolist()
        parents, sizes, ranks = edges >> 8, np.ones(len(edges), np.int64), np.zeros(len(edges), np.int32)
        spans = [slice(*each) for each in pairwise(bounds)]
        for span in reversed(spans):
            np.add.at(sizes, parents[span], sizes[span].copy())
        for span in spans:
            earlier = np.cumsum(sizes[span]) - sizes[span]
            eldest = np.searchsorted(parents[span], parents[span])
            ranks[span] = ranks[parents[span]] + 1 + earlier - earlier[eldest]
        depths = np.repeat(np.arange(len(levels)), [len(level) for level in levels])
        self._ranks, self._nodes = ranks, np.empty((len(edges), 4), np.int32)
        self._nodes[ranks] = np.stack([depths << 8 | edges & 255, sizes, token_at, np.arange(len(edges))], axis=1)
        self._walk, self._local = _compiled() if tokens >= _WORTH_COMPILING else _interpreted, threading.local()

    def walk(self, table: Any, kinds: Any, steps: Steps, mask: Any, most_listed: int) -> Found:
        """Take the edge into each step's point and all below it, and set the bit of each token that stops inside."""
        if (room := getattr(self._local, "room", None)) is None:
            room = self._local.room = [np.empty(2 * len(self._ranks) + COUNT_BITS, np.int64) for _ in range(5)]
        _, inside, ends, waiting, cells = room
        done, insides, endings, waits, asks = self._walk(
            self._ranks, self._nodes, table, kinds, steps, mask, most_listed, *room
        )
        left = np.concatenate([waiting[:waits], steps[done:]]) if done < len(steps) else waiting[:waits].copy()
        return Found(inside[:insides].copy(), ends[:endings].copy(), left, cells[:asks].tolist())
