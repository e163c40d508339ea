"""Whose turn it is to use a helper: the smallest job first, and slow ones never on every helper at once."""

import heapq
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from time import monotonic

# A job goes ahead of one that has waited a second longer if it is this many characters smaller. So none waits for ever.
_CHARACTERS_PER_SECOND = 2_000
_POLL_SECONDS = 0.5


@dataclass(order=True)
class Turn:
    """One job's claim on a helper. Those with the earliest `due` time come first."""

    due: float
    is_slow: bool = field(compare=False)
    granted: threading.Event = field(default_factory=threading.Event, compare=False)

    @classmethod
    def of(cls, size: int, *, is_slow: bool) -> "Turn":
        return cls(monotonic() + size / _CHARACTERS_PER_SECOND, is_slow)


class Turns:
    """Any thread may call it."""

    def __init__(self, helpers: int) -> None:
        self._free, self._free_for_slow = helpers, max(1, helpers - 1)
        self._quick: list[Turn] = []
        self._slow: list[Turn] = []
        self._lock = threading.Lock()

    def wait(self, turn: Turn, cancelled: threading.Event) -> None:
        """Returns once the job has a helper, which it must `release`. Raises `CancelledError` if it is cancelled."""
        queue = self._slow if turn.is_slow else self._quick
        with self._lock:
            turn.granted.clear()
            heapq.heappush(queue, turn)
            self._grant()
        while not turn.granted.wait(_POLL_SECONDS):
            with self._lock:
                if cancelled.is_set() and not turn.granted.is_set():
                    queue[:] = sorted(other for other in queue if other is not turn)
                    raise CancelledError

    def go_on_as_slow(self, turn: Turn) -> bool:
        """Whether a running job that has turned out slow may keep its helper."""
        with self._lock:
            if not turn.is_slow and self._free_for_slow:
                turn.is_slow, self._free_for_slow = True, self._free_for_slow - 1
            return turn.is_slow

    def release(self, turn: Turn) -> None:
        with self._lock:
            self._free, self._free_for_slow = self._free + 1, self._free_for_slow + turn.is_slow
            self._grant()

    def _grant(self) -> None:
        while self._free and (queues := [q for q in (self._quick, self._slow if self._free_for_slow else []) if q]):
            turn = heapq.heappop(min(queues, key=lambda queue: queue[0]))
            self._free, self._free_for_slow = self._free - 1, self._free_for_slow - turn.is_slow
            turn.granted.set()
