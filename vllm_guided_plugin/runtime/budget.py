"""The mask caches of all plans, within one cap on memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from ..assembly import Pieces
from ..vocabulary import Vocabulary
from .cache import MaskCache
from .store import MaskStore

# One plan may take this share of the cap, so that its traffic cannot push out all the others.
_LARGEST_SHARE = 0.5
# The share of the pieces that all plans have in common, for each view of the vocabulary.
_PIECES_SHARE = 1 / 16


class Budget:
    """Lists the caches from the least to the most recently used. `find`, `add` and `pieces` are for any thread.

    A cache that is evicted is emptied and retired. If outputs still use it, it is counted again as soon as it grows.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.store = capacity, MaskStore()
        self.evictions = 0
        # Whether a cache has been added since the last `settle`.
        self.has_new = False
        self._caches: dict[Hashable, MaskCache] = {}
        self._sizes: OrderedDict[MaskCache, int] = OrderedDict()
        self._pieces: dict[Vocabulary, Pieces] = {}
        self._total = 0
        self._lock = threading.Lock()
        self._building: dict[Hashable, threading.Lock] = {}

    @property
    def used(self) -> int:
        return self._total + self.store.bytes + sum([pieces.size for pieces in list(self._pieces.values())])

    def pieces(self, vocabulary: Vocabulary) -> Pieces:
        if vocabulary not in self._pieces:
            self._pieces.setdefault(vocabulary, Pieces(vocabulary, int(_PIECES_SHARE * self.capacity)))
        return self._pieces[vocabulary]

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
                    cache = build()
                    cache.fixed_size = cache.size
                    self.charge(cache)
                    self.has_new = True
                return cache
            finally:
                self._building.pop(key, None)

    def charge(self, cache: MaskCache) -> int:
        """Count a cache anew, and note that it is in use. Returns its size."""
        size = cache.size
        with self._lock:
            self._total += size - self._sizes.pop(cache, 0)
            self._sizes[cache] = size
            if not cache.is_retired:
                self._caches[cache.key] = cache
        return size

    def settle(self, grown: set[MaskCache]) -> None:
        """Count the caches that have grown, and evict until all fit. The most recently used one stays listed."""
        self.has_new = False
        for cache in grown:
            if self.charge(cache) - cache.fixed_size + cache.mask_bytes > _LARGEST_SHARE * self.capacity:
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
            if cache.compiled is not None:
                cache.compiled.lexer_bytes = 0
            cache.clear()
