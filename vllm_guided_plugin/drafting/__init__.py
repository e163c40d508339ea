"""Draft tokens for constrained outputs: structure from the plan, and values from the request's own text.

    prediction, spacing        the structure that the plan calls for, up to the next blank
    source, values, copying    the text that is likely to fill a blank
    spelling                   text into tokens
    habits                     what the outputs of one plan share
    drafter                    one output's script: the tokens that it is expected to go on with
    batch, waiting             which outputs get a new script in a step, and whether the next step waits for that

A wrong draft costs some work and nothing else, since vLLM's rejection sampler verifies each one under its mask.
Everything here belongs to the scheduler's thread.
"""

from .batch import Batch, Output
from .drafter import Drafter
from .source import Source

__all__ = ["Batch", "Drafter", "Output", "Source"]
