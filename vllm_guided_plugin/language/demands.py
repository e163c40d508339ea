"""What an unordered group demands of its members, and whether that can still be met.

A set of entries is an integer with one bit for each. Whether a set of clauses can be met is satisfiability, so
`completion` is a backtracking search. It only ever adds members, and real schemas settle it in a step or two.
"""

from collections.abc import Iterator
from typing import NamedTuple, final

from ..limits import MOST_CLAUSE_STEPS
from .automata import TooComplexError


class Clause(NamedTuple):
    """Holds if one of the entries `met_by` is written, or if none of one of the sets in `or_absent` is."""

    met_by: int
    or_absent: tuple[int, ...] = ()

    def holds(self, written: int) -> bool:
        return bool(written & self.met_by) or not all([written & key for key in self.or_absent])


@final
class Progress:
    """How far one object has come. It keeps only what a demand can ask about, so that different ways meet."""

    __slots__ = ("open", "total", "written")

    def __init__(self, open: int, written: int = 0, total: int = 0) -> None:
        # The entries that have not been used up, those written that a clause asks about, and the number of members.
        self.open, self.written, self.total = open, written, total


@final
class Demands:
    """The entries that are `required`, the `clauses` that must hold, and from `least` to `most` members."""

    def __init__(
        self,
        required: int = 0,
        ordered: int = 0,
        last: int = 0,
        free: int = 0,
        fillers: int = 0,
        variants: tuple[int, ...] = (),
        clauses: tuple[Clause, ...] = (),
        least: int = 0,
        most: int | None = None,
    ) -> None:
        self.required, self.clauses, self.least, self.most = required, clauses, least, most
        # These come in the order of their numbers: writing one closes those before it.
        self.ordered = ordered
        # These come after all the ordered ones.
        self.last = last
        # These stand for many keys, and are never used up.
        self.free = free
        # The free entries with enough different keys to make up any count.
        self.fillers = fillers
        # Each is the entries for one key, which differ in the clauses that the value meets.
        self.variants = variants
        self.key = required, ordered, last, free, fillers, variants, clauses, least, most
        self._keys = {1 << entry: key for key in variants for entry in entries_in(key)}
        self._varied = sum(variants)
        # The entries whose presence can break a clause, and all that a clause asks about.
        self._unwanted = self._asked = sum({key for clause in clauses for key in clause.or_absent})
        for clause in clauses:
            self._asked |= clause.met_by

    def is_plain(self, progress: Progress) -> bool:
        """Whether order alone decides what may come next."""
        return not self.clauses and self.most is None and progress.total + 1 >= self.least

    def still_possible(self, progress: Progress) -> int:
        """Entries that can be written later, whichever one comes next."""
        is_free_to_choose = self.is_plain(progress) and not self.ordered & ~self.required
        return progress.open & ~self._varied & (-1 if is_free_to_choose else self.required)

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
        if self.is_plain(progress):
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
        for _ in range(MOST_CLAUSE_STEPS):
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


def entries_in(entries: int) -> Iterator[int]:
    while entries:
        lowest = entries & -entries
        yield lowest.bit_length() - 1
        entries ^= lowest
