"""A plan in one engine, and the engine's matchers, which the plan lends to outputs."""

import weakref
from time import perf_counter, process_time

from ..engines.base import Engine, EngineMatcher
from ..errors import EngineError

_MOST_IDLE = 2
# No engine tells how much memory a matcher holds. It grows with llguidance's work: slowly while a mask only walks the
# vocabulary or a grammar, and by up to this much in a mask that is slow because its lexer builds new states.
_BYTES_PER_SECOND, _LEXER_BYTES_PER_SECOND, _WALK_SECONDS = 10 << 20, 200 << 20, 0.001
_BYTES_PER_MATCHER = 20_000


class Stopwatch:
    """The time that an engine has worked. Its own threads add to the CPU time, and a busy machine to the wall time."""

    def __init__(self) -> None:
        self._wall, self._cpu = perf_counter(), process_time()

    def seconds(self) -> float:
        return min(perf_counter() - self._wall, process_time() - self._cpu)


class Lease:
    """An engine's matcher that has consumed `consumed` tokens, of which the first `valid` are its holder's."""

    __slots__ = ("_is_counted", "bytes", "compiled", "consumed", "holder", "matcher", "valid")

    def __init__(self, compiled: "Compiled", holder: object) -> None:
        self.compiled, self.holder = compiled, weakref.ref(holder)
        self.matcher: EngineMatcher | None = None
        self.consumed = self.valid = self.bytes = 0
        self._is_counted = True

    def caught_up(self, tokens: list[int], most: int | None = None) -> EngineMatcher:
        """The matcher after its holder's tokens, or after no more than `most` that it has not had yet."""
        if self.matcher is not None and self.consumed > self.valid:
            try:
                self.matcher.rollback(self.consumed - self.valid)
            except EngineError:
                # Not every engine can go back that far, or in every grammar.
                self.release()
        if self.matcher is None:
            self.matcher, self.valid = self.compiled.new_matcher(), 0
            self._grow(_BYTES_PER_MATCHER)
        if missed := tokens[self.valid : None if most is None else self.valid + most]:
            self.matcher.consume(missed)
        self.consumed = self.valid = self.valid + len(missed)
        return self.matcher

    def worked(self, seconds: float, *, is_grammar: bool) -> None:
        building = 0 if is_grammar else max(0, seconds - _WALK_SECONDS)
        self._grow(int(seconds * _BYTES_PER_SECOND))
        self.compiled.lexer_bytes += int(building * _LEXER_BYTES_PER_SECOND)

    def release(self) -> None:
        self._grow(-self.bytes)
        self.matcher = None

    def stop_counting(self) -> None:
        self._grow(-self.bytes)
        self._is_counted = False

    def _grow(self, size: int) -> None:
        if self._is_counted:
            self.bytes += size
            self.compiled.bytes += size


class Compiled:
    """A lease is free again once its holder is gone.

    `bytes` estimates its memory, with that of its matchers. `lexer_bytes` is for the lexer that llguidance's matchers
    share, copies though they are. That only grows, and once it has failed, it fails them all.
    """

    def __init__(self, engine: Engine, prepared: str | bytes) -> None:
        self.engine = engine
        self.new_matcher, self.bytes = engine.compile(prepared)
        self.lexer_bytes = 0
        self._leases: list[Lease] = []

    @property
    def size(self) -> int:
        return self.bytes + self.lexer_bytes

    def lease(self, holder: object) -> Lease:
        """A matcher that has been used before is warm, and so quicker."""
        idle = [lease for lease in self._leases if lease.holder() is None]
        for lease in idle[_MOST_IDLE:]:
            self.take_back(lease)
        if not idle:
            self._leases.append(Lease(self, holder))
            return self._leases[-1]
        idle[0].holder, idle[0].valid = weakref.ref(holder), 0
        return idle[0]

    def take_back(self, lease: Lease) -> None:
        lease.release()
        self.give_away(lease)

    def give_away(self, lease: Lease) -> None:
        """From now on the matcher is its holder's alone, and goes when that does."""
        lease.stop_counting()
        if lease in self._leases:
            self._leases.remove(lease)

    def holds(self, lease: Lease) -> bool:
        return lease.compiled is self and lease.matcher is not None

    def clear(self) -> None:
        """Running outputs keep their matchers, since new ones would have to read them from the start."""
        for lease in self._leases:
            lease.stop_counting()
        self._leases = []
