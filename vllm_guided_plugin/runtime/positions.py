"""What the mask cache holds."""

from typing import Literal, NamedTuple

from ..recognizer.parses import ParseState


class Position:
    """A point that an output has reached: a parse state, its mask, and where tokens have led from it so far."""

    __slots__ = ("is_shared", "loops", "mask", "next", "outline", "state", "stray", "usual_next", "usual_token")

    def __init__(self, state: ParseState | None, mask: bytes | None = None) -> None:
        # None after the output's end, and in a plan that only its engine can follow.
        self.state = state
        # None until it has been worked out.
        self.mask = mask
        # Only tokens that the mask allows are in here.
        self.next: dict[int, Position] = {}
        # The first entry of `next`. Most positions have no other, and a step's time goes into fetching from memory.
        self.usual_token: int | None = None
        self.usual_next: Position | None = None
        # What the engine's mask is looked up by, once that is known.
        self.outline: object = None
        # In a free string: for each token, whether it leads back here. Otherwise empty.
        self.loops = b""
        # Where a key goes that is new from here on (see `strays`). False if there is no such place.
        self.stray: Stray | Literal[False] | None = None
        # Whether it is in the cache. One that no other output will reach goes when its own output moves on.
        self.is_shared = False


class Stray(NamedTuple):
    """The position of a stand-in for a new key. A plain token is sure to make one unless it starts `doubtful`ly."""

    position: Position
    doubtful: frozenset[int]
