"""What the mask cache holds."""

from typing import final

from ..bitmasks import Mask
from ..memory import Cached
from ..recognizer.parses import ParseState


@final
class Position(Cached):
    """A point that an output has reached: a parse state, its mask, and where tokens have led from it so far."""

    __slots__ = (
        "doubtful",
        "engine_key",
        "is_shared",
        "loops",
        "mask",
        "next",
        "state",
        "stray",
        "usual_next",
        "usual_token",
    )

    def __init__(self, state: ParseState | None, mask: Mask | None = None) -> None:
        # None after the output's end, and in a plan that only its engine can follow.
        self.state = state
        # None until it has been worked out.
        self.mask = mask
        # Where the first token to be taken has led. Most positions have no other.
        self.usual_token = -1
        self.usual_next: Position | None = None
        # The same for further tokens. Only those that the mask allows are in here.
        self.next: dict[int, Position] | None = None
        # What another engine's mask is looked up by, once that is known.
        self.engine_key: ParseState | None = None
        # Whether it is in a free string, where each plain token leads back here.
        self.loops = False
        # Where a key goes that is new from here on (see `strays`), and the set of the bytes with which a token may
        # spell a known one instead. That is None until it has been looked into.
        self.stray: Position | None = None
        self.doubtful: int | None = None
        # Whether it is in the cache. One that no other output will reach goes when its own output moves on.
        self.is_shared = False

    def after(self, token: int) -> "Position | None":
        """Where the token has led before."""
        return self.usual_next if token == self.usual_token else None if self.next is None else self.next.get(token)

    def forget(self) -> None:
        self.mask, self.usual_token, self.usual_next, self.next = None, -1, None, None
        self.engine_key, self.stray, self.doubtful = None, None, None
