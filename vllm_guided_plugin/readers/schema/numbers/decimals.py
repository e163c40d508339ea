"""Arithmetic on the decimal digits of a fraction, and the limits that both notations share."""

from fractions import Fraction
from functools import cache
from sys import float_info

from ....language import charset
from ....language.nodes import Node, alt, chars, seq
from ....language.reading import Reading
from ...regex import read_regex
from ..shapes import exact

# Any decimal with this many significant digits survives a round trip through a double.
DOUBLE_DIGITS = 15
SMALLEST, LARGEST = exact(5e-324), exact(float_info.max)
DIGIT = chars(charset.of("0123456789"))


@cache
def regex(source: str) -> Node:
    return read_regex(f"(?a){source}", Reading())


def decade(value: Fraction) -> int:
    """The power of ten of a positive number's first significant digit."""
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess if Fraction(10) ** guess <= value else guess - 1


def places(value: Fraction | None) -> int:
    """How many digits a terminating decimal has after its point."""
    count = 0
    while value and (10**count) % value.denominator:
        count += 1
    return count


def significand(value: Fraction) -> str:
    """A positive number's digits, from the first to the last that is not zero."""
    return str(int(value * 10 ** places(value))).rstrip("0")


def by_first_digit(rests: dict[int, Node]) -> Node:
    """A digit and then its rest. Digits with the same rest share one class."""
    leading_to: dict[Node, str] = {}
    for digit, rest in rests.items():
        leading_to[rest] = leading_to.get(rest, "") + str(digit)
    return alt(*(seq(chars(charset.of(digits)), rest) for rest, digits in leading_to.items()))
