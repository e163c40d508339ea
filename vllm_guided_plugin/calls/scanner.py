"""Matches regexes against text that arrives in pieces.

A reader is a generator, which yields whenever it needs more text. So it is written as plain recursive descent, and
reads a stream and a whole output alike.
"""

from collections.abc import Callable, Generator
from functools import lru_cache
from typing import TypeVar

import regex

Result = TypeVar("Result")
# A part of a reader, with its result.
Reads = Generator[None, None, Result]
Emit = Callable[[str], object]


class MisreadError(Exception):
    """The text is not what its constraint allows. The masks and the reader disagree, which is a bug."""


class Scanner:
    """Holds the text that has arrived and has not been read. Patterns must match without looking past their end.

    A reader calls `mark` with the offset in the whole text at which the next thing that it emits was written.
    """

    def __init__(self, mark: Callable[[int], None]) -> None:
        self._text, self._at, self._dropped = "", 0, 0
        self.mark, self.has_ended = mark, False

    @property
    def offset(self) -> int:
        """How much has been read."""
        return self._dropped + self._at

    def add(self, text: str) -> None:
        self._dropped = self.offset
        self._text, self._at = self._text[self._at :] + text, 0

    def peek(self, pattern: str, *, may_end: bool = False) -> Reads[regex.Match[str] | None]:
        """The match here, if any. If the text ends before that is known, it waits for ever, unless it `may_end`."""
        while (found := _compiled(pattern).match(self._text, self._at, partial=True)) and found.partial:
            if may_end and self.has_ended:
                return None
            yield
        return found

    def match(self, pattern: str, *, may_end: bool = False) -> Reads[regex.Match[str] | None]:
        """Like `peek`, and reads the match."""
        if found := (yield from self.peek(pattern, may_end=may_end)):
            self._at = found.end()
        return found

    def expect(self, pattern: str) -> Reads[regex.Match[str]]:
        if (found := (yield from self.match(pattern))) is None:
            raise MisreadError(f"the text does not go on with {pattern}")
        return found

    def up_to(self, pattern: str, emit: Emit) -> Reads[regex.Match[str]]:
        """Emit the text before the next match, as soon as it cannot be part of one, and read the match."""
        while (found := self.search(pattern, emit)) is None:
            yield
        return found

    def search(self, pattern: str, emit: Emit) -> regex.Match[str] | None:
        """One try of `up_to`. Once the text has ended, all of it is emitted."""
        found = _compiled(pattern).search(self._text, self._at, partial=not self.has_ended)
        start = found.start() if found else len(self._text)
        if start > self._at:
            emit(self._text[self._at : start])
        is_whole = found is not None and not found.partial
        self._at = found.end() if found and is_whole else start
        return found if is_whole else None


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.S | regex.A)
