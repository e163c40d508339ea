"""The tables in which a plan's work is cached: how much memory they take, and how they are freed a little at a time.

Sizes are measured on the objects themselves. One that several others refer to is divided among them, as Linux divides
shared pages for a process's proportional set size.
"""

from gc import get_referents
from itertools import islice
from sys import getrefcount, getsizeof
from types import FunctionType, ModuleType
from typing import Any, Final

# Below this share, what an object refers to is left to its other holders.
_SMALLEST_SHARE: Final = 0.02
_EMPTY_TABLE: Final[int] = getsizeof({})


class Cached:
    """An object that is counted by the table which holds it, and not by the other objects that refer to it."""

    __slots__ = ()

    def forget(self) -> None:
        """Drop its memos, which may form cycles. It stays valid."""


_COUNTED_ELSEWHERE: Final = (Cached, type, FunctionType, ModuleType)


def _parts(owner: object) -> list[tuple[object, int]]:
    """What it refers to, each with its count of references."""
    return [(part, getrefcount(part)) for part in get_referents(owner) if not isinstance(part, _COUNTED_ELSEWHERE)]


# The references that looking at an object adds, which differ between interpreters.
_ADDED_BY_LOOKING: Final = _parts([object()])[0][1] - 1


def footprint(root: object) -> int:
    """The bytes of an object, with its share of all that it refers to."""
    total, pending = 0.0, [(root, 1.0)]
    while pending:
        owner, share = pending.pop()
        total += share * getsizeof(owner)
        for part, references in _parts(owner):
            if (part_share := share / max(1, references - _ADDED_BY_LOOKING)) >= _SMALLEST_SHARE:
                pending.append((part, part_share))
    return int(total)


class _Tally:
    """A table, the `size` of its first `counted` entries, and its `own_size` without them."""

    def __init__(self, table: dict[Any, Any], *, owns_values: bool) -> None:
        self.table, self.owns_values, self.counted, self.size = table, owns_values, 0, 0
        self.own_size: int = _EMPTY_TABLE

    def update(self, stride: int, offset: int) -> None:
        count = len(self.table)
        if count < self.counted:
            self.size = self.size * count // self.counted
        elif (skipped := (count - 1 - offset) % stride) < count - self.counted:
            for key in islice(reversed(self.table), skipped, count - self.counted, stride):
                value = footprint(self.table[key]) if self.owns_values else 0
                self.size += stride * (value + getsizeof(key) * (not isinstance(key, Cached)))
        self.counted, self.own_size = count, getsizeof(self.table)


class Tables:
    """The dictionaries of one plan. Of their entries, one in `stride` is measured, and stands for the others.

    The `offset` picks which. It should differ between plans, or those that are alike would all err the same way.
    """

    def __init__(self, stride: int = 1, offset: int = 0) -> None:
        self._stride, self._offset = stride, offset
        self._tallies: list[_Tally] = []
        # What has been added to entries after they were measured.
        self.grown = 0

    def new(self, *, owns_values: bool = True) -> dict[Any, Any]:
        """Unless it `owns_values`, those are counted elsewhere."""
        table: dict[Any, Any] = {}
        self._tallies.append(_Tally(table, owns_values=owns_values))
        return table

    def include(self, table: dict[Any, Any]) -> None:
        self._tallies.append(_Tally(table, owns_values=True))

    def measure(self) -> int:
        """In bytes. It looks only at the entries that are new since the last call."""
        total = self.grown
        for tally in self._tallies:
            if len(tally.table) != tally.counted:
                tally.update(self._stride, self._offset)
            total += tally.size + tally.own_size
        return total

    def take_entries(self) -> list[dict[Any, Any]]:
        """Empty the tables. The result is for `free`."""
        taken = [tally.table.copy() for tally in self._tallies]
        for tally in self._tallies:
            tally.table.clear()
            tally.counted, tally.size, tally.own_size = 0, 0, _EMPTY_TABLE
        self.grown = 0
        return taken


def free(tables: list[dict[Any, Any]], most: int | None = None) -> None:
    """Take up to `most` entries out of the tables, and break their cycles, so that no collection is needed."""
    freed = 0
    while tables and freed != most:
        if not tables[-1]:
            tables.pop()
            continue
        freed += 1
        if isinstance(value := tables[-1].popitem()[1], Cached):
            value.forget()
