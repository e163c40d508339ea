"""The spellings of the numbers in a shape.

Clients read a fraction into a double, so a spelling must still be right after rounding: exclusive bounds are kept
at a distance, and multiples have at most 15 digits.
"""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from math import ceil, floor
from sys import float_info

from ...language import charset
from ...language.automata import intersect
from ...language.nodes import ANY_CHAR, EMPTY, EPSILON, Node, alt, chars, optional, repeat, seq, text, words
from ...language.reading import Reading
from ..regex import read_regex
from .shapes import Bound, Numbers, exact

# With a two-digit exponent on top, this many digits still make a finite double.
_WHOLE_DIGITS = 200
_DOUBLE_DIGITS = 15
_INTEGER_DIGITS = 19
_STEP_STATES = 500
# Far more than a double holds. The bound is there so that a model which loops on a digit comes to an end.
_DECIMALS = 100
_DIGIT = chars(charset.of("0123456789"))
_FRACTION = optional(seq(text("."), repeat(_DIGIT, 1, _DECIMALS)))
_ONE = Fraction(1)


@cache
def _regex(source: str) -> Node:
    return read_regex(f"(?a){source}", Reading())


@lru_cache(maxsize=256)
def number_language(shape: Numbers, canonical: bool) -> tuple[Node, bool]:
    """The spellings, and whether large multiples had to be left out.

    A `canonical` number has no exponent, no negative zero and no trailing zero but that of `.0`.
    """
    if shape.values is not None:
        return words(spelled for value in shape.values for spelled in _spellings(value, shape.integer)), False
    plain = canonical or bool(shape.not_steps)
    if shape == Numbers() and not plain:
        fraction = rf"(?:\.\d{{1,{_DECIMALS}}})?"
        usual = rf"(?:0|[1-9]\d{{0,{_WHOLE_DIGITS - 1}}}){fraction}(?:[eE][+-]?\d\d?)?"
        return _regex(rf"-?(?:{usual}|[1-9]{fraction}[eE](?:-[0-3]\d\d|\+?(?:[0-2]\d\d|30[0-7])))"), False
    options, cut = [], False
    for low, high in _intervals(shape):
        for sign, near, far in (("", low, high), ("-", _minus(high), _minus(low))):
            if far is None or far > 0 or (far == 0 and not sign):
                digits = _Digits(max(near or Fraction(0), Fraction(0)), far, shape.step, shape.integer)
                exponents = EMPTY if plain or shape.integer else digits.scientific()
                options.append(seq(text(sign), alt(digits.plain(), exponents)))
                cut = cut or digits.cut
    wanted, unwanted = [alt(*options, EMPTY if plain or shape.integer else _extreme_bounds(shape))], []
    if plain and not shape.integer:
        wanted.append(repeat(ANY_CHAR, 0, _DOUBLE_DIGITS + 1))
    if canonical:
        wanted.append(_regex(r"0(?:\.0)?|-?[1-9]\d*(?:\.0)?|-?\d+\.\d*[1-9]"))
    largest = max(abs(shape.low.value), abs(shape.high.value)) if shape.low and shape.high else None
    for step in shape.not_steps:
        digits = _Digits(Fraction(0), largest, step, False)
        unwanted.append(seq(optional(text("-")), digits.plain()))
        # Past the digits that were covered, a multiple would go unnoticed.
        wanted.append(seq(optional(text("-")), repeat(_DIGIT, 1, digits.covered), _FRACTION))
        cut = cut or digits.cut
    return intersect(wanted, unwanted), cut


def _extreme_bounds(shape: Numbers) -> Node:
    """Bounds such as 5e-324, whose exponents are longer than those of the numbers between them."""
    values = [float(bound.value) for bound in (shape.low, shape.high) if bound and abs(bound.value) <= float_info.max]
    spelled = [repr(value) for value in values if "e" in repr(value) and shape.holds(value)]
    return words(each for text in spelled for each in (text, text.replace("+", ""), text.replace("+", "").upper()))


def _minus(value: Fraction | None) -> Fraction | None:
    return None if value is None else -value


def _spellings(value: float, integer: bool) -> Iterator[str]:
    if value % 1 == 0 and (integer or isinstance(value, int) or abs(value) < 10**_DOUBLE_DIGITS):
        yield str(int(value))
    if not integer and isinstance(value, float):
        yield repr(value)
    elif not integer and abs(value) < 10**_DOUBLE_DIGITS:
        yield f"{value}.0"


def _intervals(shape: Numbers) -> Iterator[tuple[Fraction | None, Fraction | None]]:
    """Closed intervals, around the excluded values."""

    def inward(bound: Bound | None, direction: int) -> Fraction | None:
        if bound is None or not bound.exclusive:
            return bound and bound.value
        if shape.step:
            return (floor(direction * bound.value / shape.step) + 1) * shape.step * direction
        exponent = _decade(abs(bound.value)) - _DOUBLE_DIGITS + 1 if bound.value else -30
        return bound.value + direction * Fraction(10) ** exponent

    low, high = inward(shape.low, 1), inward(shape.high, -1)
    for hole in sorted({exact(value) for value in shape.excluded}):
        below, above = inward(Bound(hole, True), -1), inward(Bound(hole, True), 1)
        assert below is not None and above is not None
        yield low, below if high is None else min(below, high)
        low = above if low is None else max(above, low)
    yield low, high


def _decade(value: Fraction) -> int:
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess if Fraction(10) ** guess <= value else guess - 1


def _decimals(value: Fraction | None) -> int:
    places = 0
    while value and (10**places) % value.denominator:
        places += 1
    return places


class _Digits:
    """The unsigned numbers from `low` to `high`, digit by digit, scaled by a power of ten to integers."""

    def __init__(self, low: Fraction, high: Fraction | None, step: Fraction | None, integer: bool) -> None:
        self.low, self.high, self.step, self.integer = low, high, step, integer
        self.places = _decimals(step) if step else max(_decimals(low), _decimals(high))
        self.modulus = int(step * 10**self.places) if step else 1
        self.states: dict[tuple[int, int, int | None, int], Node] = {}
        self.cut, self.covered = False, 0

    def plain(self) -> Node:
        scale = 10**self.places
        if self.high is not None and self.low > self.high:
            return EMPTY
        low, high = ceil(self.low * scale), None if self.high is None else floor(self.high * scale)
        first = len(str(low // scale))
        last = max(_WHOLE_DIGITS, min(first + 1, 308))
        if self.step and (self.modulus > 1 or not self.integer):
            most = 10 ** (_INTEGER_DIGITS if self.integer else _DOUBLE_DIGITS) - 1
            high = most if high is None else min(high, most)
        bounded = high is not None and high < 10**last * scale
        if high is not None and bounded:
            last = len(str(high // scale))
        options, length = [], first
        while length <= last:
            if self.modulus == 1 and first < length < last:
                options.append(seq(_regex("[1-9]"), repeat(_DIGIT, length - 1, last - bounded - 1), self._free()))
                length = last + (not bounded)
                continue
            if len(self.states) > _STEP_STATES and self.modulus > 1:
                self.cut = True
                break
            smallest = max(low, 10 ** (length - 1) * scale if length > 1 else 0)
            options.append(self._rest(length + self.places, smallest, high, 0))
            length += 1
        self.covered = min(length - 1, max(0, _DOUBLE_DIGITS - self.places))
        node = alt(*options)
        return alt(node, self._first_multiples()) if self.cut or node is EMPTY else node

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
            whole = seq(repeat(_DIGIT, left - self.places, left - self.places), _FRACTION)
            return whole if left >= self.places else repeat(_DIGIT, 0, _DECIMALS)
        if not left:
            return optional(seq(point, repeat(text("0"), 1, _DECIMALS)))
        unit, digits = 10 ** (left - 1), dict[Node, str]()
        for digit in range(10):
            below = None if high is None else high - digit * unit
            rest = self._rest(left - 1, low - digit * unit, below, (residue - digit * unit) % self.modulus)
            digits[rest] = digits.get(rest, "") + str(digit)
        more = seq(point, alt(*(seq(chars(charset.of(first)), rest) for rest, first in digits.items())))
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
            and (value.denominator == 1 or (value < 10**_DOUBLE_DIGITS and exact(float(value)) == value))
        ]
        self.cut = self.cut or bool(spelled)
        return words(spelled)

    def scientific(self) -> Node:
        """One digit before the point, as Python writes small and large floats."""
        exponents: dict[Node, list[int]] = {}
        whole_decade = seq(_regex("[1-9]"), _FRACTION)
        lowest = max(-99, _decade(self.low)) if self.low else -99
        highest = 99 if self.high is None else min(99, _decade(self.high)) if self.high else -100
        for exponent in range(max(lowest, -self.places), min(highest, -5) + 1) if self.step else (lowest, highest):
            unit = Fraction(10) ** exponent
            nines = 10 - Fraction(1, 10 ** (_DOUBLE_DIGITS - 1))
            low, high = max(self.low / unit, _ONE), nines if self.high is None else min(self.high / unit, nines)
            if lowest <= highest:
                whole = (low, high) == (1, nines) and not self.step
                mantissa = whole_decade if whole else _Digits(low, high, self.step and self.step / unit, False).plain()
                exponents.setdefault(mantissa, []).append(exponent)
        if not self.step:
            exponents.setdefault(whole_decade, []).extend(range(lowest + 1, highest))
        return alt(*(seq(mantissa, _regex("[eE]"), _exponents(powers)) for mantissa, powers in exponents.items()))


def _exponents(powers: list[int]) -> Node:
    def unsigned(values: set[int]) -> Node:
        by_tens: dict[str, str] = {}
        for tens in range(10):
            ones = "".join(str(one) for one in range(10) if 10 * tens + one in values)
            by_tens[ones] = by_tens.get(ones, "") + str(tens)
        short = chars(charset.of("".join(str(value) for value in values if value < 10)))
        return alt(short, *(seq(chars(charset.of(tens)), chars(charset.of(ones))) for ones, tens in by_tens.items()))

    negative, others = {-power for power in powers if power < 0}, {power for power in powers if power >= 0}
    return alt(seq(text("-"), unsigned(negative)), seq(optional(text("+")), unsigned(others)))
