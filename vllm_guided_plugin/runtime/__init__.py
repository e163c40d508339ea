"""Masks for the outputs of a running batch.

`Masker.cache` may be called on any thread: it builds a `MaskCache` that nothing else can see yet, and then lists it
under a lock. Making a `Matcher` reads its cache and changes nothing. All the rest belongs to the scheduler's thread.
"""

from .cache import MaskCache, Stops
from .masker import Masker
from .matcher import Matcher

__all__ = ["MaskCache", "Masker", "Matcher", "Stops"]
