"""Keeps other projects' engines from falling far behind long outputs.

An engine hears nothing of an output while its masks come from the cache. Asked at last, it must first
read all that it has missed, in one call that holds up the batch. So it is fed a little in the steps before that.
"""

from collections.abc import Callable, Iterable
from time import perf_counter

from ..engines.base import Rows
from ..log import reason_for
from .cache import MaskCache
from .leases import Compiled, Stopwatch
from .matcher import Matcher

# Most outputs are shorter, and cost nothing here. The slowest common plans take 10 ms to read this many tokens.
_MOST_BEHIND = 512
_STEPS_BETWEEN_LOOKS = 32
_SECONDS_PER_STEP = 0.003
_TOKENS_PER_CALL = 16


class Pacer:
    """`rows` is scratch space for an engine's mask. `on_growth` is told of each cache whose engine has worked."""

    def __init__(
        self, give_up: Callable[[Matcher, str, str], None], rows: Rows, on_growth: Callable[[MaskCache], object]
    ) -> None:
        self._give_up, self._rows, self._on_growth = give_up, rows, on_growth
        self._steps_to_wait = _STEPS_BETWEEN_LOOKS

    def step(self, matchers: Iterable[Matcher]) -> None:
        """Call it once in each decoding step. In most steps it does not look at the matchers."""
        self._steps_to_wait -= 1
        if self._steps_to_wait > 0:
            return
        until = perf_counter() + _SECONDS_PER_STEP
        for matcher in filter(_is_far_ahead, matchers):
            self.catch_up(matcher, until)
            if perf_counter() > until:
                return
        self._steps_to_wait = _STEPS_BETWEEN_LOOKS

    def catch_up(self, matcher: Matcher, until: float) -> bool:
        """Feed one output's engine until that time. Returns whether there is nothing more to feed it."""
        if (compiled := matcher.cache.compiled) is not None:
            self._feed(matcher, compiled, until)
        return compiled is None or matcher.lease is None or matcher.lease.valid == len(matcher.tokens)

    def _feed(self, matcher: Matcher, compiled: Compiled, until: float) -> None:
        try:
            lease, stopwatch = matcher.lease_from(compiled), Stopwatch()
            # What an engine keeps of a long output is large, and of no use to the next one.
            compiled.give_away(lease)
            while True:
                inner = lease.caught_up(matcher.tokens, _TOKENS_PER_CALL)
                if lease.valid == len(matcher.tokens) or perf_counter() > until:
                    break
            lease.worked(stopwatch.seconds(), is_grammar=matcher.cache.plan.traits.is_grammar)
            # llguidance has an allowance of work, which only a mask renews.
            (problem,) = compiled.engine.fill([inner], self._rows)
        except Exception as error:
            problem = reason_for(error)
        if problem is not None:
            self._give_up(matcher, compiled.engine.name, problem)
        self._on_growth(matcher.cache)


def _is_far_ahead(matcher: Matcher) -> bool:
    if matcher.cache.compiled is None:
        return False
    read = matcher.lease.valid if matcher.lease else 0
    return len(matcher.tokens) - read > _MOST_BEHIND and matcher.error is None and not matcher.is_finished
