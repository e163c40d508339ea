"""Draft tokens for constrained outputs: structure from the plan, and values from the request's own text.

    prediction, spacing     the text that the plan calls for, up to the next blank
    source, values, copying the text that is likely to fill a blank
    spelling                text into tokens
    drafter                 all three, for one output
    batch                   which outputs are drafted in a step, and whether the next step should wait for that

A wrong draft costs some work and nothing else, since vLLM's rejection sampler verifies each one under its mask.
Everything here belongs to the scheduler's thread.
"""

from .batch import Batch, Output, is_worth_waiting
from .drafter import Drafter
from .source import Source

__all__ = ["Batch", "Drafter", "Output", "Source", "is_worth_waiting"]
