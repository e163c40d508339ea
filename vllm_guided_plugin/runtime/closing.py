"""`guided_finish: "close"`: near the end of its budget, an output may only go where it can still end in time."""

import weakref
from typing import Any

import numpy as np

from ..bitmasks import from_flags, set_bits, to_flags
from ..recognizer.endings import Endings
from .guide import Guide, Position

_NEVER = 1 << 30


class Closer:
    def __init__(self, guide: Guide) -> None:
        assert guide.cursor is not None
        self.guide, self.cursor = weakref.proxy(guide), guide.cursor
        self.endings = Endings(guide.cursor, guide.vocabulary)
        # Tokens that lead to one place are judged by one of them, but they can differ in what a guard has seen.
        self.slack = 2 * guide.plan.traits.can_run_out
        self._cache: dict[Any, Any] = {}

    def forget(self) -> None:
        self._cache = {}
        self.endings.forget()

    def mask(self, position: Position, budget: int) -> bytes:
        """`budget` counts the token being chosen. One is kept for the stop token where that is possible."""
        mask, threads = position.mask, position.threads
        assert mask is not None
        if threads is None or budget > self.endings.reach + self._distance(position):
            return mask
        groups, costs = self._costs(position)
        if costs.max() + 2 <= budget:
            return mask
        too_far = costs + 2 > budget
        key = position, too_far.tobytes()
        if key not in self._cache:
            closing = from_flags(to_flags(mask, len(groups)) & ~too_far[groups])
            set_bits(closing, (self.endings.tokens(threads) or [])[:1], True)
            set_bits(closing, [t for t in self.guide.ending if mask[t >> 3] >> (t & 7) & 1], True)
            found = self.guide.store.interned(bytes(closing))
            self._cache[key] = found if any(closing) and found != mask else mask
        return self._cache[key]

    def _distance(self, position: Position) -> int:
        if (position,) not in self._cache:
            self._cache[position,] = len(self.endings.text(position.threads or frozenset()) or b"")
        return self._cache[position,]

    def _costs(self, position: Position) -> tuple[Any, Any]:
        """Each allowed token's group, and how many more tokens an output needs after one of each group."""
        if position not in self._cache:
            assert position.mask is not None and position.threads is not None
            tokens = self.guide.vocabulary.tokens
            states = self.guide.destinations.of(position.threads) * to_flags(position.mask, len(tokens))
            states[list(self.guide.ending)] = 0
            example = np.zeros(states.max() + 1, np.int64)
            example[states] = np.arange(len(states))
            present = np.flatnonzero(np.bincount(states, minlength=1)[1:]) + 1
            numbers = np.zeros(len(example), np.uint8 if len(present) < 255 else np.uint32)
            numbers[present] = np.arange(1, len(present) + 1)
            costs = [0]
            for token in example[present].tolist():
                ending = self.endings.tokens(self.cursor.after(position.threads, tokens[token]))
                costs.append(_NEVER if ending is None else len(ending) + self.slack * bool(ending))
            self._cache[position] = numbers[states], np.array(costs)
            self.guide.store.bytes += numbers.itemsize * len(states) + 500
        return self._cache[position]
