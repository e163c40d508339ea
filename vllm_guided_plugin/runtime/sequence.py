"""One output's progress through its plan."""

from collections import deque
from typing import TYPE_CHECKING

from .compiled import Compiled, Lease
from .guide import Guide, Position

if TYPE_CHECKING:
    from .masker import Masker

# Rolling back further than this replays the output from its start.
_HISTORY = 16


class Sequence:
    """Nothing here raises. A sequence that cannot go on has an `error`, and rejects every token."""

    __slots__ = (
        "compiled",
        "error",
        "given_up",
        "guide",
        "history",
        "is_suspect",
        "lease",
        "masker",
        "position",
        "tokens",
        "was_steered",
    )

    def __init__(self, masker: "Masker", guide: Guide) -> None:
        self.lease: Lease | None = None
        self.masker, self.guide = masker, guide
        self.compiled: Compiled | None = guide.compiled
        self.position = guide.start()
        self.tokens: list[int] = []
        self.history: deque[Position] = deque(maxlen=_HISTORY)
        self.given_up: dict[str, str] = {}
        self.error: str | None = None
        self.is_suspect = self.was_steered = False

    def __del__(self) -> None:
        if self.lease is not None and self.compiled is not None:
            self.compiled.take_back(self.lease)

    @property
    def is_finished(self) -> bool:
        return self.position is self.guide.finished

    def mask(self) -> bytes:
        return self.position.mask or self.masker.masks([self])[0]

    def advance(self, token: int) -> bool:
        position = self.position
        following = position.next.get(token)
        if following is None:
            if position.mask is None:
                self.masker.masks([self])
            try:
                following = self.guide.step(self.position, token)
            except Exception as error:
                self.fail(error)
            if following is None:
                return False
        self.history.append(position)
        self.tokens.append(token)
        self.position = following
        return True

    def accept(self, tokens: list[int]) -> bool:
        """All or nothing. What follows a stop token is not part of the output."""
        start = len(self.tokens)
        for token in tokens:
            if self.is_finished:
                break
            if not self.advance(token):
                self.rollback(len(self.tokens) - start)
                return False
        return True

    def valid_prefix(self, tokens: list[int]) -> list[int]:
        count = 0
        while count < len(tokens) and not self.is_finished and self.advance(tokens[count]):
            count += 1
        self.rollback(count)
        return tokens[:count]

    def rollback(self, count: int) -> None:
        if count <= 0 or self.error is not None:
            return
        kept = self.tokens[:-count] if count > len(self.history) else None
        del self.tokens[-count:]
        if self.lease is not None:
            self.lease.valid = min(self.lease.valid, len(self.tokens) if kept is None else 0)
        if kept is None:
            for _ in range(count):
                self.position = self.history.pop()
        else:
            self.position, self.tokens = self.guide.start(), []
            self.history.clear()
            self.accept(kept)

    def fail(self, reason: object) -> None:
        self.error = str(reason) or type(reason).__name__
        self.position, self.lease = self.guide.failed, None
