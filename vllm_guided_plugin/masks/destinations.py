"""Where every token of the vocabulary takes a parse state.

States are numbered as they are met, which builds a finite automaton over bytes lazily (subset construction).
"""

from typing import Final, TypeAlias, final

import numpy as np
import numpy.typing as npt

from ..language.arena import current_arena
from ..language.automata import is_empty
from ..language.derivatives import BIT
from ..language.nodes import Node
from ..memory import footprint
from ..recognizer.clamping import without_high_limits
from ..recognizer.grammars import GrammarRecognizer
from ..recognizer.parses import Parse, ParseState, next_bytes
from ..recognizer.recognizer import Recognizer
from ..vocabulary import Vocabulary
from . import kernel
from .automaton import MOST_GUESSES, LazyAutomaton
from .kernel import DEAD, Steps
from .terminals import ALL_BYTES, byte_class
from .trie import ROOT, all_tokens

Ids: TypeAlias = npt.NDArray[np.int64]
# Where a token leads that is not allowed, and one that there was no time to follow.
NOWHERE: Final = DEAD
UNTRIED: Final = 1
# Up to this many tokens, it is quicker to follow each by itself.
_FEW: Final = 4000
# In a grammar, tokens go in thousands of ways. This many steps are taken for one state, by those that most tokens take.
_MOST_GRAMMAR_STEPS: Final = 600
_MOST_STATES: Final = kernel.STATE_BITS


@final
class Destinations(LazyAutomaton):
    """Its states keep their object states, but have no scopes and no high limits."""

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary) -> None:
        super().__init__(all_tokens(vocabulary))
        self.recognizer, self.vocabulary = recognizer, vocabulary
        self._is_grammar = isinstance(recognizer, GrammarRecognizer)
        self._states: list[ParseState] = [frozenset(), frozenset()]
        self._numbers: dict[ParseState, int] = {frozenset(): NOWHERE}
        self._steps: dict[int, int] = {}
        self._steps_left = 0
        self._skipped: list[int] = []
        self.add_state(ALL_BYTES, kernel.CAN_GO_ON)
        self.set_cells(UNTRIED, ALL_BYTES, UNTRIED)

    def is_full(self) -> bool:
        return len(self._states) > _MOST_STATES // 2

    def of(self, state: ParseState, tokens: Ids) -> npt.NDArray[np.int16]:
        """For each of these tokens, the number of the state that it leads to."""
        start = self._number(frozenset([parse.with_scopes(None) for parse in state]))
        if len(tokens) <= (_MOST_GRAMMAR_STEPS // 4 if self._is_grammar else _FEW):
            return np.array([self._follow(start, self.vocabulary.tokens[token]) for token in tokens.tolist()], np.int16)
        self._steps_left, self._skipped, self.guesses_left = (
            _MOST_GRAMMAR_STEPS,
            [],
            0 if self._is_grammar else MOST_GUESSES,
        )
        inside = self.walk(kernel.first_steps(self.trie.children(np.array([ROOT])), start), 1 << 30).inside
        # Another state's walk may have time for them.
        self.rows.reshape(-1)[self._skipped] = kernel.UNKNOWN
        return self.trie.by_token(kernel.nodes_of(inside), kernel.states_of(inside).astype(np.int16)).take(tokens)

    def fill(self, cells: list[int], waiting: Steps) -> None:
        if not self._is_grammar:
            super().fill(cells, waiting)
            return
        nodes = kernel.nodes_of(waiting)
        asked, inverse = np.unique(kernel.states_of(waiting) << 8 | self.trie.labels[nodes], return_inverse=True)
        by_use = asked[np.argsort(-np.bincount(inverse, np.asarray(self.trie.sizes)[nodes]), kind="stable")].tolist()
        cells = [cell for cell in by_use if self.rows[cell >> 8, cell & 255] < DEAD]
        count = min(len(cells), self._steps_left // 2)
        self._steps_left -= count
        super().fill(cells[:count], waiting)
        self._skipped += cells[count:]
        self.rows.reshape(-1)[cells[count:]] = UNTRIED

    def fill_cell(self, number: int, byte: int) -> None:
        members = BIT[byte] if self._is_grammar else ALL_BYTES
        for parse in self._states[number]:
            if isinstance(rest := parse.lexer_state, Node):
                members &= byte_class(rest, byte)
            else:
                members &= BIT[byte] if next_bytes(rest) & BIT[byte] else ~next_bytes(rest)
        self.set_cells(number, members, self._step(number, byte))

    def _number(self, reached: ParseState) -> int:
        parses = []
        for parse in reached:
            if not isinstance(rest := parse.lexer_state, Node):
                parses.append(parse)
            elif not is_empty(rest):
                parses.append(
                    Parse(rest if self._is_grammar else without_high_limits(rest), parse.stack, parse.objects, None)
                )
        state = frozenset(parses)
        if (number := self._numbers.get(state)) is None:
            if len(self._states) == _MOST_STATES:
                return UNTRIED
            current_arena().deadline.check()
            wanted = ALL_BYTES if self._is_grammar else 0
            for parse in state:
                wanted |= next_bytes(parse.lexer_state)
            number = self._numbers[state] = self.add_state(wanted, kernel.CAN_GO_ON)
            self._states.append(state)
            self.recognizer.tables.grown += footprint(state) + 2 * self.rows[0].nbytes
        return number

    def _step(self, number: int, byte: int) -> int:
        if (following := self._steps.get(number << 8 | byte)) is None:
            following = self._number(self.recognizer.after(self._states[number], bytes([byte]), remember=False))
            self._steps[number << 8 | byte] = following
        return following

    def _follow(self, number: int, data: bytes) -> int:
        for byte in data:
            if (number := self._step(number, byte)) <= UNTRIED:
                break
        return number if data else NOWHERE
