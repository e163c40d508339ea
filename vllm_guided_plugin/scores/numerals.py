"""Labels that are numbers, which the masks also allow with trailing zeros and in scientific notation."""

import re
from bisect import bisect_left
from contextlib import suppress
from decimal import Decimal, InvalidOperation

_NUMERAL = re.compile(rb"(-?[0-9][0-9.]*)([eE][+-]?[0-9]*)?")


class Numerals:
    """Numbers, by the names of their labels."""

    def __init__(self, numbers: dict[str, Decimal]) -> None:
        self._names = {number: name for name, number in numbers.items()}
        self._plain = sorted((_trimmed(f"{number:f}"), name) for name, number in numbers.items())
        self._mantissas = sorted((_trimmed(f"{number:e}".partition("e")[0]), name) for name, number in numbers.items())

    def candidates(self, text: bytes) -> set[str]:
        """The labels that the number at the start of the text may still become."""
        if not self._names or not (found := _NUMERAL.match(text)):
            return set()
        if found.end() < len(text):
            with suppress(InvalidOperation):
                if name := self._names.get(Decimal(found[0].decode())):
                    return {name}
            return set()
        digits, has_exponent = found[1].decode(), found[2] is not None
        names = _equal_to(_trimmed(digits), self._mantissas)
        if not has_exponent:
            names |= _equal_to(_trimmed(digits), self._plain)
            names |= _starting_with(digits, self._plain) | _starting_with(digits, self._mantissas)
        return names


def _trimmed(digits: str) -> str:
    """The same number without the zeros at the end of its fraction."""
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _equal_to(digits: str, ordered: list[tuple[str, str]]) -> set[str]:
    return _between(digits, digits + " ", ordered)


def _starting_with(digits: str, ordered: list[tuple[str, str]]) -> set[str]:
    return _between(digits, digits + "~", ordered)


def _between(low: str, high: str, ordered: list[tuple[str, str]]) -> set[str]:
    return {name for _, name in ordered[bisect_left(ordered, (low, "")) : bisect_left(ordered, (high, ""))]}
