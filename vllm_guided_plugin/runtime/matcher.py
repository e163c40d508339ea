"""One output's progress through its plan."""

from typing import NamedTuple, Protocol

from mypy_extensions import mypyc_attr

from ..bitmasks import Mask
from ..log import reason_for
from .cache import MaskCache
from .leases import Compiled, Lease
from .loops import LoopBreaker
from .positions import Position


class Checkpoint(NamedTuple):
    position: Position
    length: int
    error: str | None


class MaskSource(Protocol):
    def masks(self, matchers: list["Matcher"]) -> list[Mask]: ...

    def follow_pending(self, matcher: "Matcher") -> None: ...


@mypyc_attr(allow_interpreted_subclasses=True, weakrefs=True)
class Matcher:
    """One output's position. Nothing here raises: one that cannot go on has an `error`, and rejects all tokens.

    A token that the mask allows is accepted at once, and stays pending until someone asks where it leads. That is
    mostly for the next mask, which reads much of the same data, and which vLLM asks for while the GPU is busy.
    """

    __slots__ = (
        "__weakref__",
        "_position",
        "cache",
        "error",
        "is_pending",
        "is_suspect",
        "lease",
        "loop_breaker",
        "masker",
        "steered_at",
        "tokens",
        "waits_until",
    )

    def __init__(self, masker: MaskSource, cache: MaskCache) -> None:
        self.masker, self.cache = masker, cache
        self._position = cache.start or Position(None)
        # Whether its last token is pending, so that `_position` is still the one before that.
        self.is_pending = False
        self.tokens: list[int] = []
        self.error: str | None = None
        self.lease: Lease | None = None
        # Whether it was part of a slow call to an engine, and so is timed alone.
        self.is_suspect = False
        # How many tokens came before the first mask that `guided_finish` changed. Those may be drafts.
        self.steered_at: int | None = None
        # After a slow mask: the time, by the monotonic clock, until which other outputs should go first.
        self.waits_until = 0.0
        self.loop_breaker: LoopBreaker | None = None

    @property
    def position(self) -> Position:
        if self.is_pending:
            self.masker.follow_pending(self)
        return self._position

    @position.setter
    def position(self, position: Position) -> None:
        self._position, self.is_pending = position, False

    def follow_pending(self) -> Position:
        """Its position, for a caller that is working on the cache. This alone may raise."""
        if self.is_pending:
            self.position = self.cache.step(self._position, self.tokens[-1])
        return self._position

    @property
    def was_steered(self) -> bool:
        return self.steered_at is not None and self.steered_at < len(self.tokens)

    @property
    def is_finished(self) -> bool:
        return self._position is self.cache.finished

    def mask(self) -> bytes:
        """The dense mask at its position."""
        return (self.position.mask or self.masker.masks([self])[0]).dense()

    def advance(self, token: int) -> bool:
        position, cache = self.position, self.cache
        if not (position.loops and 0 <= token < len(cache.stays) and cache.stays[token]):
            if (following := position.after(token)) is not None:
                self._position = following
            elif not (position.mask or self.masker.masks([self])[0]).allows(token) or self.error is not None:
                return False
            elif token in cache.ending:
                self._position = cache.finished
            else:
                self.is_pending = True
        self.tokens.append(token)
        return True

    def accept(self, tokens: list[int]) -> bool:
        """All or nothing. What follows a stop token is not part of the output."""
        start, length = self.position, len(self.tokens)
        for token in tokens:
            if self._position is self.cache.finished:
                break
            if not self.advance(token):
                if self.error is None:
                    self.restore(Checkpoint(start, length, None))
                return False
        return True

    def valid_prefix(self, tokens: list[int]) -> list[int]:
        """Those of the tokens that it could accept. Trying them changes nothing."""
        checkpoint, count = self.checkpoint(), 0
        while count < len(tokens) and not self.is_finished and self.advance(tokens[count]):
            count += 1
        self.restore(checkpoint)
        return tokens[:count]

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.position, len(self.tokens), self.error)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Take back the tokens since the checkpoint, and any failure that they ran into."""
        self.position, length, self.error = checkpoint
        del self.tokens[length:]
        if self.lease is not None and self.lease.valid > length:
            self.lease.valid = length

    def fail(self, reason: Exception | str) -> None:
        self.error = reason if isinstance(reason, str) else reason_for(reason)
        self.position = self.cache.failed
        self.drop_lease()

    def lease_from(self, compiled: Compiled) -> Lease:
        if self.lease is None or not compiled.holds(self.lease):
            self.lease = compiled.lease(self)
        return self.lease

    def drop_lease(self) -> None:
        if self.lease is not None:
            self.lease.compiled.take_back(self.lease)
            self.lease = None
