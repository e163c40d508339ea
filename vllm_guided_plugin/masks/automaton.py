"""How tokens go through a terminal. Its automaton is built from derivatives, as far as the tokens call for."""

from functools import lru_cache
from typing import Any, Final, NamedTuple, final

import numpy as np
import numpy.typing as npt

from ..language.arena import current_arena
from ..language.automata import shortest
from ..language.derivatives import BIT, derive, first_bytes, holds
from ..language.nodes import EMPTY, EPSILON, Node
from ..limits import MOST_WALKED_STATES, STATES_FOR_INTERSECTION
from . import kernel
from .kernel import COUNT_BITS, DEAD, DEPTH_SHIFT, UNKNOWN, Steps
from .splits import FEW_NODES, Remainders
from .terminals import ALL_BYTES, ASCII_BYTES, Counted, byte_class, looping_leads
from .trie import TokenTrie

_START: Final = kernel.START
NEVER: Final = 1 << 14
MOST_GUESSES: Final = 80
_MOST_WITNESSES: Final = 6
_LETTERS_FIRST: Final = sorted(range(256), key=lambda byte: not bytes([byte]).isalnum())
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
    """For a counted string: the fewest characters that it can have after each token, or `NEVER`, and its ends.

    Where few tokens stop inside, `needed` has only those.
    """

    needed: npt.NDArray[np.int16] | dict[int, int]
    ends: Steps


def walk(terminal: Node, remainders: Remainders, most_listed: int) -> Walk:
    return _TerminalAutomaton(remainders.trie, terminal, EMPTY, EMPTY).walk(
        remainders.steps(first_bytes(terminal)), most_listed
    )


def walk_counting(string: Counted, remainders: Remainders) -> Lengths:
    """One walk serves every greatest length. Raises `AmbiguousCountError`."""
    automaton = _TerminalAutomaton(remainders.trie, string.pattern, string.opening, string.character)
    _, inside, ends = automaton.walk(remainders.steps(first_bytes(string.pattern)), 1 << 30)
    groups = kernel.states_of(inside) << DEPTH_SHIFT | inside & COUNT_BITS
    needed = np.zeros(len(automaton.states) << DEPTH_SHIFT, np.int16)
    needed[groups] = 1
    for group in np.flatnonzero(needed).tolist():
        state, begun = automaton.states[group >> DEPTH_SHIFT], group & COUNT_BITS
        needed[group] = min(begun + automaton.fewest_characters(state, string.low + 1 - begun) - 1, NEVER)
    trie, nodes, counts = remainders.trie, kernel.nodes_of(inside), needed.take(groups)
    if len(nodes) > FEW_NODES:
        return Lengths(trie.by_token(nodes, counts, NEVER), ends)
    pairs = zip(nodes.tolist(), counts.tolist(), strict=True)
    return Lengths({token: count for node, count in pairs for token in trie.tokens(node)}, ends)


class LazyAutomaton:
    """A table of transitions by state and byte, whose cells are filled when a walk of the trie comes to them."""

    def __init__(self, trie: TokenTrie) -> None:
        self.trie = trie
        self.rows: npt.NDArray[Any] = np.zeros((16, 256), np.int16)
        self.kinds: npt.NDArray[Any] = np.zeros(16, np.uint8)
        self.loops: npt.NDArray[Any] = np.zeros((16, kernel.LOOP_WORDS), np.uint64)
        # For each state, the set of the bytes whose cells are filled.
        self._filled = [ALL_BYTES]
        # How many more cells may be filled before a walk comes to them, each of which can spare it a round.
        self.guesses_left = MOST_GUESSES

    def walk(self, steps: Steps, most_listed: int) -> Walk:
        mask, insides, endings = np.zeros(self.trie.mask_bytes, np.uint8), list[Steps](), list[Steps]()
        while not insides or len(steps):
            inside, ends, steps, cells = self.trie.walker.walk(
                self.rows, self.kinds, self.loops, steps, mask, most_listed
            )
            insides.append(inside)
            endings.append(ends)
            most_listed -= len(inside)
            self.fill(cells, steps)
        return Walk(mask, np.concatenate(insides), np.concatenate(endings))

    def fill(self, cells: list[int], waiting: Steps) -> None:
        """Fill the cells that these steps wait for."""
        for cell in sorted(cells):
            number, byte = cell >> 8, cell & 255
            while not self._filled[number] & BIT[byte]:
                count = len(self._filled)
                self.fill_cell(number, byte)
                # Under a count, the same byte is about to be asked of the new state.
                if len(self._filled) > count and self.guesses_left:
                    number, self.guesses_left = count, self.guesses_left - 1

    def fill_cell(self, number: int, byte: int) -> None:
        """Fill this cell, and those of all bytes that do as this one does."""
        raise NotImplementedError

    def add_state(self, wanted: int, kind: int) -> int:
        """The number of a new state, which is dead on all but this set of bytes."""
        if (number := len(self._filled)) == len(self.kinds):
            self.rows, self.kinds, self.loops = _doubled(self.rows), _doubled(self.kinds), _doubled(self.loops)
        self.rows[number], self.kinds[number] = _unknown_row(wanted), kind
        self._filled.append(ALL_BYTES ^ wanted)
        return number

    def set_cells(self, number: int, members: int, target: int) -> None:
        self._filled[number] |= members
        self.rows[number, _bytes_in(members) if members & members - 1 else members.bit_length() - 1] = target


@final
class _TerminalAutomaton(LazyAutomaton):
    """With a `character`, its states also tell where each one of those begins after the `opening`."""

    def __init__(self, trie: TokenTrie, terminal: Node, opening: Node, character: Node) -> None:
        super().__init__(trie)
        self.states: list[_State] = [(EMPTY, EMPTY)]
        self._character, self._numbers = character, {self.states[DEAD]: DEAD}
        self._fewest: dict[tuple[_State, int], int] = {}
        self._work = 0
        self._witnesses: list[bytes] = []
        # For each state that has one, the set of the bytes that lead back to it.
        self._looping: dict[int, int] = {}
        self._number((terminal, opening), is_needed=True)

    def fill_cell(self, number: int, byte: int) -> None:
        state = self.states[number]
        # A single byte is never left out, so that every text can be written.
        target = self._number(self._after(state, byte), is_needed=number == _START)
        self.set_cells(number, members := self._class(state, byte), target)
        if target == number and self._character is EMPTY and not state[0].nullable:
            known = self._looping[number] if number in self._looping else looping_leads(state[0])
            self._looping[number] = known | members & ASCII_BYTES
            self.loops[number] = kernel.loop_words(self._looping[number])

    def fewest_characters(self, state: _State, least: int) -> int:
        """How many more it takes to end, if that has to be `least` or more. The closing quote is one of them."""
        if (key := (state, max(least, 0))) not in self._fewest:
            current_arena().deadline.check()
            begins = int(state[1] is EPSILON)
            if least <= 0:
                found, rest = 0, state[1]
                for byte in shortest(state[0]) or b"":
                    found, rest = found + (rest is EPSILON), self._rest_of_character(rest, byte)
            elif (found := self.fewest_characters(state, 0)) < least:
                found, untried = NEVER, first_bytes(state[0])
                for byte in _LETTERS_FIRST:
                    if untried & BIT[byte] and found != least:
                        untried &= ~self._class(state, byte)
                        if (following := self._after(state, byte))[0] is not EMPTY:
                            found = min(found, begins + self.fewest_characters(following, least - begins))
            self._fewest[key] = found
        return self._fewest[key]

    def _class(self, state: _State, byte: int) -> int:
        if self._character is EMPTY:
            return byte_class(state[0], byte)
        return byte_class(state[0], byte) & byte_class(self._character if state[1] is EPSILON else state[1], byte)

    def _after(self, state: _State, byte: int) -> _State:
        if (rest := derive(state[0], byte)) is EMPTY or (rest.boolean and self._is_empty(rest)):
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
            self._witnesses = [found, *self._witnesses[: _MOST_WITNESSES - 1]]
        return found is None

    def _rest_of_character(self, pending: Node, byte: int) -> Node:
        return derive(self._character if pending is EPSILON else pending, byte)

    def _number(self, state: _State, *, is_needed: bool) -> int:
        if (number := self._numbers.get(state)) is not None:
            return number
        rest = state[0]
        if self._work > MOST_WALKED_STATES and not is_needed and rest is not EPSILON:
            return DEAD
        current_arena().deadline.check()
        self._work += STATES_FOR_INTERSECTION if rest.boolean else 1
        kind = kernel.CAN_END * rest.nullable | kernel.CAN_GO_ON * (first_bytes(rest) != 0)
        number = self._numbers[state] = self.add_state(
            first_bytes(rest), kind | kernel.BEGINS_CHARACTER * (state[1] is EPSILON)
        )
        self.states.append(state)
        return number


def _doubled(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    return np.concatenate([array, np.zeros_like(array)])


@lru_cache(maxsize=1024)
def _unknown_row(members: int) -> npt.NDArray[np.int16]:
    row = np.full(256, DEAD, np.int16)
    row[_bytes_in(members)] = UNKNOWN
    return row


@lru_cache(maxsize=1024)
def _bytes_in(members: int) -> npt.NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(np.frombuffer(members.to_bytes(32, "little"), np.uint8), bitorder="little"))
