"""The mask cache of one plan: the positions that its outputs have reached, and the mask at each.

A position's mask comes from the plan's engine, and is looked up by the position's simplified state. Another project's
engine knows nothing of key order, repeats or quotes, so for those its mask is ANDed with the native one. The repeat
guard then takes out what the output has seen, and the stop tokens go in if it is complete.
"""

from collections import deque
from sys import getsizeof
from typing import Any, Final, NamedTuple, final
from zlib import crc32

from ..bitmasks import Mask, allows, intersection
from ..errors import EngineError
from ..language import wire
from ..language.arena import Arena
from ..language.nodes import Node, walk
from ..language.sources import Binder, Source
from ..masks import quotes
from ..masks.assembler import Assembler, Assembly
from ..masks.grammars import assembler_for
from ..masks.repeats import RepeatGuard
from ..masks.tables import TokenTables
from ..memory import Tables, free
from ..plan import Plan
from ..recognizer.grammars import recognizer_for
from ..recognizer.names import Prefix
from ..recognizer.parses import BOTTOM, Parse, ParseState, is_complete
from ..recognizer.recognizer import Recognizer
from ..recognizer.strings import is_in_free_string
from ..vocabulary import Vocabulary
from .closing import Closer
from .common import CommonNodes, common_nodes
from .leases import Compiled
from .positions import Position

# In characters. The rules of a schema's plan up to the first size, and of any other up to the second, load on demand.
SMALL_PLAN: Final = 6_000
_LARGE_PLAN: Final = 350_000
# One cached object in this many is measured. A plan of some size has some large ones, which a wide stride would miss.
_STRIDE: Final = 24
_SIZEABLE_PLAN: Final = 50_000
_SIZEABLE_STRIDE: Final = 4
# Past this many remembered members, bytes of one, or scopes, no other output will come the same way.
_COMMON_MEMBERS: Final = 12
_COMMON_BYTES: Final = 40
_COMMON_DEPTH: Final = 16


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


@final
class MaskCache:
    """The masks of one plan, for all requests with its key. Methods that take a position need `with arena`.

    A plan that the recognizer cannot follow shares nothing: each output has positions of its own, and asks the engine.
    """

    def __init__(self, plan: Plan, key: CacheKey, shared: TokenTables, compiled: Compiled | None) -> None:
        vocabulary, stops = shared.vocabulary, key.stops
        self.plan, self.vocabulary, self.key = plan, vocabulary, key
        # The bytes of each token.
        self.tokens: list[bytes] = vocabulary.tokens
        self._longest_token: int = vocabulary.longest
        # None if the native engine gives the masks.
        self.compiled = compiled
        common = common_nodes(wire.prelude_of(plan.language), vocabulary.longest)
        self.arena = Arena(common.by_key)
        stride = _SIZEABLE_STRIDE if len(plan.language) > _SIZEABLE_PLAN else _STRIDE
        self.tables = Tables(stride, offset=crc32(key.packed_plan.encode()))
        self.tables.include(self.arena.nodes)
        self.stops = [token for token in stops.tokens if 0 <= token < len(self.tokens)]
        self.last_resort = stops.last_resort
        self.ending = self.stops if stops.last_resort is None else [*self.stops, stops.last_resort]
        # For each token, whether it leaves an output where it is at a position that `loops`.
        self.stays = _plain_but(vocabulary, self.ending)
        self.finished = Position(None, Mask(shared.nothing, tuple(self.ending or [vocabulary.eos])))
        # A sampler needs one token to pick. Whichever it is will be rejected.
        self.failed = Position(None, self.finished.mask)
        self.start: Position | None = None
        self.recognizer: Recognizer | None = None
        self.assembler: Assembler | None = None
        self.repeats: RepeatGuard | None = None
        self.closer: Closer | None = None
        # What a drafter has learnt about the plan's outputs. It refers to positions, and goes with them.
        self.learnt: object = None
        self._positions: dict[ParseState, Position] = self.tables.new()
        self._assemblies: dict[ParseState, Assembly] = self.tables.new()
        self._from_engine: dict[ParseState, Mask] = self.tables.new()
        self._passed: dict[int, None] = self.tables.new()
        self._dense: dict[bytes, Mask] = {}
        self._text_stops = [token for token in self.stops if self.tokens[token]]
        # Some models end a tool call with a marker that is also a stop token.
        self._marker_stops = self._text_stops if plan.traits.view == "markers" else []
        self._own_size = sum([getsizeof(text) for text in (key.packed_plan, plan.language, plan.printed)])
        if plan.traits.has_recognizer:
            with self.arena:
                self._load(shared, common)
        self._common = common
        # Its size before any output, or after it has been emptied. The budget notes it.
        self.fixed_size = 0
        # Whether it serves only the outputs that it has. A later one gets a new cache, and with it a new lexer.
        self.is_retired = False

    def _load(self, shared: TokenTables, common: CommonNodes) -> None:
        plan, traits, vocabulary = self.plan, self.plan.traits, self.vocabulary
        binder = Binder(self.key.source)
        root = wire.loads(plan.language, common.by_number, binder.bound if plan.quotes else None)
        for excerpt in binder.excerpts:
            quotes.warm(excerpt, vocabulary)
        self._own_size += binder.size
        recognizer = self.recognizer = recognizer_for(root, vocabulary.longest, traits, self.tables)
        if len(plan.language) > (SMALL_PLAN if plan.kind == "json" else _LARGE_PLAN):
            # Rules load as outputs reach them, unless that is much work for a step. An output reaches most of a
            # schema's, and few of a list of tools. Such a plan is loaded on another thread, and holds up no batch.
            deque(walk(root, into_regular=False, relaxed=False, but=common.by_number.values()), 0)
        if not traits.is_greedy:
            self.assembler = assembler_for(recognizer, shared, traits)
            self.repeats = RepeatGuard(self.assembler, traits) if traits.has_guards else None
        self.start = self._position(recognizer.start())
        if traits.fewest_tokens is not None:
            self.closer = Closer(recognizer, vocabulary, traits, self.ending)

    def measure(self) -> int:
        """Its memory in bytes. What another project's engine holds is an estimate."""
        engine: int = 0 if self.compiled is None else self.compiled.size
        return self._own_size + engine + self.tables.measure() + sum([loader.size() for loader in self.arena.loaders])

    def fall_back(self) -> bool:
        """Go on with the native engine in place of one that has failed, if that can run the plan."""
        if self.assembler is not None:
            self.compiled = None
        return self.compiled is None

    def step(self, position: Position, token: int) -> Position:
        """The position after an allowed token that does not end the output."""
        following = self.after(position, self.tokens[token])
        if position.is_shared and following.is_shared:
            if position.usual_next is None:
                position.usual_token, position.usual_next = token, following
            else:
                known = position.next = position.next or {}
                before: int = getsizeof(known)
                known[token] = following
                self.tables.grown += getsizeof(known) - before + getsizeof(token)
        return following

    def after(self, position: Position, data: bytes) -> Position:
        if self.recognizer is None or position.state is None:
            return Position(None)
        state = self.recognizer.after(position.state, data)
        if not state:
            raise EngineError("the output has left its constraint")
        return self._position(state)

    def settle_unaided(self, position: Position) -> bool:
        """Give the position its mask, unless another project's engine has to be asked first.

        Raises `EngineError` if the mask would be empty.
        """
        if (state := position.state) is None:
            return False
        if self.compiled is None:
            assembly = self._assembled(state) if self._has_own_mask(position, state) else self.assembly(state)
            self._settle(position, self._guarded(assembly.mask, state, assembly), is_whole=is_complete(state))
        elif (known := self._from_engine.get(self._engine_key(position, state))) is not None:
            self._settle(position, self._with_native(known, state), is_whole=is_complete(state))
        return position.mask is not None

    def settle_with(self, position: Position, row: bytes) -> None:
        """The same from an engine's row, in which the token after the vocabulary's last says that it is complete."""
        end, state = len(self.tokens), position.state
        dense = bytearray(row[: 4 * self.vocabulary.mask_words])
        Mask(b"", (), (*self.stops, *range(end, 8 * len(dense)))).edit(dense, 0)
        if state is None:
            self._settle(position, Mask(bytes(dense)), is_whole=allows(row, end))
        else:
            mask = self._from_engine[self._engine_key(position, state)] = self._kept(bytes(dense))
            self._settle(position, self._with_native(mask, state), is_whole=is_complete(state))

    def assembly(self, state: ParseState) -> Assembly:
        """The native engine's mask. It holds for all states that differ only in their scopes and far counts."""
        assert self.assembler is not None
        key = frozenset([self.assembler.recognizer.simplified(parse) for parse in state])
        if (assembly := self._assemblies.get(key)) is None:
            assembly = self._assemblies[key] = self._assembled(key)
        return assembly

    def _assembled(self, state: ParseState) -> Assembly:
        assert self.assembler is not None
        assembly = self.assembler.assembled(state)
        assembly.mask = assembly.mask.minus(self._text_stops)
        return assembly

    def _has_own_mask(self, position: Position, state: ParseState) -> bool:
        """Whether the position is cached, and no other is likely to have the same assembly."""
        for parse in state:
            rest, stack = parse.lexer_state, parse.stack
            if (
                stack is BOTTOM
                or stack.clamped is not None
                or (isinstance(rest, Node) and rest.reach > self._longest_token)
            ):
                return False
        return position.is_shared and not _has_own_text(state)

    def take_entries(self) -> list[dict[Any, Any]]:
        """Empty and retire it. Outputs go on from the positions that they are in. The result is for `memory.free`."""
        entries = self.tables.take_entries()
        self._dense, self.learnt, self.is_retired = {}, None, True
        if self.start is not None:
            self.start.forget()
        if self.recognizer is not None:
            self.recognizer.objects.outside.forget()
        if self.closer is not None:
            entries += self.closer.take_entries()
        if self.compiled is not None:
            self.compiled.clear()
        self.fixed_size = self.measure()
        return entries

    def clear(self) -> None:
        free(self.take_entries())

    def _position(self, state: ParseState) -> Position:
        is_common = loops = True
        for parse in state:
            if (scopes := parse.scopes) is not None:
                frame, loops = scopes.frame, loops and not scopes.frame.is_writing
                if frame.size > _COMMON_MEMBERS or frame.depth > _COMMON_DEPTH or len(scopes.text) > _COMMON_BYTES:
                    is_common = False
        if is_common and (known := self._positions.get(state)) is not None:
            return known
        if is_common and _has_own_text(state):
            # Most keys and items are one output's own. Their positions are kept once another has come the same way.
            is_common = (mark := hash(state)) in self._passed
            self._passed[mark] = None
        position = Position(state)
        position.loops, position.is_shared = loops and all(is_in_free_string(p.lexer_state) for p in state), is_common
        if is_common:
            self._positions[state] = position
        return position

    def _engine_key(self, position: Position, state: ParseState) -> ParseState:
        """Without the object states too. An engine that is slow to catch up is asked at each count."""
        if position.engine_key is None:
            recognizer, is_exact = self.recognizer, self.plan.traits.is_slow_to_catch_up
            assert recognizer is not None
            parses = [p if is_exact else recognizer.simplified(p) for p in state if p.lexer_state is not None]
            position.engine_key = frozenset(
                [Parse(p.lexer_state, p.stack, recognizer.objects.outside, None) for p in parses]
            )
        return position.engine_key

    def _with_native(self, mask: Mask, state: ParseState) -> Mask:
        if not self.plan.traits.needs_native:
            return mask
        assembly = self.assembly(state)
        return self._guarded(self._kept(intersection(mask.base, assembly.mask.dense())), state, assembly)

    def _kept(self, dense: bytes) -> Mask:
        if (mask := self._dense.get(dense)) is None:
            mask = self._dense[dense] = Mask(dense)
            self.tables.grown += getsizeof(dense)
        return mask

    def _guarded(self, mask: Mask, state: ParseState, assembly: Assembly) -> Mask:
        return mask if self.repeats is None else mask.minus(self.repeats.forbidden(state, assembly))

    def _settle(self, position: Position, mask: Mask, *, is_whole: bool) -> None:
        """Add the stop tokens, and store the mask. Raises `EngineError` if no token is left."""
        state, recognizer = position.state, self.recognizer
        if is_whole:
            mask = mask.plus(self.stops)
        elif self._marker_stops and state is not None and recognizer is not None:
            mask = mask.plus([t for t in self._marker_stops if is_complete(recognizer.after(state, self.tokens[t]))])
        if mask.is_empty():
            if self.last_resort is None or not is_whole:
                raise EngineError("no token that the request allows can continue the output")
            mask = mask.plus([self.last_resort])
        position.mask = mask


def _has_own_text(state: ParseState) -> bool:
    """Whether the state remembers text that the output has chosen, other than the start of a declared name."""
    is_writing = has_names = False
    for parse in state:
        has_names = has_names or isinstance(parse.lexer_state, Prefix)
        if (scopes := parse.scopes) is not None:
            if scopes.frame.has_seen:
                return True
            is_writing = is_writing or len(scopes.text) > 0
    return is_writing and not has_names


def _plain_but(vocabulary: Vocabulary, tokens: list[int]) -> bytes:
    if not any(vocabulary.plain[token] for token in tokens):
        return vocabulary.plain
    plain = bytearray(vocabulary.plain)
    for token in tokens:
        plain[token] = 0
    return bytes(plain)
