"""Draft tokens from a plan: the keys, punctuation and literals that an output is likely to go on with.

A wrong draft costs some work and nothing else, since vLLM's rejection sampler verifies each one under its mask.
Everything here belongs to the scheduler's thread.
"""

from .drafter import Drafter, Trail

__all__ = ["Drafter", "Trail"]
