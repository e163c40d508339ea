"""Works out the masks of a batch: in the caches where it can, and with one call to each other engine for the rest."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import Lock
from time import monotonic
from typing import Any, cast

import numpy as np
from mypy_extensions import mypyc_attr

from ..bitmasks import Mask
from ..deadline import Deadline
from ..engines import EXTERNAL
from ..engines.base import Engine
from ..errors import INTERNAL_ERROR
from ..language.arena import Arena
from ..language.derivatives import byte_set
from ..language.sources import Source
from ..log import reason_for
from ..masks.quotes import holding
from ..masks.suspects import whole_index
from ..plan import Plan, pack
from ..planning import Planner
from ..planning.routing import engine, prepare
from ..vocabulary import Vocabulary
from .budget import Budget
from .cache import CacheKey, MaskCache, Stops
from .leases import Compiled, Stopwatch
from .matcher import Matcher
from .pacing import Pacer
from .sample import sample_plan, sample_tokens

_ROWS = 64
_COMPILE_THREADS = 8
# After a mask that has taken this many seconds, its output waits for three times as long as it took.
_SLOW_MASK, _WAIT_FACTOR = 0.02, 3
# Measuring a cache costs as much as a new position, so it waits for some pieces of work for each, or in all.
_WORK_FOR_EACH, _WORK_IN_ALL = 32, 8192


@mypyc_attr(weakrefs=True)
class Masker:
    """The masks of one vocabulary. Whatever goes wrong in one output's, a bug included, fails that output alone."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.vocabulary, self.settings = planner, planner.vocabulary, planner.settings
        self.executor = ThreadPoolExecutor(_COMPILE_THREADS, "guided-compile")
        self.budget = Budget(self.settings.cache_mb << 20)
        self.deadline = Deadline(self.settings.max_step_seconds)
        self.misses = self.switches = 0
        # The latest `waits_until` of any matcher.
        self.latest_wait = 0.0
        # For a host with several threads, each of which holds it while it asks for masks or moves a matcher.
        self.lock = Lock()
        self._grown: set[MaskCache] = set()
        self._work_since_measuring = 0
        self._rows = np.zeros((_ROWS, len(self.vocabulary.tokens) // 32 + 1), np.int32)
        self.pacer = Pacer(self._give_up, self._rows, self._note_growth)

    def take_totals(self) -> dict[str, Any]:
        """What has been counted since the last call."""
        totals = {
            "mask_cache_misses": self.misses,
            "mask_cache_flushes": self.budget.evictions,
            "engine_switches": self.switches,
        }
        self.misses = self.budget.evictions = self.switches = 0
        return self.planner.take_totals() | totals

    def warm(self, *, in_prose: bool = False) -> None:
        """Build what every plan needs now, so that no request waits for it. `in_prose` is for plans with tools."""
        plan, stops = sample_plan(self.vocabulary, in_prose=in_prose), Stops(frozenset([self.vocabulary.eos]))
        matcher = Matcher(self, self._new_cache(plan, CacheKey(pack(plan), stops)))
        matcher.cache.arena.deadline = Deadline()
        matcher.accept(sample_tokens(self.vocabulary, in_prose=in_prose))
        matcher.cache.clear()
        self.budget.measure({matcher.cache})
        self._grown.clear()

    def cache(self, plan: Plan, stops: Stops, salt: str | None = None, source: Source = ()) -> MaskCache:
        """On any thread. Compiles the plan, unless its cache is there already."""
        key = CacheKey(pack(plan), stops, salt, source)
        return self.budget.add(key, lambda: self._new_cache(plan, key))

    def _new_cache(self, plan: Plan, key: CacheKey) -> MaskCache:
        _index(vocabulary := self.vocabulary.view(plan.traits.view))
        compiled = None
        if plan.engine in EXTERNAL:
            chosen = engine(plan.engine, self.vocabulary, plan.traits.view)
            compiled = Compiled(chosen, self.planner.pool.run(prepare, plan) if chosen.prepares else plan.printed)
        cache = MaskCache(plan, key, self.budget.shared(vocabulary), compiled)
        cache.arena.deadline = self.deadline
        return cache

    def open(self, plan: Plan, stops: Iterable[int] | None = None, source: Source = ()) -> Matcher:
        ending = Stops(frozenset([self.vocabulary.eos] if stops is None else stops))
        return Matcher(self, self.cache(plan, ending, source=source))

    def masks(self, matchers: list[Matcher]) -> list[Mask]:
        """The mask at each matcher's position."""
        if self._work_since_measuring > min(_WORK_FOR_EACH * len(self._grown), _WORK_IN_ALL):
            self._work_since_measuring = 0
            self.budget.measure(self._grown)
        self.budget.evict(self._grown)
        waiting = [matcher for matcher in matchers if matcher.is_pending or matcher.position.mask is None]
        while waiting:
            waiting = self._resolve(waiting)
        return [cast(Mask, matcher.position.mask) for matcher in matchers]

    def closing_mask(self, matcher: Matcher, budget: int) -> Mask:
        """The mask for a matcher that must end within `budget` tokens."""
        mask, cache, state = matcher.position.mask or self.masks([matcher])[0], matcher.cache, matcher.position.state
        if cache.closer is None or state is None:
            return mask
        try:
            with self.working_on(cache):
                closing = cache.closer.mask(state, mask, budget, cache.assembly)
                if matcher.loop_breaker is not None:
                    closing = matcher.loop_breaker.mask(state, matcher.tokens, closing)
            self._note_time(matcher, monotonic() - self.deadline.began)
        except Exception as error:
            matcher.fail(error)
            return self.masks([matcher])[0]
        if matcher.steered_at is None or matcher.steered_at >= len(matcher.tokens):
            matcher.steered_at = None if closing is mask else len(matcher.tokens)
        return closing

    def follow_pending(self, matcher: Matcher) -> None:
        """Take a matcher past its pending token."""
        try:
            with self.working_on(matcher.cache):
                matcher.follow_pending()
        except Exception as error:
            matcher.fail(error)

    def working_on(self, cache: MaskCache) -> Arena:
        """A context for work that may grow a cache, and that the deadline covers."""
        self._note_growth(cache)
        self.deadline.begin_work(cache)
        return cache.arena

    def _note_growth(self, cache: MaskCache) -> None:
        if cache not in self._grown:
            self._grown.add(cache)
            self.budget.touch(cache)
        self._work_since_measuring += 1

    def _resolve(self, matchers: list[Matcher]) -> list[Matcher]:
        """Returns the matchers that waited for another that asks the same, or whose engine has given up."""
        batches: dict[tuple[Engine, object], list[tuple[Matcher, Compiled]]] = {}
        asked = set()
        for matcher in matchers:
            if not matcher.is_pending and matcher.position.mask is not None:
                continue
            try:
                with self.working_on(cache := matcher.cache):
                    was_settled = (position := matcher.follow_pending()).mask is not None
                    is_settled = was_settled or cache.settle_unaided(position)
                self._note_time(matcher, monotonic() - self.deadline.began)
            except Exception as error:
                matcher.fail(error)
                continue
            if (compiled := cache.compiled) is None:
                self.misses += not was_settled
            elif not is_settled and (question := (cache, position.engine_key or position)) not in asked:
                asked.add(question)
                alone = matcher if matcher.is_suspect else None
                batches.setdefault((compiled.engine, alone), []).append((matcher, compiled))
        for (chosen, _), batch in batches.items():
            for start in range(0, len(batch), _ROWS):
                self._ask(chosen, batch[start : start + _ROWS])
        return [matcher for matcher in matchers if matcher.position.mask is None]

    def _note_time(self, matcher: Matcher, seconds: float) -> None:
        if seconds > _SLOW_MASK:
            matcher.waits_until = max(matcher.waits_until, monotonic()) + _WAIT_FACTOR * seconds
            self.latest_wait = max(self.latest_wait, matcher.waits_until)

    def _give_up(self, matcher: Matcher, name: str, reason: str) -> None:
        """An engine has failed on an output. Its matchers share their work, so none of the others is to be trusted."""
        matcher.drop_lease()
        if matcher.cache.compiled is None:
            return
        if matcher.cache.fall_back():
            self.switches += 1
        else:
            matcher.cache.is_retired = True
            matcher.fail(
                reason if reason == INTERNAL_ERROR else f"no engine can go on with the output ({name}: {reason})"
            )

    def _ask(self, chosen: Engine, batch: list[tuple[Matcher, Compiled]]) -> None:
        self.deadline.begin_work()
        stopwatch, ready, inner = Stopwatch(), [], []
        for matcher, compiled in batch:
            try:
                lease = matcher.lease_from(compiled)
                inner.append(lease.caught_up(matcher.tokens))
                ready.append((matcher, lease))
            except Exception as error:
                self._give_up(matcher, chosen.name, reason_for(error))
        self.misses += len(ready)
        try:
            problems = chosen.fill(inner, self._rows) if ready else []
        except Exception as error:
            problems = [reason_for(error)] * len(ready)
        seconds = stopwatch.seconds()
        if seconds > self.deadline.seconds:
            # A batch does not tell who was slow, so its members are timed alone from now on.
            problems = [str(self.deadline.error())] if len(batch) == 1 else problems
            for matcher, _ in batch:
                matcher.is_suspect = True
        for index, (matcher, lease) in enumerate(ready):
            lease.worked(seconds / len(ready), is_grammar=matcher.cache.plan.traits.is_grammar)
            self._note_time(matcher, seconds / len(ready))
            if problem := problems[index]:
                self._give_up(matcher, chosen.name, problem)
                continue
            position, cache = matcher.position, matcher.cache
            try:
                with self.working_on(cache):
                    cache.settle_with(position, self._rows[index].tobytes())
            except Exception as error:
                matcher.fail(error)


@lru_cache(maxsize=8)
def _index(vocabulary: Vocabulary) -> None:
    """Build the indexes that guards use, so that no decoding step has to."""
    whole_index(vocabulary, b"")
    whole_index(vocabulary, b'"')
    holding(vocabulary, byte_set(b'"'))
    _ = vocabulary.plain, vocabulary.most_closing_brackets, vocabulary.has_token_with_next_key
