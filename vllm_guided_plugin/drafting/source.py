"""A request's own prompt and output as text to copy from.

There is no index. `bytes.rfind` scans 100,000 tokens' worth in well under a millisecond, and a copy that is under way
is found again next to where it was.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from ..vocabulary import Vocabulary

# Stands for a special token, and so parts the messages of a chat.
BREAK = b"\0"
# Only the end of a longer prompt is read, which bounds the time of a search.
_MOST_TOKENS = 1 << 17
_QUESTION_BYTES = 2000
# How far on from its last known place a copy is looked for first.
_NEAR = 300
_MOST_TRIED, _MOST_MATCHES = 8, 40


class Match(NamedTuple):
    """A place at which the source has the last `length` bytes of some text."""

    length: int
    end: int


class Source:
    """`tokens` is the request's growing list of them. The prompt is read from its end, a part at a time."""

    def __init__(self, vocabulary: Vocabulary, tokens: Sequence[int], prompt_tokens: int) -> None:
        self._data, self._tokens = vocabulary.tokens, tokens
        # The range of tokens that has been read, and where it has to get to.
        self._first = self._last = prompt_tokens
        self._goal = max(0, prompt_tokens - _MOST_TOKENS)
        self.text, self.lowered = bytearray(), bytearray()
        self.prompt_end = 0
        # Where the last copy had got to.
        self.cursor: int | None = None
        self.has_read_prompt = not prompt_tokens
        # The end of the prompt's last message that has more than a role's name.
        self.question = range(0)
        self._found: dict[re.Pattern[bytes], list[tuple[int, int]]] = {}

    def read(self, most: int) -> int:
        """Read up to `most` tokens, of the prompt first. Returns how many it has read."""
        earlier = self._tokens[max(self._goal, self._first - most) : self._first]
        later = self._tokens[self._last : self._last + most - len(earlier)]
        self._first, self._last = self._first - len(earlier), self._last + len(later)
        self.has_read_prompt = self._first == self._goal
        if front := self._text_of(earlier):
            self.text[:0], self.lowered[:0] = front, front.lower()
            self.prompt_end += len(front)
            self.cursor = None if self.cursor is None else self.cursor + len(front)
            self.question, self._found = self._question(), {}
        self.text += (back := self._text_of(later))
        self.lowered += back.lower()
        return len(earlier) + len(later)

    def in_question(self, pattern: re.Pattern[bytes]) -> list[tuple[int, int]]:
        """The start and end of each match, or of its last group."""
        if pattern not in self._found:
            matches = pattern.finditer(self.text, self.question.start, self.question.stop)
            self._found[pattern] = [match.span(match.lastindex or 0) for match in islice(matches, _MOST_MATCHES)]
        return self._found[pattern]

    def longest_match(self, written: bytes) -> Match:
        """The longest end of `written` that stands earlier in the source, in any case of its letters."""
        needle, lowered = written.lower(), self.lowered
        # The output's own end would always match.
        end = max(self.prompt_end, len(lowered) - len(needle) - 1)
        if near := self._near_cursor(needle, end):
            return near
        length, found = 0, 0
        # Each search goes on before the last hit, so that together they make one pass.
        while length < len(needle) and (start := lowered.rfind(needle[-length - 1 :], 0, end)) >= 0:
            length, found = length + 1, start + length + 1
            while length < min(len(needle), found) and lowered[found - length - 1] == needle[-length - 1]:
                length += 1
            end = found - 1
        if not length:
            return Match(0, 0)
        needle = needle[-length:]
        return self._near_cursor(needle, found) or self._at_word_start(needle) or Match(length, found)

    def is_near_cursor(self, place: int) -> bool:
        return self.cursor is not None and 0 <= place - self.cursor <= _NEAR

    def starts_word(self, place: int) -> bool:
        return not self.text[max(0, place - 1) : place].isalnum()

    def _question(self) -> range:
        end = self.prompt_end
        space = self.text.rfind(b" ", max(0, end - _QUESTION_BYTES), end)
        if space >= 0 and (after := self.text.find(BREAK, space, end)) >= 0:
            end = after
        start = max(0, end - _QUESTION_BYTES)
        return range(max(start, self.text.rfind(BREAK, start, end) + 1), end)

    def _near_cursor(self, needle: bytes, end: int) -> Match | None:
        if self.cursor is None:
            return None
        start = self.lowered.find(needle, max(0, self.cursor - len(needle) + 1), min(end, self.cursor + _NEAR))
        return Match(len(needle), start + len(needle)) if start >= 0 else None

    def _at_word_start(self, needle: bytes) -> Match | None:
        """Among the prompt's last few."""
        end = self.prompt_end
        for _ in range(_MOST_TRIED):
            if (start := self.lowered.rfind(needle, 0, end)) < 0:
                break
            if self.starts_word(start):
                return Match(len(needle), start + len(needle))
            end = start + len(needle) - 1
        return None

    def _text_of(self, tokens: Sequence[int]) -> bytes:
        # A placeholder for an image may lie outside the vocabulary.
        data, size = self._data, len(self._data)
        return b"".join([(0 <= token < size and data[token]) or BREAK for token in tokens])
