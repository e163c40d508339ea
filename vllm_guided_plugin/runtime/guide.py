"""The mask cache: the positions that outputs have reached in one plan, shared by all of its requests."""

import weakref
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..bitmasks import allows, from_flags, set_bits
from ..language import wire
from ..language.nodes import Node
from ..plan import Plan
from ..recognizer.destinations import Destinations
from ..recognizer.guard import Guard
from ..recognizer.memory import REPEATED
from ..recognizer.strings import is_in_free_string
from ..recognizer.threads import Cursor, Tally, Threads, is_complete
from ..vocabulary import Vocabulary
from .compiled import Compiled

if TYPE_CHECKING:
    from .closing import Closer


class Stops(NamedTuple):
    """The tokens that may end a request's output where it is complete."""

    tokens: frozenset[int]
    # For a request that ignores EOS: the token that ends it where nothing else can follow.
    last_resort: int | None = None


class Position:
    """`next` holds only allowed tokens. A position that `loops` is in a free string, where plain tokens stay."""

    __slots__ = ("key", "loops", "mask", "next", "threads")

    def __init__(self, threads: Threads | None, key: object = None, mask: bytes | None = None) -> None:
        self.threads, self.key, self.mask = threads, key, mask
        self.next: dict[int, Position] = {}
        self.loops = False


class Store(Tally):
    """One copy of each mask, for all guides."""

    def __init__(self) -> None:
        self.masks: dict[bytes, bytes] = {}

    def interned(self, mask: bytes) -> bytes:
        known = self.masks.setdefault(mask, mask)
        if known is mask:
            self.bytes += len(mask) + 120
        return known


class Guide:
    """A plan with no cursor shares nothing: each sequence has positions of its own, and asks the engine."""

    def __init__(self, plan: Plan, stops: Stops, vocabulary: Vocabulary, compiled: Compiled, store: Store) -> None:
        self.positions: dict[Threads, Position] = {}
        self.engine_masks: dict[object, bytes] = {}
        self.cursor: Cursor | None = None
        self.closer: Closer | None = None
        self.plan, self.vocabulary, self.compiled, self.store = plan, vocabulary, compiled, store
        self.stops = frozenset(token for token in stops.tokens if 0 <= token < len(vocabulary.tokens))
        self.last_resort = stops.last_resort
        self.ending = self.stops if stops.last_resort is None else self.stops | {stops.last_resort}
        self.spares: dict[str, Future[Compiled]] = {}
        traits = plan.traits
        if traits.has_cursor:
            loaded: dict[int, Node] = {}
            weakref.finalize(self, wire.unload, loaded).atexit = False
            self.cursor = Cursor(wire.loads(plan.language, loaded), vocabulary.longest, store)
        self.guard = Guard(self.cursor, vocabulary, traits.can_run_out) if self.cursor and traits.has_guards else None
        self._start = self.cursor.start() if self.cursor else None
        self._tokens, self._plain = vocabulary.tokens, vocabulary.plain
        self._marker_stops = [t for t in self.stops if traits.view == "markers" and t in vocabulary.special.values()]
        self._padding = bytes(3 - (len(self._tokens) >> 3 & 3))
        ending = bytearray(4 * vocabulary.mask_words)
        set_bits(ending, self.ending or [vocabulary.eos], True)
        self.finished = Position(None, mask=store.interned(bytes(ending)))
        self.finished.next = dict.fromkeys(self.ending, self.finished)
        # A sampler needs one token to pick. Whichever it is will be rejected.
        self.failed = Position(None, mask=self.finished.mask)

    def __del__(self) -> None:
        # Cycles would wait for the garbage collector, outside the cap on memory.
        self.forget()

    def start(self) -> Position:
        return Position(None) if self._start is None else self.position(self._start)

    def position(self, threads: Threads) -> Position:
        position = self.positions.get(threads)
        if position is None:
            assert self.cursor is not None
            position = self.positions[threads] = Position(threads, self.cursor.key(threads))
            position.loops = all([is_in_free_string(head) and not (m and m.writing) for head, _, m in threads])
            self.store.bytes += 900 + 350 * len(threads)
        return position

    def step(self, position: Position, token: int) -> Position | None:
        """The position after a token that is not in `next`, or None if the mask forbids it."""
        assert position.mask is not None
        if position is self.failed or not allows(position.mask, token):
            return None
        if token in self.ending:
            following = self.finished
        elif position.loops and self._plain[token]:
            return position
        elif self.cursor is None or position.threads is None:
            following = Position(None)
        else:
            following = self.position(self.cursor.after(position.threads, self._tokens[token]))
            self.store.bytes += 100
        position.next[token] = following
        return following

    def engine_mask(self, position: Position, row: memoryview) -> bytes:
        """An engine's row with the request's stop tokens in place of its `end` token."""
        end = len(self._tokens)
        complete = bool(row[end >> 3] >> (end & 7) & 1)
        row[end >> 3] &= (1 << (end & 7)) - 1
        row[(end >> 3) + 1 :] = self._padding
        self._set_stops(row, position, complete)
        mask = bytes(row[: 4 * self.vocabulary.mask_words])
        if position.key is None:
            return mask
        mask = self.engine_masks[position.key] = self.store.interned(mask)
        return mask

    def cursor_mask(self, position: Position) -> bytes:
        """The same mask without an engine, a hundred times slower."""
        assert position.threads is not None
        live = frozenset(thread for thread in position.threads if thread[2] is not REPEATED)
        states = self.destinations.of(live)
        mask = from_flags(self.destinations.are_live()[states])
        self._set_stops(mask, position, is_complete(live))
        return self.store.interned(bytes(mask))

    def guarded(self, position: Position, mask: bytes) -> bytes:
        threads = position.threads
        if self.guard is None or threads is None or self.guard.is_idle(threads):
            return mask
        has_repeat = any(memory is REPEATED for _, _, memory in threads)
        if has_repeat and not self.guard.tries_every_token(mask):
            mask = self.cursor_mask(position)
        forbidden = self.guard.forbidden(threads, mask)
        if not forbidden and not has_repeat:
            return mask
        cleared = bytearray(mask)
        set_bits(cleared, forbidden, False)
        self._set_stops(cleared, position, is_complete(threads))
        return self.store.interned(bytes(cleared))

    def _set_stops(self, mask: bytearray | memoryview, position: Position, complete: bool) -> None:
        set_bits(mask, self.stops, complete)
        if complete and self.last_resort is not None and not any(mask):
            set_bits(mask, [self.last_resort], True)
        if self._marker_stops and self.cursor and position.threads:
            # Some models end a tool call with a marker that is also a stop token.
            after = self.cursor.after
            last = [
                t
                for t in self._marker_stops
                if self._tokens[t] and is_complete(after(position.threads, self._tokens[t]))
            ]
            set_bits(mask, last, True)

    @cached_property
    def destinations(self) -> Destinations:
        assert self.cursor is not None
        return Destinations(self.cursor, self.vocabulary)

    def forget(self) -> None:
        """Sequences keep the positions that they are in, and go on from there."""
        for position in list(self.positions.values()):
            position.next, position.mask = {}, None
        self.positions, self.engine_masks = {}, {}
        self.__dict__.pop("destinations", None)
        if self.cursor:
            self.cursor.forget()
        if self.closer:
            self.closer.forget()
