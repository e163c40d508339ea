"""The positive numbers of an interval, written with an exponent."""

from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from math import lcm
from typing import NamedTuple

from ....language.nodes import EMPTY, EPSILON, Node, alt, optional, repeat, seq, text
from ....limits import MOST_MANTISSA_DECIMALS
from ..shapes import Numbers
from .decimals import DIGIT, DOUBLE_DIGITS, by_first_digit, decade, places, regex, significand

# The significant digits before the point: none in 0.5e-3, one in 6.626e-34, four in 2400e6.
_WHOLE_DIGITS = (1, 0, 2, 3, 4)
# For the remainders of a step, in a normalised mantissa and in each other kind.
_STATES, _FEWER_STATES = 300, 30


def scientific(low: Fraction, high: Fraction, shape: Numbers) -> Node:
    """The numbers from `low` to `high` that meet the shape's steps. Only after one digit has an exponent three."""
    options = []
    for span in _spans(low, high):
        for whole in _WHOLE_DIGITS:
            most = 999 if whole == 1 else 99
            powers = range(max(span.first - whole + 1, -most), min(span.last - whole + 1, most) + 1)
            if powers:
                options.append(_Mantissas(whole, powers, shape).starting(span.lowest, span.highest))
    return alt(*options)


@lru_cache(maxsize=1024)
def exponents(powers: range, width: int = 3) -> Node:
    """The letter, the sign and one of these powers, padded with zeros to at most `width` digits."""
    negative = _padded(max(1, 1 - powers.stop), -powers.start, width)
    others = _padded(max(0, powers.start), powers.stop - 1, width)
    return seq(regex("[eE]"), alt(seq(text("-"), negative), seq(optional(text("+")), others)))


def trailing_zeros(*, after_point: bool) -> Node:
    zero = text("0")
    if after_point:
        return repeat(zero, 0, MOST_MANTISSA_DECIMALS)
    return optional(seq(text("."), repeat(zero, 1, MOST_MANTISSA_DECIMALS)))


class _Span(NamedTuple):
    """The decades from `first` to `last`, in which a significand lies between two others. None is no bound."""

    first: int
    last: int
    lowest: str = ""
    highest: str | None = None


def _spans(low: Fraction, high: Fraction) -> list[_Span]:
    if low > high:
        return []
    first, last, lowest, highest = decade(low), decade(high), significand(low), significand(high)
    if first == last:
        return [_Span(first, last, lowest, highest)]
    if lowest == "1":
        return [_Span(first, last - 1), _Span(last, last, highest=highest)]
    return [_Span(first, first, lowest), _Span(first + 1, last - 1), _Span(last, last, highest=highest)]


class _Mantissas:
    """Mantissas with `whole` significant digits before the point, each followed by the `powers` that suit it."""

    def __init__(self, whole: int, powers: range, shape: Numbers) -> None:
        self.whole, self.powers, self.shape = whole, powers, shape
        steps = [*filter(None, [shape.step]), *shape.not_steps]
        self.has_steps = bool(steps)
        self.modulus = lcm(*(int(step * 10 ** places(step)) for step in steps))
        self.most_digits = self._most_digits()
        self._endings: dict[tuple[int, int], Node] = {}
        self.states: dict[tuple[int, str, str | None, int], Node] = {}

    def starting(self, lowest: str, highest: str | None) -> Node:
        return seq(EPSILON if self.whole else text("0"), self._digits(0, lowest, highest, 0))

    def _most_digits(self) -> int:
        if not self.has_steps:
            return self.whole + MOST_MANTISSA_DECIMALS
        budget = _STATES if self.whole == 1 else _FEWER_STATES
        # Rounding adds no decimals, but it does change a remainder.
        digits = DOUBLE_DIGITS + 2 * (self.modulus == 1 and not self.shape.not_steps)
        states = accumulate(min(10**written, self.modulus) for written in range(digits))
        most = sum(count <= budget for count in states)
        if self.shape.step and self.whole != 1:
            # Otherwise a model that wants 19.995 where cents are asked for would be led to 19.995e1.
            return min(most, self.whole + places(self.shape.step))
        return most

    def _digits(self, written: int, lowest: str, highest: str | None, remainder: int) -> Node:
        """One or more digits and the exponent. `lowest` and `highest` are what is left of the bounds."""
        if written == self.most_digits or highest == "":
            return EMPTY
        if (key := (written, lowest, highest, remainder)) not in self.states:
            rests: dict[int, Node] = {}
            for digit in "0123456789"[not written :]:
                if digit >= lowest[:1] and (highest is None or digit <= highest[0]):
                    low = lowest[1:] if digit == lowest[:1] else ""
                    high = highest[1:] if highest and digit == highest[0] else None
                    next_remainder = (10 * remainder + int(digit)) % self.modulus
                    rests[int(digit)] = self._after(digit, written + 1, low, high, next_remainder)
            self.states[key] = seq(text(".") if written == self.whole else EPSILON, by_first_digit(rests))
        return self.states[key]

    def _after(self, digit: str, written: int, lowest: str, highest: str | None, remainder: int) -> Node:
        owed, is_after_point = max(0, self.whole - written), written > self.whole
        if not self.has_steps and not lowest and highest is None:
            decimals = repeat(DIGIT, 0 if is_after_point else 1, MOST_MANTISSA_DECIMALS)
            fraction = decimals if is_after_point else optional(seq(text("."), decimals))
            return seq(repeat(DIGIT, owed, owed), fraction, self._exponents(self.powers))
        more = self._digits(written, lowest, highest, remainder)
        if digit == "0" or lowest:
            return more
        if (written, remainder) not in self._endings:
            exponent = self._exponents(self._powers_for(written, remainder))
            self._endings[written, remainder] = seq(
                text("0" * owed), trailing_zeros(after_point=is_after_point), exponent
            )
        return alt(more, self._endings[written, remainder])

    def _exponents(self, powers: range) -> Node:
        return exponents(powers, 3 if self.whole == 1 else 2)

    def _powers_for(self, written: int, remainder: int) -> range:
        """Those that meet the steps. What is a multiple with one power is a multiple with every higher one."""

        def first_multiple(step: Fraction) -> int:
            modulus = int(step * 10 ** places(step))
            zeros = next((n for n in range(modulus.bit_length()) if remainder * 10**n % modulus == 0), None)
            return self.powers.stop if zeros is None else zeros - places(step) + written - self.whole

        start = max(self.powers.start, first_multiple(self.shape.step)) if self.shape.step else self.powers.start
        return range(start, min([self.powers.stop, *map(first_multiple, self.shape.not_steps)]))


def _padded(low: int, high: int, width: int) -> Node:
    """The integers from `low` to `high`, each with any number of digits up to `width`."""
    if low > high:
        return EMPTY
    if low == 0 and high >= 10**width - 1:
        return repeat(DIGIT, 1, width)
    return alt(*(_exactly(low, high, length) for length in range(1, width + 1)))


@lru_cache(maxsize=4096)
def _exactly(low: int, high: int, length: int) -> Node:
    if high < 0 or low >= 10**length:
        return EMPTY
    if low <= 0 and high >= 10**length - 1:
        return repeat(DIGIT, length, length)
    unit, rests = 10 ** (length - 1), dict[int, Node]()
    for digit in range(10):
        rests[digit] = _exactly(max(0, low - digit * unit), min(unit, high - digit * unit), length - 1)
    return by_first_digit(rests)
