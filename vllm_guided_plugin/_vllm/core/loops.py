"""With `guided_finish: "close"`, a request's `repetition_detection` leads it out of a loop instead of ending it."""

import copy
from typing import Any

from ...runtime.loops import LoopBreaker, Repetition
from ..compatibility import is_on
from ..seams.optional import LOOPS
from .grammar import Grammar


def take_over_loops(request: Any, grammar: Grammar) -> None:
    """For a request that has reached its answer. A loop in its reasoning is still the scheduler's to end."""
    params, closer = request.sampling_params, grammar.cache.closer
    asked = getattr(params, "repetition_detection", None)
    if asked is None or closer is None or not is_on(LOOPS) or not asked.max_pattern_size:
        return
    repetition = Repetition(max(1, asked.min_pattern_size), asked.max_pattern_size, asked.min_count)
    start = len(grammar.tokens)
    earliest = start + params.min_tokens - request.num_output_tokens
    grammar.loop_breaker = LoopBreaker(closer, repetition, start, earliest)
    # The outputs of one prompt may share their parameters.
    request.sampling_params = copy.copy(params)
    request.sampling_params.repetition_detection = None


def was_led_out(grammar: Grammar) -> bool:
    acted_at = grammar.loop_breaker.acted_at if grammar.loop_breaker else None
    return acted_at is not None and acted_at < len(grammar.tokens)
