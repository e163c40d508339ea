"""The limit on the CPU time that one plan's outputs may take in a decoding step."""

import gc
from threading import get_ident
from time import monotonic, thread_time

from .errors import TooSlowError
from .settings import flag

# Once a plan has used up a step's time, each of its outputs that is still waiting gets this share of the limit.
_SMALL_SHARE = 0.1
_EXCUSED_AGAIN_AFTER = 3
# Reading the CPU's clock and the collector's count costs as much as a small piece of work, so the wall clock says when.
_READ_EVERY = 0.005


class Deadline:
    """Python code calls `check` in its loops. Engine calls cannot be interrupted, and are judged afterwards.

    Time is that of the calling thread, and each plan has its own, so neither a busy machine nor another plan's slow
    masks can make an output fail. Nor can a full garbage collection.
    """

    def __init__(self, seconds: float = float("inf")) -> None:
        self.seconds = seconds
        # In a step, what each plan has used so far, to the nearest reading of the clock.
        self._used: dict[object, float] | None = None
        self._plan: object = None
        # When the current piece of work began, by the monotonic clock.
        self.began = 0.0
        self._ends = self._cpu_ends = float("inf")
        self._read_at, self._cpu, self._collections = float("-inf"), 0.0, 0
        self._excused_until = self._thread = 0

    def begin_step(self) -> None:
        self._used, self._plan, self._excused_until = {}, None, 0

    def end_step(self) -> None:
        self._used = self._plan = None

    def begin_work(self, plan: object = None) -> None:
        """For one output. It has what its plan has left of the step or, between steps, the whole limit."""
        now, allowed = monotonic(), self.seconds
        self.began = now
        # Between steps, a host with several threads may call from any of them.
        if now - self._read_at > _READ_EVERY or self._thread != get_ident():
            self._read_the_clocks(now)
        if self._used is None:
            self._excused_until = 0
        else:
            self._plan = plan
            allowed = max(allowed - self._used.get(plan, 0.0), _SMALL_SHARE * allowed)
        self._ends, self._cpu_ends = now + allowed, self._cpu + (now - self._read_at) + allowed

    def has_passed(self) -> bool:
        if monotonic() <= self._ends or thread_time() <= self._cpu_ends:
            return False
        if max(self._collections, self._excused_until) >= _full_collections():
            return True
        # Work that goes on and on causes collections itself, and is excused only once.
        self._plan = None
        self.begin_work()
        self._excused_until = _full_collections() + _EXCUSED_AGAIN_AFTER
        return False

    def check(self) -> None:
        if self.has_passed():
            raise self.error()

    def error(self) -> TooSlowError:
        return TooSlowError(f"a mask took too long: the limit is {self.seconds} s ({flag('max_step_seconds')})")

    def _read_the_clocks(self, now: float) -> None:
        before, collections, self._thread = self._cpu, self._collections, get_ident()
        self._read_at, self._cpu, self._collections = now, thread_time(), _full_collections()
        if self._used is not None and self._plan is not None and collections == self._collections:
            self._used[self._plan] = self._used.get(self._plan, 0.0) + self._cpu - before


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])
