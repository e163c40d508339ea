"""Opens sequences and works out their masks, within one cap on memory."""

import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ..engines.base import Engine
from ..errors import EngineError
from ..language import nodes
from ..lru import Lru
from ..plan import Plan, pack
from ..planning import Planner
from ..planning.routing import engine, prepare
from ..recognizer.guard import Guard
from ..settings import ENGINE_NAMES, flag
from .closing import Closer
from .compiled import Compiled
from .guide import Guide, Stops, Store
from .sequence import Sequence

_BYTES_PER_NODE = 900
_ROWS = 64
_SMALL_PLAN, _LARGE_PLAN = 6_000, 350_000
_COMPILE_THREADS = 8


class Masker:
    """`guide` may be called from any thread, and the rest from one thread at a time.

    Half of the memory is for compiled plans, least recently used first. The other half is for masks and positions,
    and is emptied whole when it is full: a warm plan refills its share in a few hundred misses.
    """

    def __init__(self, planner: Planner) -> None:
        self.planner, self.vocabulary, self.settings = planner, planner.vocabulary, planner.settings
        self.executor = ThreadPoolExecutor(_COMPILE_THREADS, "guided-compile")
        self.misses = self.flushes = self.engine_switches = 0
        self._budget = self.settings.cache_mb << 19
        self._store = Store()
        self._guides: Lru[tuple[str, Stops], Guide] = Lru(self._budget)
        self._compiling: dict[object, threading.Lock] = {}
        self._in_use: weakref.WeakKeyDictionary[Guide, None] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        self._nothing = bytes(4 * self.vocabulary.mask_words)
        self._width = 4 * (len(self.vocabulary.tokens) // 32 + 1)
        self._buffer = memoryview(bytearray(_ROWS * self._width))
        self._rows = np.frombuffer(self._buffer, np.int32).reshape(_ROWS, -1)

    @property
    def cached_bytes(self) -> int:
        return self._store.bytes + _BYTES_PER_NODE * nodes.interned_count() + self._guides.weight

    def take_totals(self) -> dict[str, float]:
        """What has been counted since the last call."""
        totals = {
            "mask_cache_misses": self.misses,
            "mask_cache_flushes": self.flushes,
            "engine_switches": self.engine_switches,
        }
        self.misses = self.flushes = self.engine_switches = 0
        return self.planner.take_totals() | totals

    def warm(self) -> None:
        """Build what every plan needs now, so that the first request does not wait for it."""
        Guard.warm(self.vocabulary)
        chosen = engine(ENGINE_NAMES[0], self.vocabulary, "text")
        chosen.compile(chosen.print(nodes.ANY_CHAR, [nodes.ANY_CHAR]))
        _ = self.vocabulary.plain

    def known_guide(self, packed: str, stops: Stops) -> Guide | None:
        return self._guides.get((packed, stops))

    def guide(self, plan: Plan, stops: Stops) -> Guide:
        """Compiles once, however many threads ask at the same moment."""
        key = pack(plan), stops
        with self._compiling.setdefault(key, threading.Lock()):
            try:
                guide = self._guides.get(key)
                if guide is None:
                    guide = self._new_guide(plan, stops)
                    self._guides.put(key, guide, guide.compiled.weight + 12 * len(key[0]))
                return guide
            finally:
                self._compiling.pop(key, None)

    def _new_guide(self, plan: Plan, stops: Stops) -> Guide:
        vocabulary = self.vocabulary.view(plan.traits.view)
        if plan.traits.has_guards:
            Guard.warm(vocabulary)
        guide = Guide(plan, stops, vocabulary, self._compile(plan, plan.engine), self._store)
        if guide.cursor and not _SMALL_PLAN < len(plan.language) < _LARGE_PLAN:
            # Rules load as outputs reach them. One output reaches most of a small plan's, and one step can reach
            # thousands of a large one's. Here that holds up no batch.
            deque(nodes.walk(guide.cursor.root, into_regular=False), 0)
        if plan.traits.fewest_tokens is not None:
            guide.closer = Closer(guide)
        with self._lock:
            self._in_use[guide] = None
        return guide

    def _compile(self, plan: Plan, name: str) -> Compiled:
        chosen = engine(name, self.vocabulary, plan.traits.view)
        is_ready = name == plan.engine and not chosen.prepares
        return Compiled(chosen, plan.printed if is_ready else self.planner.pool.run(prepare, plan, name))

    def open(self, plan: Plan, stops: Iterable[int] | None = None) -> Sequence:
        return Sequence(self, self.guide(plan, Stops(frozenset([self.vocabulary.eos] if stops is None else stops))))

    def masks(self, sequences: list[Sequence]) -> list[bytes]:
        """One look-up for each sequence whose position has been seen, and one call to an engine for the rest."""
        if self._store.bytes + _BYTES_PER_NODE * nodes.interned_count() > self._budget:
            self._flush()
        masks: list[Any] = [sequence.position.mask for sequence in sequences]
        if all(masks):
            return masks
        waiting = [sequence for sequence, mask in zip(sequences, masks, strict=True) if mask is None]
        while waiting:
            waiting = self._resolve(waiting)
        return [sequence.position.mask for sequence in sequences]  # type: ignore[misc]

    def closing_mask(self, sequence: Sequence, budget: int) -> bytes:
        """The mask for a sequence that must end within `budget` tokens."""
        mask, closer = sequence.mask(), sequence.guide.closer
        try:
            closing = closer.mask(sequence.position, budget) if closer else mask
        except Exception as error:
            sequence.fail(error)
            return sequence.mask()
        sequence.was_steered = sequence.was_steered or closing is not mask
        return closing

    def _resolve(self, sequences: list[Sequence]) -> list[Sequence]:
        """Returns the sequences that waited for another in the same position, or that must try another engine."""
        batches: dict[tuple[Engine, object], list[Sequence]] = {}
        asked = set()
        for sequence in sequences:
            position, guide = sequence.position, sequence.guide
            if position.mask is not None:
                continue
            try:
                if known := guide.engine_masks.get(position.key):
                    self._settle(sequence, known)
                elif sequence.compiled is None and not self._take_spare(sequence):
                    self._settle(sequence, guide.cursor_mask(position))
                elif sequence.compiled and (guide, position.key or position) not in asked:
                    asked.add((guide, position.key or position))
                    alone = sequence if sequence.is_suspect else None
                    batches.setdefault((sequence.compiled.engine, alone), []).append(sequence)
            except Exception as error:
                sequence.fail(error)
        for (chosen, _), batch in batches.items():
            for start in range(0, len(batch), _ROWS):
                self._ask(chosen, batch[start : start + _ROWS])
        return [sequence for sequence in sequences if sequence.position.mask is None]

    def _ask(self, chosen: Engine, batch: list[Sequence]) -> None:
        started, own_time = time.monotonic(), time.thread_time() if batch[0].is_suspect else 0
        ready, matchers = [], []
        for sequence in batch:
            try:
                if sequence.lease is None:
                    assert sequence.compiled is not None
                    sequence.lease = sequence.compiled.lease()
                matchers.append(sequence.lease.caught_up(sequence.tokens))
                ready.append(sequence)
            except Exception as error:
                self._give_up(sequence, chosen, str(error))
        self.misses += len(ready)
        try:
            problems = chosen.fill(matchers, self._rows) if ready else []
        except Exception as error:
            problems = [repr(error)] * len(ready)
        limit = self.settings.max_step_seconds
        for index, sequence in enumerate(ready):
            try:
                if problem := problems[index]:
                    self._give_up(sequence, chosen, problem)
                else:
                    row = self._buffer[index * self._width : (index + 1) * self._width]
                    self._settle(sequence, sequence.guide.engine_mask(sequence.position, row))
            except Exception as error:
                sequence.fail(error)
        if time.monotonic() - started > limit:
            # A batch does not tell who was slow, so its members are timed alone from now on.
            if batch[0].is_suspect and time.thread_time() - own_time > limit:
                batch[0].fail(f"a mask took more than {limit} s ({flag('max_step_seconds')})")
            for sequence in batch:
                sequence.is_suspect = True

    def _settle(self, sequence: Sequence, engine_mask: bytes) -> None:
        mask = sequence.guide.guarded(sequence.position, engine_mask)
        if mask == self._nothing:
            raise EngineError("no token that the request allows can continue the output")
        sequence.position.mask = mask

    def _give_up(self, sequence: Sequence, chosen: Engine, reason: str) -> None:
        sequence.given_up[chosen.name] = reason
        sequence.compiled = sequence.lease = None

    def _take_spare(self, sequence: Sequence) -> bool:
        """Move to the next engine. Until that has compiled, a cursor stands in, so the batch need not wait."""
        guide = sequence.guide
        for name in guide.plan.spare_engines:
            if name in sequence.given_up:
                continue
            if name not in guide.spares:
                guide.spares[name] = self.executor.submit(self._compile, guide.plan, name)
            compiling: Future[Compiled] = guide.spares[name]
            if guide.cursor and not compiling.done():
                return False
            if error := compiling.exception():
                sequence.given_up[name] = str(error)
            else:
                sequence.compiled = compiling.result()
                self.engine_switches += 1
                return True
        reasons = "; ".join(f"{name}: {reason}" for name, reason in sequence.given_up.items())
        raise EngineError(f"no engine can go on with the output ({reasons})")

    def _flush(self) -> None:
        with self._lock:
            guides = list(self._in_use)
        for guide in guides:
            guide.forget()
        self._store.masks, self._store.bytes = {}, 0
        nodes.forget()
        self.flushes += 1
