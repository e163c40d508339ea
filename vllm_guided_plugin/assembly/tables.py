"""How tokens go through a terminal. Its automaton is built from derivatives, as far as the tokens call for."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ..language.arena import current_arena
from ..language.automata import shortest
from ..language.derivatives import derive, holds
from ..language.nodes import EMPTY, EPSILON, Node
from . import kernel
from .kernel import COUNT_BITS, DEAD, DEPTH_SHIFT, POINT_SHIFT, STATE_BITS, STATE_SHIFT, UNKNOWN, Steps
from .terminals import Counted, byte_class, first_bytes
from .trie import Points, TokenTrie

# The work of one walk, in states. One that holds an intersection takes a search, and counts for more. Past that, tokens
# which need further states are left out, and their text has to be written with shorter ones.
_MOST_WORK, _WORK_FOR_INTERSECTION = 800, 3
_START = 1
_NEVER = 1 << 14
# The rest of the terminal, and the rest of the character being written, where characters are counted.
_State = tuple[Node, Node]


class AmbiguousCountError(Exception):
    """It is unclear where one of the things that a terminal counts ends."""


class Walk(NamedTuple):
    """The tokens that stop inside a terminal, as a mask and as steps, and the steps at which it can end."""

    mask: npt.NDArray[np.uint8]
    inside: Steps
    ends: Steps


class Lengths(NamedTuple):
    """For a counted string: the tokens that stop inside it, each with the fewest characters that it can then have."""

    tokens: npt.NDArray[np.int32]
    needed: npt.NDArray[np.int16]
    ends: Steps


def points_of(steps: Steps) -> Points:
    return steps >> POINT_SHIFT


def depths_of(steps: Steps) -> Points:
    return steps >> DEPTH_SHIFT & COUNT_BITS


def characters_of(steps: Steps) -> Points:
    """At a string's end. Its closing quote has been counted as one."""
    return (steps & COUNT_BITS) - 1


def first_steps(trie: TokenTrie, points: Points) -> Steps:
    return trie.children(points).astype(np.int64) << POINT_SHIFT | _START << STATE_SHIFT


def walk(terminal: Node, trie: TokenTrie, steps: Steps, most_listed: int) -> Walk:
    return _Table((terminal, EMPTY), EMPTY).walk(trie, steps, most_listed)


def walk_counting(string: Counted, trie: TokenTrie, steps: Steps) -> Lengths:
    """One walk serves every greatest length. Raises `AmbiguousCountError`."""
    table = _Table((string.pattern, string.opening), string.character)
    _, inside, ends = table.walk(trie, steps, 1 << 30)
    groups = (inside >> STATE_SHIFT & STATE_BITS) << DEPTH_SHIFT | inside & COUNT_BITS
    needed = np.zeros(len(table.states) << DEPTH_SHIFT, np.int16)
    needed[groups] = 1
    for group in np.flatnonzero(needed).tolist():
        state, begun = table.states[group >> DEPTH_SHIFT], group & COUNT_BITS
        needed[group] = min(begun + table.fewest_characters(state, string.low + 1 - begun) - 1, _NEVER)
    is_viable = needed[groups] < _NEVER
    return Lengths(trie.token_at[points_of(inside[is_viable])], needed[groups[is_viable]], ends)


class _Table:
    """The transitions for one walk. With a `character`, its states also tell where each one of those begins."""

    def __init__(self, start: _State, character: Node) -> None:
        self.states: list[_State] = [(EMPTY, EMPTY)]
        self._character, self._numbers = character, {self.states[DEAD]: DEAD}
        self._rows: npt.NDArray[Any] = np.zeros((16, 256), np.int16)
        self._kinds: npt.NDArray[Any] = np.zeros(16, np.uint8)
        self._fewest: dict[tuple[_State, int], int] = {}
        self._work = 0
        self._witnesses: deque[bytes] = deque(maxlen=6)
        self._number(start, is_needed=True)

    def walk(self, trie: TokenTrie, steps: Steps, most_listed: int) -> Walk:
        mask, insides, endings = np.zeros(trie.mask_bytes, np.uint8), list[Steps](), list[Steps]()
        while not insides or len(steps):
            inside, ends, steps, cells = trie.walker.walk(self._rows.reshape(-1), self._kinds, steps, mask, most_listed)
            insides.append(inside)
            endings.append(ends)
            most_listed -= len(inside)
            for cell in sorted(cells):
                self._fill(cell >> 8, cell & 255)
        return Walk(mask, np.concatenate(insides), np.concatenate(endings))

    def fewest_characters(self, state: _State, least: int) -> int:
        """How many more it takes to end, if that has to be `least` or more. The closing quote is one of them."""
        if (key := (state, max(least, 0))) not in self._fewest:
            current_arena().deadline.check()
            begins = state[1] is EPSILON
            if least <= 0:
                found, rest = 0, state[1]
                for byte in shortest(state[0]) or b"":
                    found, rest = found + (rest is EPSILON), self._rest_of_character(rest, byte)
            elif (found := self.fewest_characters(state, 0)) < least:
                found = _NEVER
                for following in self._followers(state):
                    if (found := min(found, begins + self.fewest_characters(following, least - begins))) == least:
                        break
            self._fewest[key] = found
        return self._fewest[key]

    def _followers(self, state: _State) -> Iterator[_State]:
        tried = 0
        for byte in sorted(first_bytes(state[0]), key=lambda byte: not chr(byte).isalnum() or byte > 0x7F):
            if not tried >> byte & 1:
                tried |= self._class(state, byte)
                if (following := self._after(state, byte))[0] is not EMPTY:
                    yield following

    def _fill(self, number: int, byte: int) -> None:
        """The cells of all bytes that do as this one does."""
        if self._rows[number, byte] < DEAD:
            state = self.states[number]
            # A single byte is never left out, so that every text can be written.
            target = self._number(self._after(state, byte), is_needed=number == _START)
            members = self._class(state, byte)
            self._rows[number, byte if members == 1 << byte else _bytes_in(members)] = target

    def _class(self, state: _State, byte: int) -> int:
        if self._character is EMPTY:
            return byte_class(state[0], byte)
        return byte_class(state[0], byte) & byte_class(self._character if state[1] is EPSILON else state[1], byte)

    def _after(self, state: _State, byte: int) -> _State:
        if (rest := state[0].next.get(byte) or derive(state[0], byte)) is EMPTY or (
            rest.boolean and self._is_empty(rest)
        ):
            return self.states[DEAD]
        if self._character is EMPTY or rest is EPSILON:
            return rest, EMPTY
        pending = self._rest_of_character(state[1], byte)
        if pending.nullable and pending is not EPSILON:
            raise AmbiguousCountError
        return self.states[DEAD] if pending is EMPTY else (rest, pending)

    def _is_empty(self, node: Node) -> bool:
        """What has finished one state mostly finishes the next one too, which spares a search."""
        if node.nullable or (shortest not in node.memo and any(holds(node, text) for text in self._witnesses)):
            return False
        if found := shortest(node):
            self._witnesses.appendleft(found)
        return found is None

    def _rest_of_character(self, pending: Node, byte: int) -> Node:
        return derive(self._character if pending is EPSILON else pending, byte)

    def _number(self, state: _State, is_needed: bool) -> int:
        if (number := self._numbers.get(state)) is not None:
            return number
        if self._work > _MOST_WORK and not is_needed and state[0] is not EPSILON:
            return DEAD
        current_arena().deadline.check()
        rest, number = state[0], len(self.states)
        self._numbers[state], self._work = number, self._work + (_WORK_FOR_INTERSECTION if rest.boolean else 1)
        self.states.append(state)
        if number == len(self._kinds):
            self._rows, self._kinds = (
                np.concatenate([each, np.zeros_like(each)]) for each in (self._rows, self._kinds)
            )
        self._rows[number] = _unknown_row(first_bytes(rest))
        goes_on, begins = bool(first_bytes(rest)), state[1] is EPSILON
        self._kinds[number] = (
            kernel.CAN_END * rest.nullable | kernel.CAN_GO_ON * goes_on | kernel.BEGINS_CHARACTER * begins
        )
        return number


@lru_cache(maxsize=1024)
def _unknown_row(members: frozenset[int]) -> npt.NDArray[np.int16]:
    row = np.full(256, DEAD, np.int16)
    row[list(members)] = UNKNOWN
    return row


@lru_cache(maxsize=1024)
def _bytes_in(members: int) -> Points:
    return np.flatnonzero(np.unpackbits(np.frombuffer(members.to_bytes(32, "little"), np.uint8), bitorder="little"))
