"""Where every token of the vocabulary takes a parse state.

States are numbered as they are met, which builds a finite automaton over bytes lazily (subset construction). numpy
then runs all tokens through it together, a column of bytes at a time.
"""

from functools import lru_cache

import numpy as np
import numpy.typing as npt

from ..language.arena import current_arena
from ..language.automata import is_empty
from ..language.derivatives import derive, leading_parts
from ..language.nodes import Node, text
from ..vocabulary import Vocabulary
from .grammars import GrammarRecognizer
from .names import Prefix
from .parses import Parse, ParseState
from .recognizer import Recognizer

Ids = npt.NDArray[np.int64]
# Where a token leads that is not allowed, and one that there was no time to follow.
NOWHERE, UNTRIED = 0, 1
_UNKNOWN = -1
# Up to this many tokens, it is quicker to follow each by itself.
_FEW = 4000


class Destinations:
    """Its states keep their ledgers, but have no memory: repeats go unnoticed."""

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary) -> None:
        self.recognizer, self.vocabulary = recognizer, vocabulary
        self.states: list[ParseState] = [frozenset(), frozenset()]
        self._numbers = {self.states[NOWHERE]: NOWHERE}
        self._table = np.repeat(np.array([[NOWHERE], [UNTRIED]], np.int32), 256, axis=1)
        self._is_expanded = [True, True]
        self._steps: dict[tuple[int, int], int] = {}
        self._classes: dict[frozenset[Node], list[list[int]]] = {}

    def of(self, state: ParseState, tokens: Ids, most_steps: int = 1 << 30) -> npt.NDArray[np.int32]:
        """For each of these tokens, the number of the state that it leads to.

        In a grammar, only `most_steps` new steps are taken, and first those that the most tokens take.
        """
        start = self._number(frozenset(parse._replace(memory=None) for parse in state))
        is_grammar = isinstance(self.recognizer, GrammarRecognizer)
        if len(tokens) <= (_FEW if not is_grammar else min(_FEW, most_steps // 4)):
            return np.array([self._follow(start, self.vocabulary.tokens[token]) for token in tokens.tolist()], np.int32)
        order, columns = token_columns(self.vocabulary)
        states = np.zeros(len(self.vocabulary.tokens), np.int32)
        states[tokens] = start
        states = states[order]
        for column in columns:
            current = states[: len(column)]
            if is_grammar:
                most_steps -= self._take_steps(current * 256 + column, most_steps // 2)
            for number in [] if is_grammar else np.flatnonzero(np.bincount(current)).tolist():
                if not self._is_expanded[number]:
                    self._expand(number)
            following = self._table.take(current * 256 + column)
            current[:] = np.where(following == _UNKNOWN, UNTRIED, following) if is_grammar else following
        found = np.zeros(len(self.vocabulary.tokens), np.int32)
        found[order] = states
        return found[tokens]

    def _number(self, state: ParseState) -> int:
        state = frozenset(filter(_can_go_on, state))
        if state not in self._numbers:
            current_arena().deadline.check()
            self._numbers[state] = len(self.states)
            self.states.append(state)
            self._is_expanded.append(False)
            current_arena().other_bytes += 2600 + 150 * len(state)
            if len(self.states) > len(self._table):
                self._table = np.concatenate([self._table, np.full_like(self._table, _UNKNOWN)])
        return self._numbers[state]

    def _step(self, number: int, byte: int) -> int:
        return self._number(self.recognizer.after(self.states[number], bytes([byte]), remember=False))

    def _follow(self, number: int, data: bytes) -> int:
        steps = self._steps
        for byte in data:
            following = steps.get((number, byte))
            if following is None:
                following = steps[number, byte] = self._step(number, byte)
                current_arena().other_bytes += 150
            if not (number := following):
                break
        return number if data else NOWHERE

    def _take_steps(self, cells: npt.NDArray[np.int32], most: int) -> int:
        cells, counts = np.unique(cells[self._table.take(cells) == _UNKNOWN], return_counts=True)
        for cell in cells[np.argsort(-counts, kind="stable")[:most]].tolist():
            target = self._step(*divmod(cell, 256))
            self._table[divmod(cell, 256)] = target
        return min(most, len(cells))

    def _expand(self, number: int) -> None:
        leaves = frozenset().union(*(_leaves(parse.head) for parse in self.states[number]))
        if leaves not in self._classes:
            alike: dict[tuple[Node, ...], list[int]] = {}
            for byte in range(256):
                alike.setdefault(tuple([derive(leaf, byte) for leaf in leaves]), []).append(byte)
            self._classes[leaves] = list(alike.values())
        for members in self._classes[leaves]:
            target = self._step(number, members[0])
            self._table[number, members] = target
        self._is_expanded[number] = True


def _can_go_on(parse: Parse) -> bool:
    return not (isinstance(parse.head, Node) and is_empty(parse.head))


def _leaves(head: object) -> frozenset[Node]:
    """The literals and classes that tell the next bytes apart."""
    if type(head) is Prefix:
        return frozenset(text(rest[:1]) for rest, _ in head.rests())
    if not isinstance(head, Node):
        return frozenset([text(head[:1])] if isinstance(head, bytes) else [])
    if _leaves not in head.memo:
        head.memo[_leaves] = frozenset().union(*map(_leaves, leading_parts(head))) if head.parts else frozenset([head])
    return head.memo[_leaves]


@lru_cache(maxsize=8)
def first_bytes(vocabulary: Vocabulary) -> npt.NDArray[np.uint8]:
    order, columns = token_columns(vocabulary)
    found = np.zeros(len(vocabulary.tokens), np.uint8)
    found[order] = columns[0]
    return found


@lru_cache(maxsize=8)
def token_columns(vocabulary: Vocabulary) -> tuple[Ids, list[npt.NDArray[np.uint8]]]:
    """The tokens from longest to shortest, and the first, second, ... bytes of all that have one."""
    lengths = vocabulary.lengths
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    data, starts = np.frombuffer(b"".join(vocabulary.tokens), np.uint8), (np.cumsum(lengths) - lengths)[order]
    return order, [data[starts[: np.count_nonzero(lengths > i)] + i] for i in range(vocabulary.longest)]
