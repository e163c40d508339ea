"""The mask cache of one plan: the positions that its outputs have reached, and the mask at each.

A position's mask is assembled from shared pieces where that can be done. Otherwise the engine's mask is looked up by
the position's outline, and the order guard takes out what its ledgers forbid. Either way the repeat guard then takes
out what its memories forbid, and the stop tokens go in if the output is complete.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..assembly import Assembler, Pieces, quotes
from ..bitmasks import allows, set_bits
from ..errors import EngineError
from ..language import wire
from ..language.arena import Arena
from ..language.nodes import walk
from ..language.sources import Binder, Source
from ..plan import Plan
from ..recognizer.destinations import Destinations
from ..recognizer.grammars import recognizer_for
from ..recognizer.ledgers import DEAD
from ..recognizer.order import FEW_PARSES, OrderGuard
from ..recognizer.parses import Head, Parse, ParseState, Stack, is_complete
from ..recognizer.recognizer import Recognizer
from ..recognizer.repeats import RepeatGuard
from ..recognizer.strings import is_in_free_string
from ..recognizer.survivors import taken, without_tokens_of_the_dead
from ..vocabulary import Vocabulary
from .closing import Closer
from .common import CommonNodes, common_nodes
from .leases import Compiled
from .positions import Position, Relaxed
from .store import MaskStore

_SMALL_PLAN, _LARGE_PLAN = 6_000, 350_000
# What an engine is taken to need until it has said: llguidance's for a plan of middling size.
_COMPILING_BYTES = 1 << 20
# Past this many remembered members, bytes of one, or scopes, no other output will come the same way.
_COMMON_MEMBERS, _COMMON_BYTES, _COMMON_DEPTH = 8, 40, 16


class Stops(NamedTuple):
    """The tokens that may end a request's output where it is complete."""

    tokens: frozenset[int]
    # For a request that ignores EOS: the token that ends it where nothing else can follow.
    last_resort: int | None = None


class CacheKey(NamedTuple):
    """What requests must have in common to share a `MaskCache`."""

    packed_plan: str
    stops: Stops
    # The request's `cache_salt`.
    salt: str | None = None
    # What its quotes are pieces of, if it has any.
    source: Source = ()


class MaskCache:
    """The masks of one plan, for all requests with its key. Methods that take a position need `with arena`.

    A plan that the recognizer cannot follow shares nothing: each output has positions of its own, and asks the engine.
    """

    def __init__(
        self, plan: Plan, key: CacheKey, pieces: Pieces, compiling: Future[Compiled], store: MaskStore
    ) -> None:
        vocabulary, stops = pieces.vocabulary, key.stops
        self.plan, self.vocabulary, self.key = plan, vocabulary, key
        self.compiling = compiling
        self._compiled: list[Compiled] = []
        self.spares: dict[str, Future[Compiled]] = {}
        common = common_nodes(wire.prelude_of(plan.language), vocabulary.longest)
        self.arena = Arena(common.by_key)
        self.stops = frozenset(token for token in stops.tokens if 0 <= token < len(vocabulary.tokens))
        self.last_resort = stops.last_resort
        self.ending = self.stops if stops.last_resort is None else self.stops | {stops.last_resort}
        # For each token, whether it leaves an output where it is at a position that `loops`.
        self.stays = _plain_but(vocabulary, self.ending)
        ending = bytearray(4 * vocabulary.mask_words)
        set_bits(ending, self.ending or [vocabulary.eos], True)
        self.finished = Position(None, bytes(ending))
        # A sampler needs one token to pick. Whichever it is will be rejected.
        self.failed = Position(None, self.finished.mask)
        self.start: Position | None = None
        self.recognizer: Recognizer | None = None
        self.assembler: Assembler | None = None
        self.order: OrderGuard | None = None
        self.repeats: RepeatGuard | None = None
        self.closer: Closer | None = None
        # What a drafter has learnt about the plan's outputs. It refers to positions, and goes with them.
        self.learnt: object = None
        self._source_bytes = 0
        self._store, self._held = store, set[bytes]()
        self._positions: dict[ParseState, Position] = {}
        self._within: dict[Parse, Position] = {}
        self._relaxed: dict[object, Relaxed] = {}
        self._assembled: dict[object, bytes | None] = {}
        self._text_stops = [token for token in self.stops if vocabulary.tokens[token]]
        # Some models end a tool call with a marker that is also a stop token.
        self._marker_stops = self._text_stops if plan.traits.view == "markers" else []
        if plan.traits.has_recognizer:
            with self.arena:
                self._load(pieces, common)
        # What emptying it does not free. The budget notes it.
        self.fixed_size = 0
        # Whether it serves only the outputs that it has. A later one gets a new cache, and with it a new lexer.
        self.is_retired = False

    def _load(self, pieces: Pieces, common: CommonNodes) -> None:
        plan, traits, vocabulary = self.plan, self.plan.traits, self.vocabulary
        binder = Binder(self.key.source)
        root = wire.loads(plan.language, common.by_number, binder.bound if plan.quotes else None)
        for excerpt in binder.excerpts:
            quotes.warm(excerpt, vocabulary)
        self._source_bytes = binder.size
        self.arena.tables.append(common.arena)
        recognizer = self.recognizer = recognizer_for(root, vocabulary.longest, traits)
        if not _SMALL_PLAN < len(plan.language) < _LARGE_PLAN:
            # Rules load as outputs reach them. One output reaches most of a small plan's, and one step can reach
            # thousands of a large one's. Here that holds up no batch.
            deque(walk(root, into_regular=False, relaxed=False, but=common.by_number.values()), 0)
        if traits.is_assembled or plan.quotes:
            self.assembler = Assembler(recognizer, pieces, is_unaided=bool(plan.quotes))
        self.order = OrderGuard(recognizer, vocabulary, traits) if traits.has_rosters else None
        self.repeats = RepeatGuard(recognizer, vocabulary, traits) if traits.has_guards else None
        self.start = self._position(recognizer.start())
        self._outline(self.start)
        if traits.fewest_tokens is not None:
            self.closer = Closer(recognizer, vocabulary, traits, self.ending)

    @property
    def size(self) -> int:
        """An estimate of its memory, without the masks, which the store counts."""
        engines = sum([compiled.size for compiled in self.engines()]) or _COMPILING_BYTES * (not self.compiling.done())
        return self.arena.size + 12 * len(self.key.packed_plan) + engines + self._source_bytes

    @property
    def mask_bytes(self) -> int:
        return len(self._held) * 4 * self.vocabulary.mask_words

    def engines(self) -> list[Compiled]:
        """Those that have compiled the plan so far."""
        self._compiled = self._compiled or _results([self.compiling])
        return self._compiled + _results(self.spares.values())

    def step(self, position: Position, token: int) -> Position:
        """The position after an allowed token that does not end the output."""
        data, recognizer = self.vocabulary.tokens[token], self.recognizer
        # Most new tokens, such as a number's digits, lead where another has led before.
        moved = recognizer and position.state and recognizer.within_terminal(position.state, data)
        if not moved or (following := self._within.get(moved)) is None:
            following = self.after(position, data)
            if moved and following.is_shared:
                self._within[moved] = following
                self.arena.other_bytes += 150
        if position.is_shared and following.is_shared:
            if not position.next:
                position.usual_token, position.usual_next = token, following
            position.next[token] = following
            self.arena.other_bytes += 100
        return following

    def after(self, position: Position, data: bytes) -> Position:
        if self.recognizer is None or position.state is None:
            return Position(None)
        state = self.recognizer.after(position.state, data)
        if not any([parse.is_live for parse in state]):
            raise EngineError("the output has left its constraint")
        return self._positions.get(state) or self._position(state)

    def settle_unaided(self, position: Position) -> bool:
        """Give the position its mask, unless an engine has to be asked first. Raises what `settle` raises."""
        if (state := position.state) is None:
            return False
        if self.assembler is not None and (mask := self._assembled_mask(state, self.assembler)):
            is_whole = is_complete(state)
            if stops := self._stops_at(state, is_whole):
                mask = self._edited(mask, [], stops, position.is_shared)
            self._finish(position, mask, stops, is_whole)
        elif relaxed := self._relaxed.get(self._outline(position)):
            self.settle(position, relaxed)
        return position.mask is not None

    def from_engine(self, position: Position, row: memoryview) -> Relaxed:
        """Keep an engine's row, in which the token after the vocabulary's last says that the output is complete."""
        end = len(self.vocabulary.tokens)
        is_whole = bool(row[end >> 3] >> (end & 7) & 1)
        row[end >> 3] &= (1 << (end & 7)) - 1
        row[(end >> 3) + 1 :] = bytes(len(row) - (end >> 3) - 1)
        mask = row[: 4 * self.vocabulary.mask_words]
        set_bits(mask, self.stops, False)
        if position.state is None:
            return Relaxed(bytes(mask), is_whole)
        if any([parse.ledger is DEAD for parse in position.state]):
            # The engine follows those parses too, so any of its tokens may be one that only they take.
            return self._keep(position, without_tokens_of_the_dead(self._destinations, position.state, bytes(mask)))
        return self._keep(position, bytes(mask))

    def without_engine(self, position: Position) -> Relaxed:
        """The same mask as an engine's, ten to a thousand times slower."""
        assert position.state is not None
        is_candidate = self.vocabulary.lengths > 0
        is_candidate[list(self.stops)] = False
        return self._keep(position, taken(self._destinations, position.state, np.flatnonzero(is_candidate)))

    def settle(self, position: Position, relaxed: Relaxed) -> None:
        """Give the position its mask. Raises `EngineError` if that would be empty."""
        state = position.state
        is_whole = relaxed.is_whole if state is None else is_complete(state)
        stops = self._stops_at(state, is_whole)
        if state is not None and self.order is not None and len(state) > FEW_PARSES:
            mask = self._edited(relaxed.mask, self.order.forbidden(state, relaxed.mask), stops, position.is_shared)
        else:
            mask = self._variant(position, relaxed, stops)
        self._finish(position, mask, stops, is_whole)

    def closing_mask(self, position: Position, budget: int) -> bytes:
        """The position's mask, for an output that must end within `budget` tokens."""
        assert position.mask is not None and self.closer is not None
        if position.state is None or self.closer.has_time(position, budget):
            return position.mask
        return self.closer.mask(position, budget, self._destinations)

    def clear(self) -> None:
        """Free all but the compiled plan. Outputs keep the positions that they are in, and go on from there."""
        for position in chain(self._positions.values(), [self.start] if self.start else []):
            position.next, position.mask, position.outline, position.stray = {}, None, None, None
            position.usual_token = position.usual_next = None
        self._positions, self._within, self._relaxed, self._assembled = {}, {}, {}, {}
        self.learnt = None
        self.__dict__.pop("_destinations", None)
        for part in (self.recognizer, self.assembler, self.closer, *self.engines()):
            if part is not None:
                part.clear()
        self.spares = {name: future for name, future in self.spares.items() if not future.done()}
        self._store.release(self._held)
        self.arena.empty()
        self.fixed_size, self.is_retired = self.size, True

    def _position(self, state: ParseState) -> Position:
        innermost = [parse.memory for parse in state if parse.memory]
        memories = [memory for each in innermost for memory in each.scopes(_COMMON_DEPTH)]
        position = Position(state)
        if all([is_in_free_string(parse.head) for parse in state]) and not any([m.is_writing for m in memories]):
            position.loops = self.stays
        if len(memories) >= _COMMON_DEPTH and any([memory.is_deeper_than(_COMMON_DEPTH) for memory in innermost]):
            return position
        if all([m.seen.size <= _COMMON_MEMBERS and len(m.text or b"") <= _COMMON_BYTES for m in memories]):
            position.is_shared = True
            self._positions[state] = position
            self.arena.other_bytes += 700 + 200 * len(state) + 500 * len(memories)
        return position

    def _outline(self, position: Position) -> object:
        if position.outline is None:
            assert self.recognizer is not None and position.state is not None
            outline = _exact_outline if self.plan.traits.is_slow_to_catch_up else self.recognizer.outline
            pairs = {outline(parse) for parse in position.state if parse.ledger is not DEAD and parse.head is not None}
            position.outline = pairs.pop() if len(pairs) == 1 else frozenset(pairs)
        return position.outline

    def _keep(self, position: Position, mask: bytes) -> Relaxed:
        relaxed = self._relaxed[self._outline(position)] = Relaxed(self._store.keep(mask, self._held))
        self.arena.other_bytes += 500
        return relaxed

    def _assembled_mask(self, state: ParseState, assembler: Assembler) -> bytes | None:
        """Without the stop tokens. It holds for all states that differ only in their memories and far counts."""
        outline = assembler.recognizer.outline
        places = frozenset([(*outline(parse), parse.ledger) for parse in state if parse.ledger.is_live])
        if places not in self._assembled:
            mask = None
            if assembled := assembler.assembled(places):
                set_bits(assembled, self._text_stops, False)
                mask = self._store.keep(bytes(assembled), self._held)
            self._assembled[places] = mask
            self.arena.other_bytes += 300 + 100 * len(places)
        return self._assembled[places]

    def _finish(self, position: Position, mask: bytes, stops: tuple[int, ...], is_whole: bool) -> None:
        """The mask has all but the repeat guard's verdict."""
        state = position.state
        if state is not None and self.repeats is not None and (forbidden := self.repeats.forbidden(state, mask)):
            mask = self._edited(mask, forbidden, stops, position.is_shared)
        if mask == self._nothing:
            if self.last_resort is None or not is_whole:
                raise EngineError("no token that the request allows can continue the output")
            mask = self._edited(mask, [], (self.last_resort,), position.is_shared)
        position.mask = mask

    def _variant(self, position: Position, relaxed: Relaxed, stops: tuple[int, ...]) -> bytes:
        """The engine's mask, without the crossings that are closed at the position and with these stop tokens."""
        closed: tuple[int, ...] = ()
        if position.state is not None and self.order is not None:
            if relaxed.crossings is None:
                relaxed.crossings = self.order.crossings(position.state, relaxed.mask)
            closed = self.order.closed(position.state, relaxed.crossings) if relaxed.crossings else ()
        mask = relaxed.variants.get((closed, stops))
        if mask is None:
            crossings = relaxed.crossings or []
            forbidden = [token for number in closed for token in crossings[number].tokens]
            mask = self._edited(relaxed.mask, forbidden, stops, position.is_shared)
            if position.is_shared or not forbidden:
                relaxed.variants[closed, stops] = mask
                self.arena.other_bytes += 150 + 8 * len(closed)
        return mask

    def _stops_at(self, state: ParseState | None, is_whole: bool) -> tuple[int, ...]:
        if is_whole:
            return tuple(self.stops)
        if not self._marker_stops or state is None or self.recognizer is None:
            return ()
        after, data = self.recognizer.after, self.vocabulary.tokens
        return tuple([token for token in self._marker_stops if is_complete(after(state, data[token]))])

    def _edited(self, mask: bytes, forbidden: list[int], added: Sequence[int], is_shared: bool) -> bytes:
        if not forbidden and all([allows(mask, token) for token in added]):
            return mask
        edited = bytearray(mask)
        set_bits(edited, forbidden, False)
        set_bits(edited, added, True)
        return self._store.keep(bytes(edited), self._held) if is_shared else bytes(edited)

    @cached_property
    def _nothing(self) -> bytes:
        return _empty_mask(self.vocabulary.mask_words)

    @cached_property
    def _destinations(self) -> Destinations:
        assert self.recognizer is not None
        return Destinations(self.recognizer, self.vocabulary)


def _results(futures: Iterable[Future[Compiled]]) -> list[Compiled]:
    return [each.result() for each in futures if each.done() and not each.cancelled() and not each.exception()]


def _exact_outline(parse: Parse) -> tuple[Head, Stack]:
    """With all its counts, so that the engine is asked at each of them."""
    return parse.head, parse.stack


def _plain_but(vocabulary: Vocabulary, tokens: frozenset[int]) -> bytes:
    if not any([vocabulary.plain[token] for token in tokens]):
        return vocabulary.plain
    plain = bytearray(vocabulary.plain)
    for token in tokens:
        plain[token] = False
    return bytes(plain)


@cache
def _empty_mask(words: int) -> bytes:
    return bytes(4 * words)
