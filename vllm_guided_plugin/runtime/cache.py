"""The mask cache of one plan: the positions that its outputs have reached, and the mask at each.

A position's mask comes from the plan's engine, and is looked up by the position's outline. Another project's engine
knows nothing of rosters, repeats or quotes, so for those its mask is ANDed with the native one. The repeat guard then
takes out what the parses' memories forbid, and the stop tokens go in if the output is complete.
"""

from collections import deque
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..assembly import Assembler, Pieces, assembler_for, quotes
from ..bitmasks import allows, set_bits
from ..errors import EngineError
from ..language import wire
from ..language.arena import Arena
from ..language.nodes import walk
from ..language.sources import Binder, Source
from ..plan import Plan
from ..recognizer.grammars import recognizer_for
from ..recognizer.parses import Head, Parse, ParseState, Stack, is_complete
from ..recognizer.recognizer import Recognizer
from ..recognizer.repeats import RepeatGuard
from ..recognizer.strings import is_in_free_string
from ..vocabulary import Vocabulary
from .closing import Closer
from .common import CommonNodes, common_nodes
from .leases import Compiled
from .positions import Position
from .store import MaskStore

_SMALL_PLAN, _LARGE_PLAN = 6_000, 350_000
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

    def __init__(self, plan: Plan, key: CacheKey, pieces: Pieces, compiled: Compiled | None, store: MaskStore) -> None:
        vocabulary, stops = pieces.vocabulary, key.stops
        self.plan, self.vocabulary, self.key = plan, vocabulary, key
        # None if the native engine gives the masks.
        self.compiled = compiled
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
        self.repeats: RepeatGuard | None = None
        self.closer: Closer | None = None
        # What a drafter has learnt about the plan's outputs. It refers to positions, and goes with them.
        self.learnt: object = None
        self._source_bytes = 0
        self._store, self._held = store, set[bytes]()
        self._positions: dict[ParseState, Position] = {}
        self._within: dict[Parse, Position] = {}
        self._from_engine: dict[object, bytes] = {}
        self._assembled: dict[object, bytes] = {}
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
        self.assembler = None if traits.is_greedy else assembler_for(recognizer, pieces)
        self.repeats = RepeatGuard(recognizer, vocabulary, traits) if traits.has_guards else None
        self.start = self._position(recognizer.start())
        if traits.fewest_tokens is not None:
            self.closer = Closer(recognizer, vocabulary, traits, self.ending)

    @property
    def size(self) -> int:
        """An estimate of its memory, without the masks, which the store counts."""
        engine = self.compiled.size if self.compiled else 0
        return self.arena.size + 12 * len(self.key.packed_plan) + engine + self._source_bytes

    @property
    def mask_bytes(self) -> int:
        return len(self._held) * 4 * self.vocabulary.mask_words

    def fall_back(self) -> bool:
        """Go on with the native engine in place of one that has failed, if that can run the plan."""
        if self.assembler is not None:
            self.compiled = None
        return self.compiled is None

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
        if not state:
            raise EngineError("the output has left its constraint")
        return self._positions.get(state) or self._position(state)

    def settle_unaided(self, position: Position) -> bool:
        """Give the position its mask, unless another project's engine has to be asked first.

        Raises `EngineError` if the mask would be empty.
        """
        if (state := position.state) is None:
            return False
        if self.compiled is None:
            self._settle(position, self._assembled_mask(state), is_complete(state))
        elif known := self._from_engine.get(self._outline(position)):
            self._settle(position, self._with_native(position, known), is_complete(state))
        return position.mask is not None

    def settle_with(self, position: Position, row: memoryview) -> None:
        """The same from an engine's row, in which the token after the vocabulary's last says that it is complete."""
        end = len(self.vocabulary.tokens)
        is_whole = bool(row[end >> 3] >> (end & 7) & 1)
        row[end >> 3] &= (1 << (end & 7)) - 1
        row[(end >> 3) + 1 :] = bytes(len(row) - (end >> 3) - 1)
        set_bits(row, self.stops, False)
        mask = bytes(row[: 4 * self.vocabulary.mask_words])
        if position.state is not None:
            mask = self._from_engine[self._outline(position)] = self._store.keep(mask, self._held)
            self.arena.other_bytes += 500
            mask, is_whole = self._with_native(position, mask), is_complete(position.state)
        self._settle(position, mask, is_whole)

    def closing_mask(self, position: Position, budget: int) -> bytes:
        """The position's mask, for an output that must end within `budget` tokens."""
        assert position.mask is not None and self.closer is not None
        if position.state is None:
            return position.mask
        return self.closer.mask(position.state, position.mask, budget, self._assembled_mask)

    def clear(self) -> None:
        """Free all but the compiled plan. Outputs keep the positions that they are in, and go on from there."""
        for position in chain(self._positions.values(), [self.start] if self.start else []):
            position.next, position.mask, position.outline, position.stray = {}, None, None, None
            position.usual_token = position.usual_next = None
        self._positions, self._within, self._from_engine, self._assembled = {}, {}, {}, {}
        self.learnt = None
        for part in (self.recognizer, self.assembler, self.closer, self.compiled):
            if part is not None:
                part.clear()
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
            pairs = {outline(parse) for parse in position.state if parse.head is not None}
            position.outline = pairs.pop() if len(pairs) == 1 else frozenset(pairs)
        return position.outline

    def _assembled_mask(self, state: ParseState) -> bytes:
        """Without the stop tokens. It holds for all states that differ only in their memories and far counts."""
        assert self.assembler is not None
        outline = self.assembler.recognizer.outline
        places = frozenset([(*outline(parse), parse.ledger) for parse in state])
        if (mask := self._assembled.get(places)) is None:
            set_bits(assembled := self.assembler.assembled(places), self._text_stops, False)
            mask = self._assembled[places] = self._store.keep(bytes(assembled), self._held)
            self.arena.other_bytes += 300 + 100 * len(places)
        return mask

    def _with_native(self, position: Position, mask: bytes) -> bytes:
        if position.state is None or not self.plan.traits.needs_native:
            return mask
        native = np.frombuffer(self._assembled_mask(position.state), np.uint8)
        both = (native & np.frombuffer(mask, np.uint8)).tobytes()
        return self._store.keep(both, self._held) if position.is_shared else both

    def _settle(self, position: Position, mask: bytes, is_whole: bool) -> None:
        """Remove the tokens that would repeat a member, add the stop tokens, and store the mask."""
        state = position.state
        forbidden = self.repeats.forbidden(state, mask) if state is not None and self.repeats is not None else []
        mask = self._edited(mask, forbidden, self._stops_at(state, is_whole), position.is_shared)
        if mask == self._nothing:
            if self.last_resort is None or not is_whole:
                raise EngineError("no token that the request allows can continue the output")
            mask = self._edited(mask, [], (self.last_resort,), position.is_shared)
        position.mask = mask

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
