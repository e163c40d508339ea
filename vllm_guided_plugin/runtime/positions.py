"""What the mask cache holds."""

from ..recognizer.order import Crossing
from ..recognizer.parses import ParseState


class Position:
    """A point that an output has reached: a parse state, its mask, and where tokens have led from it so far."""

    __slots__ = ("is_shared", "loops", "mask", "next", "outline", "state", "stray")

    def __init__(self, state: ParseState | None, mask: bytes | None = None) -> None:
        # None after the output's end, and in a plan that only its engine can follow.
        self.state = state
        # None until it has been worked out.
        self.mask = mask
        # Only tokens that the mask allows are in here.
        self.next: dict[int, Position] = {}
        # What the engine's mask is looked up by, once that is known.
        self.outline: object = None
        # Whether it is in a free string, where any plain token leads back to it.
        self.loops = False
        # Where a key goes that is new from here on (see `strays`). False if there is no such place.
        self.stray: Position | bool | None = None
        # Whether it is in the cache. One that no other output will reach goes when its own output moves on.
        self.is_shared = False


class Relaxed:
    """An engine's mask without the stop tokens, for all positions with one outline."""

    __slots__ = ("crossings", "is_whole", "mask", "variants")

    def __init__(self, mask: bytes, is_whole: bool = False) -> None:
        self.mask = mask
        # Whether the output is complete, for a plan in which only the engine can tell.
        self.is_whole = is_whole
        self.crossings: list[Crossing] | None = None
        # The mask without some crossings, and with some stop tokens.
        self.variants: dict[tuple[tuple[int, ...], tuple[int, ...]], bytes] = {}
