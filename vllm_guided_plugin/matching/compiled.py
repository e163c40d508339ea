"""A plan in one engine, with the matchers that have been warmed on it."""

from ..engines.base import Engine, Matcher
from ..errors import EngineError


class Lease:
    """A matcher that one sequence holds. It has consumed `consumed` tokens, the first `valid` of them still right."""

    __slots__ = ("compiled", "consumed", "masks", "matcher", "valid")
    # On the class, because `release` can run at exit, when the module's names are gone.
    MOST_SPARE = 2
    # An engine's lexer grows as it is used, so a matcher is not kept for ever.
    MOST_MASKS = 3000

    def __init__(self, compiled: "Compiled") -> None:
        self.compiled, self.matcher = compiled, compiled.new_matcher()
        self.consumed = self.valid = self.masks = 0

    def caught_up(self, tokens: list[int]) -> Matcher:
        if self.consumed > self.valid:
            try:
                self.matcher.rollback(self.consumed - self.valid)
            except EngineError:
                # Not every engine can go back that far, or in every grammar.
                self.matcher, self.valid = self.compiled.new_matcher(), 0
        if len(tokens) > self.valid:
            self.matcher.consume(tokens[self.valid :])
        self.consumed = self.valid = len(tokens)
        self.masks += 1
        return self.matcher

    def release(self) -> None:
        if len(self.compiled.spare) < self.MOST_SPARE and self.masks < self.MOST_MASKS:
            self.valid = 0
            self.compiled.spare.append(self)


class Compiled:
    def __init__(self, engine: Engine, prepared: str | bytes) -> None:
        self.engine = engine
        self.new_matcher, self.weight = engine.compile(prepared)
        self.spare: list[Lease] = []

    def lease(self) -> Lease:
        return self.spare.pop() if self.spare else Lease(self)
