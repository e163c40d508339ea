"""Times for a histogram, kept where the work is done until the front end collects them."""

from collections import deque

_MOST_KEPT = 20_000


class Timings:
    """Any thread may add one. If nobody collects them, only the latest are kept."""

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=_MOST_KEPT)
        self.add = self._seconds.append

    def take(self) -> list[float]:
        return [self._seconds.popleft() for _ in range(len(self._seconds))]
