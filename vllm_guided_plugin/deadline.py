"""The time limit on the work that one output may cause in a decoding step."""

import gc
from time import monotonic, process_time

from .errors import TooSlowError
from .settings import flag

# Once a step has used up its time, each output that is still waiting gets this share of the limit.
_SMALL_SHARE = 0.1
_EXCUSED_AGAIN_AFTER = 3
# Reading the CPU's clock and the collector's count costs as much as a small piece of work.
_READ_EVERY = 0.005


class Deadline:
    """One limit over all of a step's work. Python code calls `check` in its loops; engine calls are judged after.

    Time is the wall clock's, since that is what the scheduler waits for. Work is late only if the process has also
    had the CPU for that long, on any thread, so that a process which was stopped for a while fails nobody.
    Nor does a full garbage collection, which is not the fault of the output that it interrupts.
    """

    def __init__(self, seconds: float = float("inf")) -> None:
        self.seconds = seconds
        self._step_ends: float | None = None
        self._ends = self._cpu_ends = float("inf")
        self._read_at, self._cpu, self._collections = float("-inf"), 0.0, 0
        self._excused_until = 0

    def begin_step(self) -> None:
        self._step_ends, self._excused_until = monotonic() + self.seconds, 0

    def end_step(self) -> None:
        self._step_ends = None

    def begin_work(self, alone: bool = False) -> None:
        """For one output. It has what is left of the step or, `alone` or between steps, the whole limit."""
        now, allowed = monotonic(), self.seconds
        if self._step_ends is None:
            self._excused_until = 0
        elif not alone:
            allowed = max(self._step_ends - now, _SMALL_SHARE * allowed)
        self._allow(now, allowed)

    def begin_brief_work(self) -> None:
        """For work that an output may cause in step after step. It has only a small share of the limit."""
        self._allow(monotonic(), _SMALL_SHARE * self.seconds)

    def has_passed(self) -> bool:
        if monotonic() <= self._ends or process_time() <= self._cpu_ends:
            return False
        if max(self._collections, self._excused_until) >= _full_collections():
            return True
        # Work that goes on and on causes collections itself, and is excused only once.
        self.begin_work()
        self._excused_until = _full_collections() + _EXCUSED_AGAIN_AFTER
        return False

    def check(self) -> None:
        if self.has_passed():
            raise self.error()

    def error(self) -> TooSlowError:
        return TooSlowError(f"a mask took too long: the limit is {self.seconds} s ({flag('max_step_seconds')})")

    def _allow(self, now: float, seconds: float) -> None:
        if now - self._read_at > _READ_EVERY:
            self._read_at, self._cpu, self._collections = now, process_time(), _full_collections()
        self._ends, self._cpu_ends = now + seconds, self._cpu + (now - self._read_at) + seconds


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])
