"""Compares numbers by value while one of them is still being written: `2.5`, `2.50` and `25e-1` are the same.

A finished number is filed under its sign, its significant digits and its power of ten. An unfinished one can only
come to equal those whose significant digits start as its own do.
"""

import re
from decimal import Decimal

from .spellings import Spellings

_START = re.compile(
    rb"(?=[-\d])(?P<sign>-?)(?P<whole>\d*)(?P<point>\.?)(?P<fraction>\d*)(?P<e>[eE](?P<power_sign>[-+]?)(?P<power>\d*))?"
)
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


def filed(atom: bytes) -> bytes:
    """The text under which a whole number is remembered."""
    value = Decimal(atom.decode() if atom.lstrip(b"-").isdigit() else repr(float(atom)))
    digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
    return _FILED + f"{'-' * (value < 0)}{digits}e{value.adjusted()}".encode() if value else _ZERO


def has_numbers(atoms: Spellings) -> bool:
    return atoms.has_prefix(_FILED)


def may_equal(start: bytes, atoms: Spellings) -> bool:
    """False if no number that starts in this way can equal one that is filed in `atoms`."""
    if not has_numbers(atoms) or (parts := _START.fullmatch(start)) is None:
        return False
    written = parts["whole"] + parts["fraction"]
    sign, digits = _FILED + parts["sign"], written.lstrip(b"0")
    if not digits:
        return _ZERO in atoms or (not parts["e"] and atoms.has_prefix(sign))
    if len(digits) >= _ROUNDED_DIGITS:
        first = int(digits[:_ROUNDED_DIGITS])
        return any([_has_significand(atoms, sign + b"%d" % nearby) for nearby in (first, first + 1)])
    if not parts["e"]:
        return _has_significand(atoms, sign + digits)
    if parts["power_sign"] == b"-" and parts["power"].startswith((b"31", b"32")):
        # The smallest doubles have only a few digits.
        return True
    decade = len(parts["whole"]) - (len(written) - len(digits)) - 1
    same = atoms.starting_with(sign + digits.rstrip(b"0") + b"e")
    return any([_may_become(parts["power_sign"], parts["power"], int(s.partition(b"e")[2]) - decade) for s in same])


def is_settled(start: bytes) -> bool:
    """Whether more digits would leave the value as it is, or all but."""
    if (parts := _START.fullmatch(start)) is None:
        return False
    digits = (parts["whole"] + parts["fraction"]).lstrip(b"0")
    return not digits if parts["e"] else bool(parts["point"]) and len(digits) >= _DOUBLE_DIGITS


def _has_significand(atoms: Spellings, start: bytes) -> bool:
    return atoms.has_prefix(start) or atoms.has_prefix(start.rstrip(b"0") + b"e")


def _may_become(sign: bytes, digits: bytes, power: int) -> bool:
    has_other_sign = power and (sign or digits) and (sign == b"-") != (power < 0)
    return not has_other_sign and (b"%d" % abs(power)).startswith(digits.lstrip(b"0"))
