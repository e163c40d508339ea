"""The ways in which labels can be written, and which of them a text may still become."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from ..readers.tags.styles import GEMMA_QUOTE
from .numerals import Numerals

# What a string opens with, in any style.
QUOTES = (b'"', b"'", GEMMA_QUOTE.encode())


class Spellings:
    """Labels by the names that a client sees, each with all its spellings."""

    def __init__(self, spellings: dict[str, Iterable[str]], numbers: dict[str, Decimal] | None = None) -> None:
        self.names, self._numerals = list(spellings), Numerals(numbers or {})
        self._labels: dict[bytes, str] = {}
        for name, texts in spellings.items():
            self._labels |= {text.encode(errors="surrogatepass"): name for text in texts}
        self._ordered = sorted(self._labels)

    @classmethod
    def of_values(cls, labels: dict[str, Any], *, is_bare: bool) -> "Spellings":
        """From values by their JSON text. A string that `is_bare` has no quotes and no escapes, as in XML."""
        spellings: dict[str, Iterable[str]] = {}
        numbers: dict[str, Decimal] = {}
        for text, value in labels.items():
            # Only a string that reads as another label, as "1" beside 1 does, keeps its quotes.
            name = value if isinstance(value, str) and value not in labels else text
            spellings[name] = [value.lstrip()] if is_bare and isinstance(value, str) else _spellings(text, value)
            if type(value) in (int, float):
                numbers[name] = Decimal(text)
        return cls(spellings, numbers)

    def candidates(self, text: bytes) -> frozenset[str]:
        """The labels that start with the text or, if none does, the longest one that it starts with."""
        first, end = bisect_left(self._ordered, text), bisect_left(self._ordered, text + b"\xff")
        if names := {self._labels[spelling] for spelling in self._ordered[first:end]} | self._numerals.candidates(text):
            return frozenset(names)
        starts = (text[:length] for length in range(len(text) - 1, -1, -1))
        return next((frozenset([self._labels[start]]) for start in starts if start in self._labels), frozenset())


def _spellings(text: str, value: Any) -> Iterator[str]:
    """A value as it is written in JSON, in Python and in Gemma's style."""
    yield text
    if isinstance(value, str):
        for escaped in (text[1:-1], json.dumps(value)[1:-1]):
            yield from (f'"{escaped}"', "'" + escaped.replace('\\"', '"').replace("'", "\\'") + "'")
        yield GEMMA_QUOTE + value + GEMMA_QUOTE
    else:
        yield repr(value)
