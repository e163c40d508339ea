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
from .names import Prefix
from .parses import Parse, ParseState
from .recognizer import Recognizer

Ids = npt.NDArray[np.int64]
NOWHERE = 0
_UNKNOWN = -1
# Up to this many tokens, it is quicker to follow each by itself.
_FEW = 4000


class Destinations:
    """Its states keep their ledgers, but have no memory: repeats go unnoticed."""

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary) -> None:
        self.recognizer, self.vocabulary = recognizer, vocabulary
        self.states: list[ParseState] = [frozenset()]
        self._numbers = {self.states[NOWHERE]: NOWHERE}
        self._table = np.zeros((1, 256), np.int32)
        self._is_expanded = [True]
        self._steps: dict[tuple[int, int], int] = {}
        self._classes: dict[frozenset[Node], list[list[int]]] = {}

    def of(self, state: ParseState, tokens: Ids) -> npt.NDArray[np.int32]:
        """For each of these tokens, the number of the state that it leads to."""
        start = self._number(frozenset(parse._replace(memory=None) for parse in state))
        if len(tokens) <= _FEW:
            return np.array([self._follow(start, self.vocabulary.tokens[token]) for token in tokens.tolist()], np.int32)
        order, columns = token_columns(self.vocabulary)
        states = np.full(len(order), start, np.int32)
        for column in columns:
            current = states[: len(column)]
            for number in np.flatnonzero(np.bincount(current)).tolist():
                if not self._is_expanded[number]:
                    self._expand(number)
            current[:] = self._table.take(current * 256 + column)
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
    return parse.is_live and not (isinstance(parse.head, Node) and is_empty(parse.head))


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
def token_columns(vocabulary: Vocabulary) -> tuple[Ids, list[npt.NDArray[np.uint8]]]:
    """The tokens from longest to shortest, and the first, second, ... bytes of all that have one."""
    lengths = vocabulary.lengths
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    data, starts = np.frombuffer(b"".join(vocabulary.tokens), np.uint8), (np.cumsum(lengths) - lengths)[order]
    return order, [data[starts[: np.count_nonzero(lengths > i)] + i] for i in range(vocabulary.longest)]
