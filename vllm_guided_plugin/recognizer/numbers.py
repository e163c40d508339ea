"""Compares numbers by value while one of them is still being written: `2.5`, `2.50` and `25e-1` are the same.

A finished number is filed under its sign, its significant digits and its power of ten. An unfinished one can only
come to equal those whose significant digits start as its own do.
"""

import re

from .sorted_texts import has_prefix, has_text, starting_with

_START = re.compile(
    rb"(?=[-\d])(?P<sign>-?)(?P<whole>\d*)(?P<point>\.?)(?P<fraction>\d*)(?P<e>[eE](?P<power_sign>[-+]?)(?P<power>\d*))?"
)
_LONG_FRACTION = re.compile(rb"\.\d+\Z(?<=[\d.]{9})")
_LONGEST_NUMBER = 400
# No string or word starts with it, so that numbers can be filed among those.
_FILED = b"\x01"
_ZERO = _FILED + b"0e0"
# From this many significant digits on, a number is taken to be one that may be rounded to a neighbour.
_ROUNDED_DIGITS = 12
# Further digits hardly change a double.
_DOUBLE_DIGITS = 17


def is_number(atom: bytes) -> bool:
    """Whether it is a number, or the start of one."""
    return _START.fullmatch(atom) is not None


def starts_as_number(atom: bytes) -> bool:
    return len(atom) > 0 and atom[0] in b"-0123456789"


def ends_in_long_fraction(text: bytes) -> bool:
    """Whether the text ends in a number with so many digits that further ones may soon leave its value as it is."""
    return len(text) > 8 and text[-1] in b"0123456789" and _LONG_FRACTION.search(text[-_LONGEST_NUMBER:]) is not None


def canonical(atom: bytes) -> bytes:
    """One text for all the spellings of a whole number."""
    if _is_integer(atom):
        return b"0" if atom == b"-0" else atom
    value = float(atom)
    return repr(int(value) if value.is_integer() else value).encode()


def filed(atom: bytes, *, as_double: bool = False) -> bytes:
    """The text under which a whole number is remembered. Only `as_double` is a long integer rounded."""
    if not _is_integer(atom) or (as_double and len(atom) > _ROUNDED_DIGITS):
        atom = repr(float(atom)).encode()
    mantissa, _, power = atom.lstrip(b"-").partition(b"e")
    whole, _, fraction = mantissa.partition(b".")
    if not (digits := (whole + fraction).lstrip(b"0")):
        return _ZERO
    decade = (int(power) if power else 0) + len(digits) - len(fraction) - 1
    return _FILED + (b"-" if atom.startswith(b"-") else b"") + digits.rstrip(b"0") + b"e" + str(decade).encode()


def _is_integer(atom: bytes) -> bool:
    return not any(byte in b".eE" for byte in atom)


def may_equal(start: bytes, atoms: list[bytes]) -> bool:
    """False if no number that starts in this way can equal one that is filed in the sorted `atoms`."""
    if not has_prefix(atoms, _FILED) or (parts := _START.fullmatch(start)) is None:
        return False
    written = parts["whole"] + parts["fraction"]
    sign, digits = _FILED + parts["sign"], written.lstrip(b"0")
    if not digits:
        return has_text(atoms, _ZERO) or (not parts["e"] and has_prefix(atoms, sign))
    if len(digits) >= _ROUNDED_DIGITS:
        first = int(digits[:_ROUNDED_DIGITS])
        return any([_has_significand(atoms, sign + str(nearby).encode()) for nearby in (first, first + 1)])
    if not parts["e"]:
        return _has_significand(atoms, sign + digits)
    if parts["power_sign"] == b"-" and parts["power"].startswith((b"31", b"32")):
        # The smallest doubles have only a few digits.
        return True
    decade = len(parts["whole"]) - (len(written) - len(digits)) - 1
    same = starting_with(atoms, sign + digits.rstrip(b"0") + b"e")
    return any([_may_become(parts["power_sign"], parts["power"], int(s.partition(b"e")[2]) - decade) for s in same])


def is_settled(start: bytes) -> bool:
    """Whether more digits would leave the value as it is, or all but."""
    if (parts := _START.fullmatch(start)) is None:
        return False
    digits = (parts["whole"] + parts["fraction"]).lstrip(b"0")
    return not digits if parts["e"] else bool(parts["point"]) and len(digits) >= _DOUBLE_DIGITS


def _has_significand(atoms: list[bytes], start: bytes) -> bool:
    return has_prefix(atoms, start) or has_prefix(atoms, start.rstrip(b"0") + b"e")


def _may_become(sign: bytes, digits: bytes, power: int) -> bool:
    has_other_sign = power != 0 and len(sign + digits) > 0 and (sign == b"-") != (power < 0)
    return not has_other_sign and str(abs(power)).encode().startswith(digits.lstrip(b"0"))
