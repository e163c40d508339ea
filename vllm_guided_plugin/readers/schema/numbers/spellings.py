"""A shape of numbers to its intervals, and those to texts in both notations."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, inf, nextafter
from typing import NamedTuple

from ....language.automata import intersect
from ....language.nodes import ANY_CHAR, EMPTY, Node, alt, and_, optional, repeat, seq, text, words
from ....limits import MOST_DECIMALS, MOST_WHOLE_DIGITS
from ..shapes import Bound, Numbers, exact
from .decimals import DIGIT, DOUBLE_DIGITS, LARGEST, SMALLEST, decade, regex, significand
from .positional import FRACTION, Positional
from .scientific import exponents, scientific, trailing_zeros

_INTEGERS = Numbers(step=Fraction(1), integer=True)
# From here on, some integers are not doubles.
_EXACT_INTEGERS = 2**53


class Spellings(NamedTuple):
    language: Node
    # Whether large multiples had to be left out.
    is_cut: bool = False


class _Interval(NamedTuple):
    """Closed. None is no bound."""

    low: Fraction | None
    high: Fraction | None


@lru_cache(maxsize=256)
def number_language(shape: Numbers) -> Spellings:
    if shape.values is not None:
        return Spellings(_listed(shape.values, integer=shape.integer))
    if shape == Numbers():
        return Spellings(seq(optional(text("-")), _unbounded(with_zero=True)))
    options, is_cut = [], False
    for sign, low, high in _by_sign(shape):
        if not (shape.step or shape.not_steps) and low <= SMALLEST and high is None:
            options.append(seq(text(sign), _unbounded(with_zero=not low)))
            continue
        positional, lacks_some = _positional(low, high, shape)
        options.append(seq(text(sign), alt(positional, EMPTY if shape.integer else _scientific(low, high, shape))))
        is_cut = is_cut or lacks_some
    if _has_integers_beyond_doubles(shape) and (integers := shape.meet(_INTEGERS)):
        options.append(number_language(integers).language)
    return Spellings(alt(*options), is_cut)


def shortest_spellings(shape: Numbers) -> Node:
    """One text each for many of the shape's numbers, and never two for one, so that they can be counted."""
    language = number_language(shape).language
    fraction = rf"(?:0\.0*|[1-9]\d{{0,6}}\.)\d{{0,{DOUBLE_DIGITS - 8}}}[1-9]"
    return and_([language, regex(rf"0|-?[1-9]\d*|-?{fraction}")])


def _unbounded(*, with_zero: bool) -> Node:
    """Every finite number without a sign, in far fewer nodes than an interval takes."""
    fraction = rf"(?:\.\d{{1,{MOST_DECIMALS}}})?"
    whole = rf"[1-9]\d{{0,{MOST_WHOLE_DIGITS - 1}}}"
    small = rf"0\.0{{0,{MOST_DECIMALS - 1}}}[1-9]\d{{0,{MOST_DECIMALS - 1}}}"
    mantissa = f"(?:0|{whole}){fraction}" if with_zero else f"(?:{whole}{fraction}|{small})"
    long_exponent = r"[eE](?:-(?:[0-2]\d\d|3[01]\d|32[0-3])|\+?(?:[0-2]\d\d|30[0-7]))"
    smallest = rf"[5-9]{fraction}[eE]-324"
    largest = rf"1(?:\.(?:(?:[0-6]|7[0-8])\d{{0,{MOST_DECIMALS}}}|79?|{significand(LARGEST)[1:]}))?[eE]\+?308"
    return regex(rf"{mantissa}(?:[eE][+-]?\d\d?)?|[1-9]{fraction}{long_exponent}|{smallest}|{largest}")


def _positional(low: Fraction, high: Fraction | None, shape: Numbers) -> Spellings:
    digits = Positional(low, high, shape.step, integer=shape.integer)
    wanted, unwanted, is_cut = [digits.language()], [], digits.is_cut
    if shape.not_steps and not shape.integer:
        # With more digits, a number could be rounded to a multiple.
        wanted.append(repeat(ANY_CHAR, 0, DOUBLE_DIGITS + 1))
    for step in shape.not_steps:
        multiples = Positional(Fraction(0), high, step, integer=shape.integer and step.denominator == 1)
        unwanted.append(multiples.language())
        # Past the digits that were covered, a multiple would go unnoticed.
        wanted.append(seq(repeat(DIGIT, 1, multiples.covered), FRACTION))
        is_cut = is_cut or multiples.is_cut
    return Spellings(intersect(wanted, unwanted), is_cut)


def _scientific(low: Fraction, high: Fraction | None, shape: Numbers) -> Node:
    has_remainders = shape.not_steps or (shape.step and (shape.step > 1 or significand(shape.step) != "1"))
    largest = Fraction(10**DOUBLE_DIGITS) if has_remainders else LARGEST
    zero = seq(text("0"), trailing_zeros(after_point=False), exponents(range(1), 2))
    others = scientific(max(low, SMALLEST), largest if high is None else min(high, largest), shape)
    return alt(others, EMPTY if low or shape.not_steps else zero)


def _has_integers_beyond_doubles(shape: Numbers) -> bool:
    """Whether some integers are right as digits, which clients read exactly, and would not be as doubles."""
    is_large = any(bound and abs(bound.value) >= _EXACT_INTEGERS for bound in (shape.low, shape.high))
    has_whole_step = shape.step is not None and shape.step.denominator == 1 and shape.step > 1
    return (is_large or has_whole_step) and not shape.integer and not shape.not_steps


def _listed(values: tuple[float, ...], *, integer: bool) -> Node:
    digits_only: list[str] = []
    # By whether it has a point and by its exponent, each number's text up to its last significant digit.
    groups: dict[tuple[bool, int | None], list[str]] = {}
    for value in values:
        size, sign = abs(exact(value)), "-" * (value < 0)
        if integer or (isinstance(value, int) and size >= _EXACT_INTEGERS):
            digits_only.append(str(int(value)))
            continue
        if size >= _EXACT_INTEGERS:
            digits_only += [str(int(value))] * (int(value) == exact(value))
        else:
            plain = str(int(value)) if size.denominator == 1 else format(Decimal(repr(value)), "f")
            groups.setdefault(("." in plain, None), []).append(plain)
        digits = significand(size) or "0"
        mantissa = f"{sign}{digits[0]}.{digits[1:]}".rstrip(".")
        # An exponent of 0 changes no value, and each further spelling is work for the repeat guard.
        if size and decade(size):
            groups.setdefault(("." in mantissa, decade(size)), []).append(mantissa)
    options = [words(digits_only)]
    for (has_point, power), texts in groups.items():
        exponent = [] if power is None else [exponents(range(power, power + 1), max(2, len(str(abs(power)))))]
        options.append(seq(words(texts), trailing_zeros(after_point=has_point), *exponent))
    return alt(*options)


def _by_sign(shape: Numbers) -> Iterator[tuple[str, Fraction, Fraction | None]]:
    """Each sign with an interval of magnitudes. Zero takes a minus only beside negative numbers."""
    for low, high in _intervals(shape):
        if low is not None and high is not None and low > high:
            continue
        if high is None or high >= 0:
            yield "", max(low or Fraction(0), Fraction(0)), high
        if low is None or low < 0:
            yield "-", max(-(high or Fraction(0)), Fraction(0)), None if low is None else -low


def _intervals(shape: Numbers) -> Iterator[_Interval]:
    """Those between the excluded values."""
    inward = _nearest_integer if shape.integer else _nearest_double
    low = inward(shape.low, 1) if shape.low else None
    high = inward(shape.high, -1) if shape.high else None
    for hole in sorted({exact(value) for value in shape.excluded}):
        below, above = inward(Bound(hole, exclusive=True), -1), inward(Bound(hole, exclusive=True), 1)
        yield _Interval(low, below if high is None else min(below, high))
        low = above if low is None else max(above, low)
    yield _Interval(low, high)


def _nearest_integer(bound: Bound, direction: int) -> Fraction:
    """The first that meets the bound, going up (1) or down (-1)."""
    signed = direction * bound.value
    return Fraction(direction * (floor(signed) + 1 if bound.exclusive else ceil(signed)))


def _nearest_double(bound: Bound, direction: int) -> Fraction:
    """The first that meets the bound, as Python prints it. No decimal beyond that rounds to one that does not."""
    if (outward := direction * bound.value) > LARGEST or (outward == LARGEST and bound.exclusive):
        return 2 * direction * LARGEST
    if outward < -LARGEST:
        return -direction * LARGEST
    double = float(bound.value)
    if exact(double) == bound.value:
        return exact(nextafter(double, direction * inf)) if bound.exclusive else bound.value
    while min(direction * exact(double), direction * Fraction(double)) <= direction * bound.value:
        double = nextafter(double, direction * inf)
    return exact(double)
