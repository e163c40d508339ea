"""Masks for the outputs of a running batch.

`Masker.cache` may be called on any thread: it builds a `MaskCache` that nothing else can see yet, and then lists it
under a lock. Its engine's compile may end later, on a thread that touches nothing else. Making a `Matcher` reads its
cache and changes nothing. All the rest, except for the nodes in `common`, belongs to one thread at a time:
vLLM's scheduler, or whichever holds `Masker.lock`.
"""

from .cache import CacheKey, MaskCache, Stops
from .masker import Masker
from .matcher import Matcher

__all__ = ["CacheKey", "MaskCache", "Masker", "Matcher", "Stops"]
