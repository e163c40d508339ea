"""The names of an unordered group, and how far an output has come into them."""

from typing import NamedTuple, final

from ..language.nodes import EMPTY
from ..language.unordered import UnorderedGroup
from ..memory import Cached


class Name(NamedTuple):
    spelling: bytes
    entry: int


@final
class Names(Cached):
    """The sorted `spellings` of a group's names, and the number of the entry for each."""

    __slots__ = ("entries", "group", "spellings")

    def __init__(self, group: UnorderedGroup) -> None:
        pairs = [
            (spelling, number)
            for number, entry in enumerate(group.entries)
            if entry.body is not EMPTY
            for spelling in entry.spellings
        ]
        pairs.sort()
        self.group = group
        self.spellings, self.entries = [spelling for spelling, _ in pairs], [number for _, number in pairs]

    def entry_set(self, low: int, high: int) -> int:
        found = 0
        for index in range(low, high):
            found |= 1 << self.entries[index]
        return found


@final
class Prefix(Cached):
    """The first `length` bytes of the names from `low` to `high`, which all go on, and the set of their entries."""

    __slots__ = ("entries", "high", "length", "low", "names")

    def __init__(self, names: Names, low: int, high: int, length: int) -> None:
        self.names, self.low, self.high, self.length = names, low, high, length
        self.entries = names.entry_set(low, high)

    def rests(self) -> list[Name]:
        """What is left of each name."""
        names = self.names
        return [
            Name(names.spellings[index][self.length :], names.entries[index]) for index in range(self.low, self.high)
        ]
