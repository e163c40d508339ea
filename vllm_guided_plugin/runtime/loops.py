"""Leads an output out of a loop, for `guided_finish: "close"`.

A loop is a run of tokens that the output has just written several times over. One more lap of it is read ahead, to find
the point that is nearest to an ending: after an array's item, say. There the output has to take the shortest ending,
but only until the loop cannot go on. After that the model is free again.
"""

import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..bitmasks import Mask, allows, from_flags, to_flags
from ..masks.suspects import whole_index
from ..recognizer.parses import ParseState
from ..recognizer.sorted_texts import starting_with
from .closing import Closer

# A number or a gap ends with any other byte, so no one way out has to be chosen for the model.
_RUNS = (string.digits.encode(), b" \t\n\r")


class Repetition(NamedTuple):
    """What counts as a loop: from `shortest` to `longest` tokens, `times` in a row."""

    shortest: int
    longest: int
    times: int

    def lap(self, tokens: Sequence[int], start: int = 0) -> Sequence[int]:
        """The tokens of the loop that these end in, if there is one after `start`."""
        for size in range(self.shortest, min(self.longest, (len(tokens) - start) // self.times) + 1):
            span = size * self.times
            if tokens[-1] == tokens[-1 - size] and tokens[-span:-size] == tokens[size - span :]:
                return tokens[-size:]
        return ()


# For an output that has been cut, and whose request did not say what a loop is.
PLAIN_LOOP = Repetition(shortest=4, longest=64, times=3)


class _Exit(NamedTuple):
    """The way out of a loop: the `tokens` that the model is expected to write by itself, then the `text` it has to."""

    tokens: Sequence[int]
    # Empty where the output has to stop.
    text: bytes


class LoopBreaker:
    """For one output. It must be asked for every mask in turn, inside the plan's arena.

    It looks only at the tokens after the first `start`, and not before there are `earliest` in all.
    """

    def __init__(self, closer: Closer, repetition: Repetition, start: int, earliest: int) -> None:
        self._closer, self._repetition, self._start, self._earliest = closer, repetition, start, earliest
        # By the output's length, so that a draft which is taken back leaves no trace.
        self._exits: dict[int, _Exit] = {}
        # The output's length when a mask was first changed.
        self.acted_at: int | None = None

    def mask(self, state: ParseState, tokens: list[int], mask: Mask) -> Mask:
        """The mask after `tokens`, without those that go round a loop again. It is never left empty."""
        narrowed = self._narrowed(state, tokens, dense := mask.dense())
        is_changed = narrowed is not None and narrowed != dense
        if self.acted_at is None or self.acted_at >= len(tokens):
            self.acted_at = len(tokens) if is_changed else None
        return Mask(narrowed) if narrowed and is_changed else mask

    def _narrowed(self, state: ParseState, tokens: list[int], mask: bytes) -> bytes | None:
        self._exits.pop(len(tokens), None)
        way = self._rest_of_exit(tokens)
        if way is None and len(tokens) >= self._earliest and (lap := self._repetition.lap(tokens, self._start)):
            text = b"".join([self._closer.vocabulary.tokens[token] for token in lap])
            if not text or self._after(state, text) is None or self._is_demanded(state, text):
                return None
            if without_run := self._without_run(state, text, mask):
                return without_run
            way = self._exit(state, lap, text)
        if way is None:
            return None
        self._exits[len(tokens)] = way
        return None if way.tokens else self._only(way.text, mask)

    def _rest_of_exit(self, tokens: list[int]) -> _Exit | None:
        """What the last token has left of the exit before it. None if that is over, or the model has left the loop."""
        if (way := self._exits.get(len(tokens) - 1)) is None:
            return None
        if way.tokens:
            return _Exit(way.tokens[1:], way.text) if way.tokens[0] == tokens[-1] else None
        written = self._closer.vocabulary.tokens[tokens[-1]]
        is_under_way = way.text.startswith(written) and way.text != written
        return _Exit((), way.text[len(written) :]) if is_under_way else None

    def _is_demanded(self, state: ParseState, lap: bytes) -> bool:
        """Whether another lap brings the end nearer, as it does under `minItems` or in `0{20}`."""
        return self._distance(self._after(state, lap)) < self._distance(state)

    def _without_run(self, state: ParseState, lap: bytes, mask: bytes) -> bytes | None:
        """For a loop of digits or of whitespace, other than in free text: the tokens that start with anything else."""
        run = next((run for run in _RUNS if not lap.strip(run)), None)
        if run is None or self._after(state, b"x") is not None:
            return None
        vocabulary = self._closer.vocabulary
        flags = to_flags(mask, len(vocabulary.tokens)) & ~np.isin(vocabulary.first_bytes, list(run))
        return from_flags(flags) if flags.any() else None

    def _exit(self, state: ParseState, lap: Sequence[int], text: bytes) -> _Exit | None:
        states = [state]
        for byte in text:
            states.append(self._closer.recognizer.after(states[-1], bytes([byte])))
        distances = list(map(self._distance, states))
        turn = distances.index(min(distances))
        if (ending := self._closer.endings.text(states[turn])) is None:
            return None
        # A loop that nests has to close what it has opened.
        length = min(len(ending), 1 + (distances[-1] - distances[0]) * self._repetition.times)
        outside = self._after(states[turn], ending[:length]) if length else None
        while outside and length < len(ending) and self._after(outside, text[turn:] + text[:turn]):
            outside, length = self._after(outside, ending[length : length + 1]), length + 1
        # The token in which the turn lies is the first that cannot be left to the model.
        count = done = 0
        while done + (size := len(self._closer.vocabulary.tokens[lap[count]])) <= turn:
            count, done = count + 1, done + size
        return _Exit(lap[:count], text[done:turn] + ending[:length])

    def _only(self, text: bytes, mask: bytes) -> bytes | None:
        """The allowed tokens that write the start of `text`, or all of it and more."""
        vocabulary, wanted = self._closer.vocabulary, list(self._closer.ending)
        if text:
            starts = [text[:length] for length in range(1, min(len(text), vocabulary.longest + 1))]
            longer = starting_with(whole_index(vocabulary, b"").texts, text)
            wanted = [token for data in (*starts, *longer) for token in vocabulary.ids.get(data, ())]
        allowed = tuple([token for token in wanted if allows(mask, token)])
        return Mask(bytes(len(mask)), allowed).dense() if allowed else None

    def _after(self, state: ParseState, text: bytes) -> ParseState | None:
        following = self._closer.recognizer.after(state, text)
        return following if self._closer.endings.unguarded(following) is not None else None

    def _distance(self, state: ParseState | None) -> int:
        """The bytes that it takes to end the output."""
        return len(self._closer.endings.unguarded(state or frozenset()) or b"")
