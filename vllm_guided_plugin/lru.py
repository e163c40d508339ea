"""A cache that is bounded by the weight of its entries."""

from collections import OrderedDict
from threading import Lock
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Lru(Generic[Key, Value]):
    def __init__(self, capacity: int) -> None:
        self.capacity, self.weight = capacity, 0
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Key, value: Value, weight: int) -> None:
        """The newest entry stays even if it is too heavy on its own: its caller is about to use it."""
        with self._lock:
            self.weight += weight - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, weight
            while self.weight > self.capacity and len(self._entries) > 1:
                self.weight -= self._entries.popitem(last=False)[1][1]

    def values(self) -> list[Value]:
        with self._lock:
            return [value for value, _ in self._entries.values()]
