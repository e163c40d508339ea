"""The pieces of a source as a regular expression, whose derivatives are ranges of the source's suffix array."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import final

from . import charset
from .charset import CharSet
from .nodes import EMPTY, Node, QuoteSpelling, interned, known
from .suffixes import END, SuffixArray

_BACKSLASH = ord("\\")
_SHORT_ESCAPES = dict(zip(b"\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_IN_ESCAPES = frozenset(b"u0123456789abcdefABCDEF").union(_SHORT_ESCAPES)
_ESCAPE_PAIR = re.compile(rb"\\u([0-9a-fA-F]{4})\\u([0-9a-fA-F]{4})")
_PAIR_LENGTH = 12
# The characters that need an escape, and those that some writers of JSON give one.
_ESCAPED = charset.union(((0, 0x1F), (0x7F, 0xD7FF), (0xE000, 0x10FFFF)), charset.of("\"'\\/<>&=+`"))
_ESCAPED_BYTES = frozenset(byte for byte in range(END) if byte > 0x7F or charset.contains(_ESCAPED, byte))
# A search tries this many ways to go on with an excerpt.
_MOST_HEADS = 256


@final
class Excerpts:
    """The pieces of a source that one string can be. With a `delimiter` they have JSON's escapes, or else are raw."""

    def __init__(self, source: SuffixArray, spelling: QuoteSpelling) -> None:
        self.source, self.least, self.most, self.delimiter = source, spelling.least, spelling.most, spelling.delimiter
        line_break = b"\n" if spelling.is_one_line else b""
        self.starts: memoryview = source.starts(self.least, line_break).data
        # The bytes that cannot stand in one as they are.
        escaped = [*range(0x20), _BACKSLASH, *self.delimiter] if self.delimiter else []
        self.barred = frozenset([END, *escaped, *line_break])
        # The most bytes that one character of the source takes, unless it is escaped without need.
        has_long_escape = self.delimiter and re.search(rb"[\x00-\x07\x0b\x0e-\x1f]", source.data)
        self.widest = 6 if has_long_escape else 4 if re.search(rb"[\x80-\xfe]", source.data) else 2

    def whole(self) -> Node:
        """All of them, before their first byte."""
        return _excerpt(self, 0, len(self.starts), 0, 0, b"")


@final
class Excerpt(Node):
    """The rest of an excerpt whose first `length` bytes stand at each of `of.starts[low:high]`.

    `characters` counts those that it has begun, but for one of which only the start of an `escape` is written.
    """

    __slots__ = ("characters", "escape", "high", "is_between_characters", "length", "low", "of")

    def __init__(self, of: Excerpts, low: int, high: int, length: int, characters: int, escape: bytes) -> None:
        self.of, self.low, self.high = of, low, high
        self.length, self.characters, self.escape = length, characters, escape
        self.is_between_characters = not escape and not _is_continuation(of.source.data[of.starts[low] + length])
        owed = max(of.least - characters, int(not self.is_between_characters))
        Node.__init__(self, (), owed, nullable=not owed)

    def derivative(self, byte: int) -> Node:
        if self.escape or (byte == _BACKSLASH and self.of.delimiter):
            return self._after_escape(self.escape + bytes([byte]))
        return EMPTY if byte in self.of.barred else self._after(bytes([byte]))

    def first_bytes(self) -> frozenset[int]:
        if self.escape:
            return _IN_ESCAPES
        found = frozenset([data[0] for data in self._following(whole_characters=False)])
        may_escape = self.of.delimiter and not found.isdisjoint(_ESCAPED_BYTES)
        return found - self.of.barred | {_BACKSLASH} if may_escape else found - self.of.barred

    def heads(self) -> frozenset[CharSet]:
        if not self.escape and not self.is_between_characters:
            return frozenset([()])
        others = [] if self.escape else islice(self._following(whole_characters=True), _MOST_HEADS)
        points = {byte for byte in self.first_bytes() if byte < 0x80}
        points.update([ord(data.decode()) for data in others if 0x80 <= data[0] < END])
        return frozenset([((point, point),) for point in points])

    def shortest(self) -> bytes:
        """By the first of its places. That is the first for each of the text's derivatives too."""
        of, place = self.of, self._first_place(self.escape) if self.escape else self.low
        assert place is not None
        start = of.starts[place] + self.length
        data = of.source.data[start : start + 4 * self.least + 4]
        rest = data.lstrip(bytes(range(0x80, 0xC0)))
        characters = rest.decode(errors="ignore")[: max(of.least - self.characters, bool(self.escape))]
        spelled = [_spelled(character, of.delimiter) for character in characters]
        if self.escape and not (len(self.escape) == 1 and spelled[0].startswith(self.escape)):
            spelled[0] = b"\\u" + characters[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u").encode()
        return data[: len(data) - len(rest)] + b"".join(spelled)[len(self.escape) :]

    def _following(self, *, whole_characters: bool) -> Iterator[bytes]:
        """Each byte, or character, that comes next at one of its places."""
        starts, data, place = self.of.starts, self.of.source.data, self.low
        while place < self.high:
            lead = data[start := starts[place] + self.length]
            size = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0) if whole_characters and lead < END else 1
            yield (found := data[start : start + size])
            place = self._bound(found, place + 1, is_after=True)

    def _bound(self, following: bytes, low: int, *, is_after: bool) -> int:
        """The first of its places that goes on with these bytes, or else the first one after all such."""
        data, first, last = self.of.source.data, self.length, self.length + len(following)
        search = bisect_right if is_after else bisect_left
        return search(self.of.starts, following, low, self.high, key=lambda start: data[start + first : start + last])

    def _after(self, data: bytes) -> Node:
        characters = self.characters + (not _is_continuation(data[0]))
        if self.of.most is not None and characters > self.of.most:
            return EMPTY
        low = self._bound(data, self.low, is_after=False)
        return _excerpt(self.of, low, self._bound(data, low, is_after=True), self.length + len(data), characters, b"")

    def _after_escape(self, escape: bytes) -> Node:
        if not (self.escape or self.is_between_characters) or self.characters == self.of.most:
            return EMPTY
        if not (members := _escaped_characters(escape, self.of.delimiter)):
            return EMPTY
        is_whole = len(escape) == _PAIR_LENGTH or (len(escape) == 6 and members[0][0] <= 0xFFFF)
        if is_whole or (len(escape) == 2 and escape != b"\\u"):
            return self._after(chr(members[0][0]).encode())
        if self._first_place(escape) is None:
            return EMPTY
        return _excerpt(self.of, self.low, self.high, self.length, self.characters, escape)

    def _first_place(self, escape: bytes) -> int | None:
        """The first of its places whose next character can be written with an escape that starts like this."""
        for first, last in _escaped_characters(escape, self.of.delimiter):
            low = self._bound(chr(first).encode(), self.low, is_after=False)
            if low < self._bound(chr(last).encode(), low, is_after=True):
                return low
        return None


def _excerpt(of: Excerpts, low: int, high: int, length: int, characters: int, escape: bytes) -> Node:
    if low == high:
        return EMPTY
    key = Excerpt, of, low, length, escape
    return known(key) or interned(key, Excerpt(of, low, high, length, characters, escape))


def _is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


def _spelled(character: str, delimiter: bytes) -> bytes:
    if not delimiter or character in "\"'":
        return b"\\" + delimiter if character.encode() == delimiter else character.encode()
    return json.dumps(character, ensure_ascii=False)[1:-1].encode()


def _escaped_characters(escape: bytes, delimiter: bytes) -> CharSet:
    """Those that an escape which starts like this can stand for."""
    if len(escape) == 2 and escape[1] in _SHORT_ESCAPES:
        is_foreign = escape[1] in (b"'" if delimiter == b'"' else b'"/')
        return () if is_foreign else charset.of(_SHORT_ESCAPES[escape[1]])
    lowest, highest = (
        _ESCAPE_PAIR.fullmatch(escape + rest[len(escape) :]) for rest in (rb"\u0000" * 2, rb"\uffff" * 2)
    )
    if not (lowest and highest):
        return ()
    (first, second), (last, last_second) = ([int(unit, 16) for unit in each.groups()] for each in (lowest, highest))
    found = [(first, last)] if len(escape) <= _PAIR_LENGTH // 2 else []
    leads = charset.intersect(((first, last),), ((0xD800, 0xDBFF),))
    trails = charset.intersect(((second, last_second),), ((0xDC00, 0xDFFF),))
    if leads and trails:
        low, high = (
            0x10000 + (lead - 0xD800 << 10) + trail - 0xDC00 for lead, trail in zip(*leads, *trails, strict=True)
        )
        found.append((low, high))
    return charset.intersect(charset.union(found), _ESCAPED)
