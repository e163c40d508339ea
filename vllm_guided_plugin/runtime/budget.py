"""The mask caches of all plans, within one cap on memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Final, final

from ..masks.tables import TokenTables
from ..memory import free
from ..vocabulary import Vocabulary
from .cache import MaskCache

# One plan may take this share of the cap, so that its traffic cannot push out all the others.
_LARGEST_SHARE: Final = 0.5
# The share of the tables that all plans have in common, for each view of the vocabulary.
_TABLES_SHARE: Final = 1 / 4
# Of what has been evicted, this many objects are freed at a time. That takes about 2 ms.
_FREED_AT_ONCE: Final = 4000


@final
class Budget:
    """The caches from the least to the most recently used. `find`, `add` and `shared` are for any thread.

    A cache that is evicted is emptied and retired. If outputs still use it, it is counted again as soon as it grows.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.evictions = capacity, 0
        # Whether a cache has been added or has grown since the last `evict`.
        self._has_grown = False
        self._caches: dict[Hashable, MaskCache] = {}
        self._sizes: OrderedDict[MaskCache, int] = OrderedDict()
        self._shared: dict[Vocabulary, TokenTables] = {}
        self._total = 0
        # What has been evicted and is not free yet, and the size that it had.
        self._evicted: list[dict[Any, Any]] = []
        self._evicted_size = 0
        self._lock = threading.Lock()
        self._building: dict[Hashable, Any] = {}

    @property
    def used(self) -> int:
        return self._total + sum([tables.size for tables in list(self._shared.values())])

    def shared(self, vocabulary: Vocabulary) -> TokenTables:
        if vocabulary not in self._shared:
            self._shared.setdefault(vocabulary, TokenTables(vocabulary, int(_TABLES_SHARE * self.capacity)))
        return self._shared[vocabulary]

    def find(self, key: Hashable) -> MaskCache | None:
        with self._lock:
            if (cache := self._caches.get(key)) is None or cache.is_retired:
                return None
            self._sizes.move_to_end(cache)
            return cache

    def touch(self, cache: MaskCache) -> None:
        """Note that a cache is in use."""
        with self._lock:
            if cache in self._sizes:
                self._sizes.move_to_end(cache)

    def add(self, key: Hashable, build: Callable[[], MaskCache]) -> MaskCache:
        """Builds the cache once, however many threads ask at the same moment."""
        with self._building.setdefault(key, threading.Lock()):
            try:
                if (cache := self.find(key)) is None:
                    cache = build()
                    cache.fixed_size = cache.measure()
                    self._charge(cache, cache.fixed_size)
                return cache
            finally:
                self._building.pop(key, None)

    def measure(self, grown: set[MaskCache]) -> None:
        """Count anew the caches that have grown, and take them out of the set."""
        for cache in grown:
            if (size := cache.measure()) - cache.fixed_size > _LARGEST_SHARE * self.capacity:
                self._empty(cache, size)
                size = cache.fixed_size
            self._charge(cache, size)
        grown.clear()

    def evict(self, grown: set[MaskCache]) -> None:
        """Evict until all fit but for the most recently used cache, and free a little. Call it in each step."""
        has_grown, self._has_grown = self._has_grown, False
        while has_grown and self.used > self.capacity and len(self._sizes) > 1:
            with self._lock:
                cache, size = self._sizes.popitem(last=False)
                self._total -= size
                if self._caches.get(cache.key) is cache:
                    del self._caches[cache.key]
            # Its lexer goes with its last output. To count it until then would only empty other caches again and again.
            if cache.compiled is not None:
                cache.compiled.lexer_bytes = 0
            self._empty(cache, size)
            grown.discard(cache)
        if self._evicted:
            free(self._evicted, _FREED_AT_ONCE)

    def _charge(self, cache: MaskCache, size: int) -> None:
        """Count a cache anew. It keeps its place, since it may have grown many steps ago."""
        with self._lock:
            self._total += size - self._sizes.get(cache, 0)
            self._sizes[cache] = size
            if not cache.is_retired:
                self._caches[cache.key] = cache
        self._has_grown = True

    def _empty(self, cache: MaskCache, size: int) -> None:
        if not self._evicted or self._evicted_size > _LARGEST_SHARE * self.capacity:
            free(self._evicted)
            self._evicted_size = 0
        self._evicted += cache.take_entries()
        self._evicted_size += size
        self.evictions += 1
