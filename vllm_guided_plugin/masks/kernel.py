"""The one loop over the vocabulary: a depth-first walk of the token trie with a table of transitions.

A step of the walk is one integer, of these fields from the top down: a node of the trie, a state, the bytes taken so
far, and the characters begun so far.
"""

import threading
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

Steps: TypeAlias = npt.NDArray[np.int64]
NODE_SHIFT, STATE_SHIFT, DEPTH_SHIFT = 34, 20, 10
STATE_BITS, COUNT_BITS = 0x3FFF, 0x3FF
# In the table, besides the numbers of states.
DEAD, UNKNOWN, ASKED = 0, -1, -2
# What is known of a state, one bit each.
CAN_END, CAN_GO_ON, BEGINS_CHARACTER = 1, 2, 4
# The columns of a row for a node: its level with its last byte, the nodes in its subtree, its token, its number.
_LEVEL_AND_BYTE, _SIZE, _TOKEN, _NODE = range(4)
# The state in which a terminal's walk starts.
START = 1
# A set of ASCII bytes and of lead bytes, each of which stands for all its characters, takes this many 64-bit words.
LOOP_WORDS = 3
# No character has this lead byte, so it stands for any byte that is out of place.
_MALFORMED = 0xC0
_NOT_NEGATIVE = (1 << 31) - 1
# With fewer tokens, compiling would take longer than it saves.
_WORTH_COMPILING = 5_000


class Found(NamedTuple):
    """What a walk has met: the steps that reach a token which stops inside, and those at which the terminal can end."""

    inside: Steps
    ends: Steps
    # The steps that are still to be taken, and the cells of the table that they wait for.
    waiting: Steps
    cells: list[int]


def first_steps(children: Any, state: int = START) -> Steps:
    """The steps into these nodes of the trie."""
    steps: Steps = children.astype(np.int64) << NODE_SHIFT | state << STATE_SHIFT
    return steps


def nodes_of(steps: Steps) -> Steps:
    return steps >> NODE_SHIFT


def states_of(steps: Steps) -> Steps:
    return steps >> STATE_SHIFT & STATE_BITS


def depths_of(steps: Steps) -> Steps:
    return steps >> DEPTH_SHIFT & COUNT_BITS


def characters_of(steps: Steps) -> Steps:
    """At a string's end. Its closing quote has been counted as one."""
    return (steps & COUNT_BITS) - 1


def loop_words(members: int) -> list[int]:
    """A set of bytes in `LOOP_WORDS`."""
    return [members >> shift & (1 << 64) - 1 for shift in (0, 64, 0xC0)]


def _walk(
    ranks: Any,
    rows: Any,
    below: Any,
    tokens: Any,
    before_rank: Any,
    table: Any,
    kinds: Any,
    loops: Any,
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

    `rows` has a row for each node, in preorder, so that a subtree is read in one sweep or skipped in one jump.
    `path` has the state and the counts at each level of the way down. Where a state `loops` on all the characters
    `below` a node, the `tokens` of that subtree are taken without a look at it.
    """
    done = insides = endings = waits = asks = 0
    # One step leads to each node at most once.
    while done < len(steps) and max(insides, endings, waits) + len(ranks) <= len(ends):
        rank = ranks[steps[done] >> NODE_SHIFT]
        path[rows[rank, _LEVEL_AND_BYTE] >> 8] = steps[done] & (1 << NODE_SHIFT) - 1
        end, done = rank + rows[rank, _SIZE], done + 1
        while rank < end:
            # Each is read once, and is plainly not negative, which spares numba its checks on an index.
            rank &= _NOT_NEGATIVE
            level, byte = rows[rank, _LEVEL_AND_BYTE] >> 8 & _NOT_NEGATIVE, rows[rank, _LEVEL_AND_BYTE] & 255
            size, token, node = rows[rank, _SIZE], rows[rank, _TOKEN], rows[rank, _NODE] << NODE_SHIFT
            before, skipped = path[level], size
            state = before >> STATE_SHIFT & STATE_BITS
            target = table[state << 8 | byte]
            if target > DEAD:
                kind = kinds[target]
                counts = (before & (1 << STATE_SHIFT) - 1) + (1 << DEPTH_SHIFT) + (kinds[state] & BEGINS_CHARACTER > 0)
                path[level + 1] = taken = target << STATE_SHIFT | counts
                if kind & CAN_END:
                    ends[endings], endings = node | taken, endings + 1
                if kind & CAN_GO_ON and level < COUNT_BITS - 1:
                    # Half of the nodes have a token, so a branch on that would be mispredicted.
                    mask[max(token, 0) >> 3] |= (token >= 0) << (token & 7)
                    skipped = 1
                    if insides < most_listed:
                        inside[insides], insides = node | taken, insides + (token >= 0)
                    elif (loops[target, 0] or loops[target, 1]) and size > 1:
                        strange = below[rank, 0] & ~loops[target, 0] | below[rank, 1] & ~loops[target, 1]
                        if not strange | below[rank, 2] & ~loops[target, 2]:
                            skipped = size
                            for index in range(before_rank[rank + 1], before_rank[rank + size]):
                                token = tokens[index & _NOT_NEGATIVE] & _NOT_NEGATIVE
                                mask[token >> 3] |= 1 << (token & 7)
            elif target != DEAD:
                waiting[waits], waits = node | before, waits + 1
                if target == UNKNOWN:
                    table[state << 8 | byte], cells[asks], asks = ASKED, state << 8 | byte, asks + 1
            rank += skipped
    return done, insides, endings, waits, asks


@cache
def _compiled() -> Any:
    from numba import njit

    given = "int32[::1], int32[:, ::1], uint64[:, ::1], int32[::1], int32[::1], int16[::1], uint8[::1], uint64[:, ::1]"
    given += ", int64[::1], uint8[::1], int64"
    return njit(f"({given}{', int64[::1]' * 5})")(_walk)


def _interpreted(*arguments: Any) -> Any:
    views: list[Any] = [each.data if isinstance(each, np.ndarray) else each for each in arguments]
    return _walk(*views)


class Walker:
    """Walks one trie, on any thread. Making the first one for a real vocabulary takes about a second."""

    def __init__(self, levels: list[Steps], token_at: npt.NDArray[np.int32], tokens: int) -> None:
        """`levels` has each level's nodes in order, as their parents and last bytes in one number."""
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
        self._ranks, self._rows = ranks, np.empty((len(edges), 4), np.int32)
        self._rows[ranks] = np.stack([depths << 8 | edges & 255, sizes, token_at, np.arange(len(edges))], axis=1)
        self._below = np.empty((len(edges), LOOP_WORDS), np.uint64)
        self._below[ranks] = _characters_below(edges, spans)
        # The tokens in preorder, and how many come before each node.
        self._tokens = self._rows[self._rows[:, _TOKEN] >= 0, _TOKEN]
        self._before_rank = np.append(0, np.cumsum(self._rows[:, _TOKEN] >= 0)).astype(np.int32)
        self._walk, self._local = _compiled() if tokens >= _WORTH_COMPILING else _interpreted, threading.local()

    def walk(self, table: Any, kinds: Any, loops: Any, steps: Steps, mask: Any, most_listed: int) -> Found:
        """Take the edge into each step's node and all below it, and set the bit of each token that stops inside."""
        if (room := getattr(self._local, "room", None)) is None:
            room = self._local.room = [np.empty(2 * len(self._ranks) + COUNT_BITS, np.int64) for _ in range(5)]
        _, inside, ends, waiting, cells = room
        done, insides, endings, waits, asks = self._walk(
            self._ranks,
            self._rows,
            self._below,
            self._tokens,
            self._before_rank,
            table.reshape(-1),
            kinds,
            loops,
            steps,
            mask,
            most_listed,
            *room,
        )
        left = np.concatenate([waiting[:waits], steps[done:]]) if done < len(steps) else waiting[:waits].copy()
        return Found(inside[:insides].copy(), ends[:endings].copy(), left, cells[:asks].tolist())


def _characters_below(edges: Steps, spans: list[slice]) -> npt.NDArray[np.uint64]:
    """For each node, the set of the characters in its subtree, in `LOOP_WORDS`."""
    parents, labels = edges >> 8, edges & 255
    # For each node: the continuation bytes that it still owes, and the range of the next one.
    owed, lowest, highest = (np.zeros(len(edges), np.int64) for _ in range(3))
    marks = np.zeros(len(edges), np.int64)
    for span in spans:
        byte, before = labels[span], owed[parents[span]]
        goes_on = (before > 0) & (lowest[parents[span]] <= byte) & (byte <= highest[parents[span]])
        begins = (before == 0) & ((byte < 0x80) | ((byte >= 0xC2) & (byte <= 0xF4)))
        owed[span] = np.where(goes_on, before - 1, begins * np.searchsorted([0xC2, 0xE0, 0xF0], byte, "right"))
        lowest[span] = np.select([byte == 0xE0, byte == 0xF0], [0xA0, 0x90], 0x80)
        highest[span] = np.select([byte == 0xED, byte == 0xF4], [0x9F, 0x8F], 0xBF)
        marks[span] = np.select([begins, goes_on], [byte, 0x80], _MALFORMED)
    own = np.array([loop_words(1 << byte) for byte in range(256)], np.uint64)[marks]
    below = np.zeros_like(own)
    for span in reversed(spans):
        with_children, firsts = np.unique(parents[span], return_index=True)
        if len(firsts):
            below[with_children] = np.bitwise_or.reduceat(own[span] | below[span], firsts)
    return below
