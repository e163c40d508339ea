"""A plan in one engine, with the matchers that have been warmed on it."""

from collections.abc import Callable

from ..engines.base import Engine, Matcher
from ..errors import EngineError


class Lease:
    """A matcher that one sequence holds. It has consumed `consumed` tokens, the first `valid` of them still right."""

    __slots__ = ("consumed", "masks", "matcher", "new_matcher", "valid")

    def __init__(self, new_matcher: Callable[[], Matcher]) -> None:
        self.new_matcher, self.matcher = new_matcher, new_matcher()
        self.consumed = self.valid = self.masks = 0

    def caught_up(self, tokens: list[int]) -> Matcher:
        if self.consumed > self.valid:
            try:
                self.matcher.rollback(self.consumed - self.valid)
            except EngineError:
                # Not every engine can go back that far, or in every grammar.
                self.matcher, self.valid = self.new_matcher(), 0
        if len(tokens) > self.valid:
            self.matcher.consume(tokens[self.valid :])
        self.consumed = self.valid = len(tokens)
        self.masks += 1
        return self.matcher


class Compiled:
    """Nothing in here refers back to it, so an evicted plan gives up the engine's memory at once."""

    # On the class, because `take_back` can run at exit, when the module's names are gone.
    MOST_SPARE = 2
    # An engine's lexer grows as it is used, so a matcher is not kept for ever.
    MOST_MASKS = 3000

    def __init__(self, engine: Engine, prepared: str | bytes) -> None:
        self.engine = engine
        self.new_matcher, self.weight = engine.compile(prepared)
        self.spare: list[Lease] = []

    def lease(self) -> Lease:
        return self.spare.pop() if self.spare else Lease(self.new_matcher)

    def take_back(self, lease: Lease) -> None:
        if len(self.spare) < self.MOST_SPARE and lease.masks < self.MOST_MASKS:
            lease.valid = 0
            self.spare.append(lease)
