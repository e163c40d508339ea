"""Takes a new matcher through the text that its output goes on from, a little in each step."""

from time import perf_counter

from .masker import Masker
from .matcher import Matcher

_SECONDS_PER_STEP = 0.003
_TOKENS_AT_ONCE = 16


class Resumption:
    """Any thread may make one. `go_on` belongs to the scheduler's."""

    def __init__(self, masker: Masker, matcher: Matcher, prefix: str | bytes) -> None:
        self._masker, self._matcher, vocabulary = masker, matcher, matcher.cache.vocabulary
        self._tokens = vocabulary.longest_tokens(vocabulary.spelled(prefix))

    def go_on(self) -> bool:
        """Whether the matcher is ready for its first mask, or has failed."""
        matcher, cache, until = self._matcher, self._matcher.cache, perf_counter() + _SECONDS_PER_STEP
        try:
            while tokens := self._tokens[len(matcher.tokens) : len(matcher.tokens) + _TOKENS_AT_ONCE]:
                if perf_counter() > until:
                    return False
                # The model did not choose these tokens, so they need no masks.
                with self._masker.working_on(cache):
                    matcher.position = cache.after(
                        matcher.position, b"".join([cache.vocabulary.tokens[t] for t in tokens])
                    )
                matcher.tokens += tokens
        except Exception as error:
            matcher.fail(error)
            return True
        return len(self._tokens) <= _TOKENS_AT_ONCE or self._masker.pacer.catch_up(matcher, until)
