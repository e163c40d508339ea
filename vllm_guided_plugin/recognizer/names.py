"""The names of a roster as a prefix tree, built as far as outputs go into it."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from ..language.arena import current_arena
from ..language.nodes import EMPTY
from ..language.roster import Roster


class Name(NamedTuple):
    spelling: bytes
    entry: int


class Prefix:
    """The first `length` bytes that some of a roster's `names` share.

    `whole` holds the entries whose name ends here, and `entries` is the set of those whose name goes on.
    """

    __slots__ = ("_next", "entries", "length", "names", "roster", "whole")

    def __init__(self, roster: Roster, names: list[Name], length: int) -> None:
        self.roster, self.length = roster, length
        self.whole = [entry for spelling, entry in names if len(spelling) == length]
        self.names = names[len(self.whole) :]
        self.entries = 0
        for _, entry in self.names:
            self.entries |= 1 << entry
        self._next: dict[int, Prefix] = {}
        current_arena().other_bytes += 400 + 8 * len(names)

    @classmethod
    def root(cls, roster: Roster) -> "Prefix":
        usable = [(number, entry) for number, entry in enumerate(roster.entries) if entry.body is not EMPTY]
        return cls(roster, sorted([Name(each, number) for number, entry in usable for each in entry.spellings]), 0)

    def after(self, byte: int) -> "Prefix | None":
        found = self._next.get(byte)
        if found is None and self.names:
            longer = self.names[0].spelling[: self.length] + bytes([byte])
            first, end = bisect_left(self.names, (longer,)), bisect_left(self.names, (longer + b"\xff",))
            if first < end:
                found = self._next[byte] = Prefix(self.roster, self.names[first:end], self.length + 1)
        return found

    def rests(self) -> Iterator[Name]:
        """What is left of each name that goes on."""
        return (Name(spelling[self.length :], entry) for spelling, entry in self.names)
