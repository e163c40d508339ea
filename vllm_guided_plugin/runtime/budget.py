"""The mask caches of all plans, within one cap on memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from .cache import MaskCache
from .store import MaskStore

# One plan may take this share of the cap, so that its traffic cannot push out all the others.
_LARGEST_SHARE = 0.5


class Budget:
    """Lists the caches from the least to the most recently used. `find` and `add` may be called on any thread.

    A cache that is evicted is emptied and retired. If outputs still use it, it is counted again as soon as it grows.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.store = capacity, MaskStore()
        self.evictions = 0
        self._caches: dict[Hashable, MaskCache] = {}
        self._sizes: OrderedDict[MaskCache, int] = OrderedDict()
        self._total = 0
        self._lock = threading.Lock()
        self._building: dict[Hashable, threading.Lock] = {}

    @property
    def used(self) -> int:
        return self._total + self.store.bytes

    def find(self, key: Hashable) -> MaskCache | None:
        with self._lock:
            if (cache := self._caches.get(key)) is None or cache.is_retired:
                return None
            self._sizes.move_to_end(cache)
            return cache

    def add(self, key: Hashable, build: Callable[[], MaskCache]) -> MaskCache:
        """Builds the cache once, however many threads ask at the same moment."""
        with self._building.setdefault(key, threading.Lock()):
            try:
                if (cache := self.find(key)) is None:
                    self.charge(cache := build())
                return cache
            finally:
                self._building.pop(key, None)

    def charge(self, cache: MaskCache) -> None:
        """Count a cache anew, and note that it is in use."""
        size = cache.size
        with self._lock:
            self._total += size - self._sizes.pop(cache, 0)
            self._sizes[cache] = size
            if not cache.is_retired:
                self._caches[cache.key] = cache

    def settle(self, grown: set[MaskCache]) -> None:
        """Count the caches that have grown, and evict until all fit. The most recently used one stays listed."""
        for cache in grown:
            if cache.size - cache.fixed_size + cache.mask_bytes > _LARGEST_SHARE * self.capacity:
                self.evictions += 1
                cache.clear()
            self.charge(cache)
        grown.clear()
        while self.used > self.capacity and len(self._sizes) > 1:
            with self._lock:
                cache, size = self._sizes.popitem(last=False)
                self._total -= size
                if self._caches.get(cache.key) is cache:
                    del self._caches[cache.key]
            self.evictions += 1
            # Its lexer goes with its last output. To count it until then would only empty other caches again and again.
            cache.compiled.lexer_bytes = 0
            cache.clear()
