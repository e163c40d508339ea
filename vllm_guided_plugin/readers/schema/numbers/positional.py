"""The unsigned numbers of an interval, written without an exponent."""

from decimal import Decimal
from fractions import Fraction
from math import ceil, floor

from ....language.nodes import EMPTY, EPSILON, Node, alt, optional, repeat, seq, text, words
from ....limits import MOST_DECIMALS, MOST_MULTIPLE_STATES, MOST_WHOLE_DIGITS
from ..shapes import exact
from .decimals import DIGIT, DOUBLE_DIGITS, by_first_digit, decade, places, regex

FRACTION = optional(seq(text("."), repeat(DIGIT, 1, MOST_DECIMALS)))
# Enough for any 64-bit integer.
_INTEGER_DIGITS = 20
_LAST_PLACE = Fraction(1, 10**MOST_DECIMALS)


class Positional:
    """The unsigned numbers from `low` to `high`, digit by digit, scaled by a power of ten to integers."""

    def __init__(self, low: Fraction, high: Fraction | None, step: Fraction | None, *, integer: bool) -> None:
        self.step, self.integer = step, integer
        self.high = high and floor(high / _LAST_PLACE) * _LAST_PLACE
        # The numbers just above zero, which as an interval would take a state for each place.
        self.tiny = EMPTY
        if 0 < low <= _LAST_PLACE and not step and self.high != 0:
            zeros = max(0, -decade(self.high)) if self.high else 0
            self.tiny = seq(
                text("0."), repeat(text("0"), zeros, MOST_DECIMALS - 1), regex(rf"[1-9]\d{{0,{MOST_DECIMALS - 1}}}")
            )
            low = Fraction(1, 10**zeros)
        self.low = ceil(low / _LAST_PLACE) * _LAST_PLACE
        self.places = places(step) if step else max(places(self.low), places(self.high))
        self.modulus = int(step * 10**self.places) if step else 1
        self.states: dict[tuple[int, int, int | None, int], Node] = {}
        self.is_cut, self.covered = False, 0

    def language(self) -> Node:
        scale = 10**self.places
        if self.high is not None and self.low > self.high:
            return EMPTY
        low, high = ceil(self.low * scale), None if self.high is None else floor(self.high * scale)
        first = len(str(low // scale))
        last = max(MOST_WHOLE_DIGITS, min(first + 1, 308))
        if self.modulus > 1:
            most = 10 ** (_INTEGER_DIGITS if self.integer else DOUBLE_DIGITS) - 1
            high = most if high is None else min(high, most)
        bounded = high is not None and high < 10**last * scale
        if high is not None and bounded:
            last = len(str(high // scale))
        options, length = [], first
        while length <= last:
            if self.modulus == 1 and first < length < last:
                options.append(seq(regex("[1-9]"), repeat(DIGIT, length - 1, last - bounded - 1), self._free()))
                length = last + (not bounded)
                continue
            if len(self.states) > MOST_MULTIPLE_STATES and self.modulus > 1:
                self.is_cut = True
                break
            smallest = max(low, 10 ** (length - 1) * scale if length > 1 else 0)
            options.append(self._rest(length + self.places, smallest, high, 0))
            length += 1
        self.covered = length - 1 if self.integer else min(length - 1, max(0, DOUBLE_DIGITS - self.places))
        node = alt(*options, self.tiny)
        return alt(node, self._first_multiples()) if self.is_cut or node is EMPTY else node

    def _free(self) -> Node:
        """What may follow the whole part when no bound is near and every value is a multiple."""
        return self._rest(self.places, 0, None, 0)

    def _rest(self, left: int, low: int, high: int | None, residue: int) -> Node:
        """`left` more digits, whose value is within the bounds and has this residue."""
        high = None if high is None or high >= 10**left else high
        low = max(low, 0)
        if (high is not None and high < low) or low >= 10**left or residue >= 10**left:
            return EMPTY
        key = left, low, high, residue
        if key not in self.states:
            self.states[key] = self._digit(*key)
        return self.states[key]

    def _digit(self, left: int, low: int, high: int | None, residue: int) -> Node:
        point = text(".") if left == self.places else EPSILON
        if self.integer and not left:
            return EPSILON
        if not low and high is None and not self.step:
            whole = seq(repeat(DIGIT, left - self.places, left - self.places), FRACTION)
            return whole if left >= self.places else repeat(DIGIT, 0, MOST_DECIMALS)
        if not left:
            return optional(seq(point, repeat(text("0"), 1, MOST_DECIMALS)))
        unit, rests = 10 ** (left - 1), dict[int, Node]()
        for digit in range(10):
            below = None if high is None else high - digit * unit
            rests[digit] = self._rest(left - 1, low - digit * unit, below, (residue - digit * unit) % self.modulus)
        more = seq(point, by_first_digit(rests))
        return optional(more) if left <= self.places and not low and not residue else more

    def _first_multiples(self) -> Node:
        if not self.step:
            return EMPTY
        start = ceil(self.low / self.step)
        values = [count * self.step for count in range(start, start + 100)]
        spelled = [
            str(value) if value.denominator == 1 else format(Decimal(repr(float(value))), "f")
            for value in values
            if (self.high is None or value <= self.high)
            and (value.denominator == 1 or (value < 10**DOUBLE_DIGITS and exact(float(value)) == value))
        ]
        self.is_cut = self.is_cut or bool(spelled)
        return words(spelled)
