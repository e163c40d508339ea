"""What a roster demands of its members, and whether that can still be met.

A set of entries is an integer with one bit for each. Whether a set of clauses can be met is satisfiability, so
`completion` is a backtracking search. It only ever adds members, and real schemas settle it in a step or two.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .automata import TooComplexError

_MOST_STEPS = 2000


class Clause(NamedTuple):
    """Holds if one of the entries `met_by` is written, or if none of one of the sets in `or_absent` is."""

    met_by: int
    or_absent: tuple[int, ...] = ()

    def holds(self, written: int) -> bool:
        return bool(written & self.met_by) or not all([written & key for key in self.or_absent])


class Progress(NamedTuple):
    """How far one object has come. It keeps only what a demand can ask about, so that different ways meet."""

    # The entries that have not been used up.
    open: int
    written: int = 0
    total: int = 0


@dataclass(frozen=True)
class Demands:
    required: int = 0
    # These come in the order of their numbers: writing one closes those before it.
    ordered: int = 0
    # These come after all the ordered ones.
    last: int = 0
    # These stand for many keys, and are never used up.
    free: int = 0
    # The free entries with enough different keys to make up any count.
    fillers: int = 0
    # Each is the entries for one key, which differ in the clauses that the value meets.
    variants: tuple[int, ...] = ()
    clauses: tuple[Clause, ...] = ()
    least: int = 0
    most: int | None = None

    def after(self, progress: Progress, entry: int) -> Progress | None:
        """None if the entry cannot be written now. The result may still be impossible to complete."""
        bit = 1 << entry
        key = self._keys.get(bit, bit)
        passed = self.ordered & (bit - 1) if bit & self.ordered else self.ordered if bit & self.last else 0
        if not progress.open & bit or progress.total == self.most or passed & ~key & self.required & progress.open:
            return None
        total = progress.total + (self.most is not None or progress.total < self.least)
        return Progress(progress.open & ~(passed | (key & ~self.free)), progress.written | (bit & self._asked), total)

    def is_met(self, progress: Progress) -> bool:
        return (
            not progress.open & self.required
            and progress.total >= self.least
            and all([clause.holds(progress.written) for clause in self.clauses])
        )

    def clauses_met(self, progress: Progress) -> int:
        """One bit for each clause that holds whatever is written next."""
        return sum([1 << number for number, clause in enumerate(self.clauses) if progress.written & clause.met_by])

    def used_up(self, progress: Progress) -> tuple[object, ...]:
        """With `clauses_met`, all that decides how an object can go on."""
        absences = [bool(progress.written & key) for clause in self.clauses for key in clause.or_absent]
        return progress.open, progress.total, *absences

    def allowed(self, progress: Progress) -> int:
        """The entries that may come next and leave a way to finish."""
        owed = progress.open & self.required & self.ordered
        first = owed & -owed
        too_early = (self.ordered & ~(2 * first - 1) & ~self._keys.get(first, 0)) | self.last if owed else 0
        candidates = progress.open & ~too_early
        if not self.clauses and self.most is None and progress.total + 1 >= self.least:
            return candidates
        # No demand tells these apart, so one stands for all.
        alike = candidates & ~(self._asked | self._varied | self.required | self.ordered | self.free)
        allowed = 0
        for entry in entries_in((candidates & ~alike) | (alike & -alike)):
            try:
                if (following := self.after(progress, entry)) and self.completion(following) is not None:
                    allowed |= alike if alike >> entry & 1 else 1 << entry
            except TooComplexError:
                continue
        return allowed

    def completion(self, progress: Progress) -> list[int] | None:
        """Entries that meet every demand when written in this order. Raises `TooComplexError` if that is unknown."""
        owed = progress.open & self.required & ~self._varied
        added = list(entries_in(owed))
        pending = [(progress.open & ~owed, progress.written | owed, added)]
        for _ in range(_MOST_STEPS):
            if not pending:
                return None
            left, written, added = pending.pop()
            total = progress.total + len(added)
            if self.most is not None and total > self.most:
                continue
            unmet = [left & clause.met_by for clause in self._all_clauses(progress) if not clause.holds(written)]
            if unmet:
                choices = min(unmet, key=int.bit_count)
            else:
                added = list(added)
                while total < self.least and (harmless := left & ~self._unwanted & (~self.free | self.fillers)):
                    added.append(entry := next(entries_in(harmless)))
                    left, written, total = self._without(left, entry), written | 1 << entry, total + 1
                if total >= self.least:
                    return sorted(added)
                choices = left & self._unwanted
            for entry in reversed(list(entries_in(choices))):
                pending.append((self._without(left, entry), written | 1 << entry, [*added, entry]))
        raise TooComplexError

    def _all_clauses(self, progress: Progress) -> tuple[Clause, ...]:
        """With one for each required key that is still owed and has a choice of entries."""
        return (*(Clause(key) for key in self.variants if key & self.required & progress.open), *self.clauses)

    def _without(self, left: int, entry: int) -> int:
        return left & ~(self._keys.get(1 << entry, 1 << entry) & ~self.free)

    @cached_property
    def _keys(self) -> dict[int, int]:
        return {1 << entry: key for key in self.variants for entry in entries_in(key)}

    @cached_property
    def _varied(self) -> int:
        return sum(self.variants)

    @cached_property
    def _unwanted(self) -> int:
        """The entries whose presence can break a clause."""
        return sum({key for clause in self.clauses for key in clause.or_absent})

    @cached_property
    def _asked(self) -> int:
        asked = self._unwanted
        for clause in self.clauses:
            asked |= clause.met_by
        return asked


def entries_in(entries: int) -> Iterator[int]:
    while entries:
        lowest = entries & -entries
        yield lowest.bit_length() - 1
        entries ^= lowest
