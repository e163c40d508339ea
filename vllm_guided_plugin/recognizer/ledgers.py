"""A ledger is what a parse has written and still owes, in each roster that is open.

It moves on by events: a `Roster` opens, `MORE` commits to another member, a number is the entry written, and `END`
closes the roster. A `Branch` leaves a junction.
"""

from functools import cached_property

from ..language.arena import current_arena
from ..language.automata import TooComplexError
from ..language.demands import Progress
from ..language.roster import Roster
from .branches import Branch

MORE, END = "more", "end"


class Ledger:
    """This one ignores every event, and is for grammars that have no rosters."""

    __slots__ = ()
    is_live = True

    def after(self, event: object) -> "Ledger":
        return self

    def admits(self, entries: int) -> bool:
        """Whether one of these entries may come next."""
        return self.is_live


class _Failed(Ledger):
    __slots__ = ()
    is_live = False

    def after(self, event: object) -> Ledger:
        return DEAD


RELAXED = Ledger()
# That of a parse which has broken a demand, and so goes no further.
DEAD = _Failed()


class Standing:
    """What follows from one `Progress` through a roster."""

    def __init__(self, roster: Roster, progress: Progress) -> None:
        self.roster, self.progress = roster, progress
        self.allowed = roster.demands.allowed(progress)
        self.may_end = roster.demands.is_met(progress)

    @cached_property
    def clauses_met(self) -> int:
        return self.roster.demands.clauses_met(self.progress)

    @cached_property
    def used_up(self) -> tuple[object, ...]:
        return self.roster, *self.roster.demands.used_up(self.progress)

    @cached_property
    def owed(self) -> list[int] | None:
        """Entries after which the roster may end."""
        try:
            return self.roster.demands.completion(self.progress)
        except TooComplexError:
            return None


class Account(Ledger):
    """The standing in the innermost open roster, and the ledger `outer` to it. Outside all rosters it has neither."""

    __slots__ = ("_accounts", "next", "outer", "standing")

    def __init__(self, accounts: "Accounts", standing: Standing | None, outer: Ledger) -> None:
        self._accounts, self.standing, self.outer = accounts, standing, outer
        self.next: dict[object, Ledger] = {}

    def admits(self, entries: int) -> bool:
        return self.standing is not None and bool(self.standing.allowed & entries)

    def after(self, event: object) -> Ledger:
        return self.next.get(event) or self._after(event)

    def _after(self, event: object) -> Ledger:
        if type(event) is Roster:
            following = self.next[event] = self._accounts.of(event, self._accounts.start_of(event), self)
            return following
        assert self.standing is not None
        standing, roster = self.standing, self.standing.roster
        if type(event) is not int:
            if standing.allowed if event is MORE else standing.may_end:
                return self if event is MORE else self.outer
            return DEAD
        progress = roster.demands.after(standing.progress, event) if standing.allowed >> event & 1 else None
        if progress is None:
            return DEAD
        following = self.next[event] = self._accounts.of(roster, progress, self.outer)
        return following


class Junction(Account):
    """The ledgers of parses that were merged, by the numbers of their branches."""

    __slots__ = ("_ledgers",)

    def __init__(self, accounts: "Accounts", ledgers: tuple[Ledger, ...]) -> None:
        super().__init__(accounts, None, DEAD)
        self._ledgers = ledgers

    def _after(self, event: object) -> Ledger:
        return self._ledgers[event.number] if type(event) is Branch else super()._after(event)


class Accounts:
    """Interns the accounts of one plan, so that outputs which have written the same keys share their positions."""

    def __init__(self) -> None:
        self.outside = Account(self, None, DEAD)
        self._starts: dict[Roster, Progress] = {}
        self._standings: dict[tuple[Roster, Progress], Standing] = {}
        self._accounts: dict[tuple[Standing, Ledger], Account] = {}
        self._junctions: dict[tuple[Ledger, ...], Junction] = {}

    def start_of(self, roster: Roster) -> Progress:
        return self._starts.get(roster) or self._starts.setdefault(roster, roster.start())

    def of(self, roster: Roster, progress: Progress, outer: Ledger) -> Account:
        standing = self._standings.get((roster, progress))
        if standing is None:
            standing = self._standings[roster, progress] = Standing(roster, progress)
            current_arena().other_bytes += 500 + len(roster.entries) // 2
        account = self._accounts.get((standing, outer))
        if account is None:
            account = self._accounts[standing, outer] = Account(self, standing, outer)
            current_arena().other_bytes += 400
        return account

    def junction(self, ledgers: tuple[Ledger, ...]) -> Junction:
        if ledgers not in self._junctions:
            self._junctions[ledgers] = Junction(self, ledgers)
            current_arena().other_bytes += 400 + 8 * len(ledgers)
        return self._junctions[ledgers]

    def clear(self) -> None:
        for account in (self.outside, *self._accounts.values(), *self._junctions.values()):
            account.next = {}
        self._starts, self._standings, self._accounts, self._junctions = {}, {}, {}, {}
