"""The one loop over the vocabulary: a depth-first walk of the token trie with a table of transitions.

A step of the walk is one integer, of these fields from the top down: a point of the trie, a state, the bytes taken so
far, and the characters begun so far.
"""

import threading
from functools import cache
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
    first_children: Any,
    labels: Any,
    token_at: Any,
    table: Any,
    kinds: Any,
    steps: Any,
    mask: Any,
    most_listed: int,
    pending: Any,
    inside: Any,
    ends: Any,
    waiting: Any,
    cells: Any,
) -> tuple[int, int, int, int, int]:
    """Returns how many of the `steps` it has taken, and how much it has written into each of the last four arrays."""
    done = insides = endings = waits = asks = 0
    # One step leads to each point at most once.
    while done < len(steps) and max(insides, endings, waits) + len(labels) <= len(ends):
        pending[0], size, done = steps[done], 1, done + 1
        while size:
            size -= 1
            step = pending[size]
            point, state = step >> POINT_SHIFT, step >> STATE_SHIFT & STATE_BITS
            cell = state << 8 | labels[point]
            target = table[cell]
            if target < DEAD:
                waiting[waits], waits = step, waits + 1
                if target == UNKNOWN:
                    table[cell], cells[asks], asks = ASKED, cell, asks + 1
            if target <= DEAD:
                continue
            counts = (step & (1 << STATE_SHIFT) - 1) + (1 << DEPTH_SHIFT) + (kinds[state] & BEGINS_CHARACTER > 0)
            taken = target << STATE_SHIFT | counts
            if kinds[target] & CAN_END:
                ends[endings], endings = point << POINT_SHIFT | taken, endings + 1
            if kinds[target] & CAN_GO_ON and counts >> DEPTH_SHIFT < COUNT_BITS:
                token = token_at[point]
                if token >= 0:
                    mask[token >> 3] |= 1 << (token & 7)
                    if insides < most_listed:
                        inside[insides], insides = point << POINT_SHIFT | taken, insides + 1
                for child in range(first_children[point], first_children[point + 1]):
                    if table[target << 8 | labels[child]] != DEAD:
                        pending[size], size = child << POINT_SHIFT | taken, size + 1
    return done, insides, endings, waits, asks


@cache
def _compiled() -> Any:
    from numba import njit

    given = "int32[::1], uint8[::1], int32[::1], int16[::1], uint8[::1], int64[::1], uint8[::1], int64"
    return njit(f"({given}{', int64[::1]' * 5})")(_walk)


def _interpreted(*arguments: Any) -> Any:
    views: list[Any] = [each.data if isinstance(each, np.ndarray) else each for each in arguments]
    return _walk(*views)


class Walker:
    """Walks one trie, on any thread. Making the first one for a real vocabulary takes about a second."""

    def __init__(self, first_children: Any, labels: Any, token_at: Any, tokens: int) -> None:
        self._trie, self._local = (first_children, labels, token_at), threading.local()
        self._walk = _compiled() if tokens >= _WORTH_COMPILING else _interpreted

    def walk(self, table: Any, kinds: Any, steps: Steps, mask: Any, most_listed: int) -> Found:
        """Take the edge into each step's point and all below it, and set the bit of each token that stops inside."""
        if (room := getattr(self._local, "room", None)) is None:
            room = self._local.room = [np.empty(2 * len(self._trie[1]), np.int64) for _ in range(5)]
        _, inside, ends, waiting, cells = room
        done, insides, endings, waits, asks = self._walk(*self._trie, table, kinds, steps, mask, most_listed, *room)
        left = np.concatenate([waiting[:waits], steps[done:]]) if done < len(steps) else waiting[:waits].copy()
        return Found(inside[:insides].copy(), ends[:endings].copy(), left, cells[:asks].tolist())
