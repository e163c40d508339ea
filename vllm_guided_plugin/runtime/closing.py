"""`guided_finish: "close"`: near the end of its budget, an output may only go where it can still end in time."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ..assembly.quotes import alternatives, common_start, verbatim_tokens
from ..bitmasks import allows, from_flags, set_bits
from ..language.arena import current_arena
from ..language.nodes import Node
from ..plan import Traits
from ..recognizer import tokens
from ..recognizer.destinations import NOWHERE, UNTRIED, Destinations
from ..recognizer.detours import longest_detour
from ..recognizer.endings import Endings
from ..recognizer.parses import ParseState
from ..recognizer.recognizer import Recognizer
from ..vocabulary import TokenCounter, Vocabulary
from .positions import Position

_NEVER = 1 << 30
# The token being chosen, and the stop token.
_RESERVED = 2
# In a grammar, tokens go in thousands of ways. This many are tried, and the rest are taken for the longest detour.
_MOST_STEPS = 600


class _Costs(NamedTuple):
    """Each token's group, with 0 for those not allowed, and how many more tokens are needed after one of each group."""

    groups: npt.NDArray[np.integer]
    needed: npt.NDArray[np.int64]
    # The masks so far, by which groups were too far from an ending.
    masks: dict[bytes, bytes]


class Closer:
    """`has_time` is a cheap bound. Only where that fails does `mask` work out the ending after every token."""

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary, traits: Traits, ending: frozenset[int]) -> None:
        self.recognizer, self.vocabulary, self.ending = recognizer, vocabulary, ending
        self.endings, self._counter = Endings(recognizer, vocabulary), TokenCounter(vocabulary)
        # Tokens that lead to one place are judged by one of them, but they can differ in what a guard has seen.
        self._slack = 2 * traits.can_run_out
        # The planner's count is exact, and shows what unique items add to the bound.
        shortest = self.endings.unguarded(recognizer.start()) or b""
        added = (traits.fewest_tokens or 0) - self._counter.count(shortest)
        detour = longest_detour(recognizer.root, self.endings.texts, vocabulary, traits.is_grammar)
        self._margin = detour + max(0, added) + _RESERVED
        # Only level upon level of a recursive rule takes more bytes to end.
        self._longest_usual_ending = len(shortest) + self._margin
        self._endings: dict[Position, bytes] = {}
        self._costs: dict[Position, _Costs] = {}

    def clear(self) -> None:
        self._endings, self._costs = {}, {}
        self.endings.clear()

    def has_time(self, position: Position, budget: int) -> bool:
        """Whether the output can end within `budget` tokens whichever comes next."""
        ending, spare = self._ending(position), budget - self._margin
        return len(ending) <= spare or (spare > 0 and self._counter.count(ending) <= spare)

    def mask(self, position: Position, budget: int, destinations: Destinations) -> bytes:
        """`budget` counts the token being chosen. One is kept for the stop token where that is possible."""
        mask, state = position.mask, position.state
        assert mask is not None and state is not None
        if len(ending := self._ending(position)) > self._longest_usual_ending:
            return self._straight_out(state, mask, ending)
        costs = self._costs.get(position) or self._work_out(position, destinations)
        too_far = costs.needed + _RESERVED > budget
        if not too_far[1:].any():
            return mask
        if (key := too_far.tobytes()) not in costs.masks:
            closing = from_flags((costs.groups > 0) & ~too_far[costs.groups])
            first = (self.vocabulary.fewest_tokens(self.endings.text(state) or b"") or [])[:1]
            set_bits(closing, [token for token in (*first, *self.ending) if allows(mask, token)], True)
            costs.masks[key] = bytes(closing) if any(closing) and closing != mask else mask
            current_arena().other_bytes += len(mask) * position.is_shared
        return costs.masks[key]

    def _ending(self, position: Position) -> bytes:
        ending = self._endings.get(position)
        if ending is None:
            ending = self.endings.unguarded(position.state or frozenset()) or b""
            if position.is_shared and len(ending) <= self._longest_usual_ending:
                self._endings[position] = ending
                current_arena().other_bytes += 150 + len(ending)
        return ending

    def _straight_out(self, state: ParseState, mask: bytes, ending: bytes) -> bytes:
        """Only the next token of the ending. It is too long to be checked anew for every token."""
        token = self._counter.first_token(ending)
        if token is None or not allows(mask, token):
            # It would repeat a member, or run into the last terminal.
            token = self._best_byte(state, mask)
        if token is None:
            return mask
        only = bytearray(len(mask))
        set_bits(only, [token], True)
        return mask if only == mask else bytes(only)

    def _best_byte(self, state: ParseState, mask: bytes) -> int | None:
        """The allowed token of one byte with the shortest ending, if possible one that spells no earlier member."""
        allowed, ranked = tokens.allowed(mask), []
        for token in set(allowed[self.vocabulary.lengths[allowed] == 1].tolist()) - self.ending:
            following = self.recognizer.after(state, self.vocabulary.tokens[token])
            if (ending := self.endings.unguarded(following)) is not None:
                may_repeat = any([parse.memory.at_risk() for parse in following if parse.memory])
                ranked.append((len(ending), may_repeat, token))
        return min(ranked)[-1] if ranked else None

    def _work_out(self, position: Position, destinations: Destinations) -> _Costs:
        assert position.mask is not None and position.state is not None
        allowed, data = tokens.allowed(position.mask), self.vocabulary.tokens
        allowed = allowed[~np.isin(allowed, list(self.ending))]
        is_quoted, quoted_bytes = self._quoted(position.state)
        reached = np.full(len(allowed), UNTRIED, np.int32)
        is_tried = ~is_quoted[allowed]
        reached[is_tried] = destinations.of(position.state, allowed[is_tried], _MOST_STEPS)
        example = np.zeros(reached.max(initial=NOWHERE) + 1, np.int64)
        example[reached] = allowed
        present = np.flatnonzero(np.bincount(reached))
        numbers = np.zeros(len(example), np.uint8 if len(present) < 255 else np.uint32)
        numbers[present] = np.arange(1, len(present) + 1)
        groups = np.zeros(len(data), numbers.dtype)
        groups[allowed] = numbers[reached]
        needed = [self._needed(self.recognizer.after(position.state, data[t])) for t in example[present].tolist()]
        if UNTRIED in present:
            needed[present.tolist().index(UNTRIED)] = self._needed(position.state) + (quoted_bytes or self._margin)
        costs = _Costs(groups, np.array([0, *needed]), {})
        if position.is_shared:
            self._costs[position] = costs
            current_arena().other_bytes += groups.nbytes + 500
        return costs

    def _quoted(self, state: ParseState) -> tuple[npt.NDArray[np.bool_], int]:
        """The tokens that go on with a common excerpt, too many to try, and the most that one adds to an ending."""
        flags, added = np.zeros(len(self.vocabulary.tokens), np.bool_), 0
        heads = [parse.head for parse in state if isinstance(parse.head, Node)]
        for excerpt in filter(None, [common_start(each) for head in heads for each in alternatives(head)]):
            flags |= verbatim_tokens(excerpt, self.vocabulary)
            added = max(added, excerpt.of.widest * max(excerpt.least, 1))
        return flags, added

    def _needed(self, state: ParseState) -> int:
        current_arena().deadline.check()
        ending = self.endings.text(state)
        if ending is None:
            return _NEVER
        # Another token to the same place may spell an earlier key, from which it takes one more to differ.
        memories = [parse.memory for parse in state if parse.memory]
        may_repeat = any([memory.text is not None and memory.seen.size > 0 for memory in memories])
        return self._counter.count(ending) + max(self._slack, may_repeat) * bool(ending)
