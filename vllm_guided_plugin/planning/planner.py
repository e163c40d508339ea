"""Plans each constraint once, however many requests ask for it, and remembers refusals too."""

import asyncio
import copy
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from cachetools import LRUCache, TTLCache

from ..constraint import Constraint
from ..errors import ConstraintError, OverloadedError, TimingError
from ..language.sources import Source
from ..plan import Plan, pack
from ..settings import Settings, flag
from ..timings import Timings
from ..vocabulary import Vocabulary
from .pool import HungEngineError, PassingError, Pool
from .routing import make_plan
from .texts import Progress, follow

_CACHE_BYTES = 64 << 20
# How long a refusal for memory or a crash stands, so that retries do not keep the helpers busy.
_PASSING_SECONDS = 60
# What a place in the queue holds, in characters. A larger constraint takes more places.
_PLACE_SIZE = 20_000


@dataclass
class _Job:
    result: Future[Plan] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    waiters: int = 0
    places: int = 1


class _Result(NamedTuple):
    outcome: Plan | ConstraintError
    source_size: int

    def size(self) -> int:
        """Even a huge plan is kept until the next one, since its caller is about to ask for it again."""
        if isinstance(self.outcome, ConstraintError):
            return min(5000 + self.source_size, _CACHE_BYTES // 4)
        return min(2000 + self.source_size + 2 * len(self.outcome.printed + self.outcome.language), _CACHE_BYTES)


class Planner:
    """Any thread may call it."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings | None = None) -> None:
        self.vocabulary, self.settings = vocabulary, settings or Settings()
        self.pool = Pool(vocabulary, self.settings)
        self.planned = 0
        self.seconds = 0.0
        self._times = Timings()
        self._results: LRUCache[Constraint, _Result] = LRUCache(_CACHE_BYTES, _Result.size)
        self._passing: TTLCache[Constraint, _Result] = TTLCache(
            _CACHE_BYTES // 4, _PASSING_SECONDS, getsizeof=_Result.size
        )
        self._overran: LRUCache[int, bool] = LRUCache(1000)
        self._preloaded: dict[Constraint, Plan] = {}
        self._followed: LRUCache[int, Progress] = LRUCache(4096)
        self._jobs: dict[Constraint, _Job] = {}
        # How many jobs there are, by the places that each takes.
        self._waiting: Counter[int] = Counter()
        self._lock = threading.Lock()

    def preload(self, constraint: Constraint) -> Plan:
        """Plan one of the operator's own constraints, which is no tenant's secret, for requests of every salt."""
        self._preloaded[constraint] = plan = self.plan(constraint)
        return plan

    def plan(self, constraint: Constraint) -> Plan:
        if plan := self._cached(constraint):
            return plan
        job, is_new = self._join(constraint)
        if is_new:
            self._work(constraint, job)
        return job.result.result()

    async def plan_async(self, constraint: Constraint) -> Plan:
        """Cancelling the last caller that waits for a constraint ends the work on it."""
        if plan := self._cached(constraint):
            return plan
        job, is_new = self._join(constraint)
        if is_new:
            threading.Thread(target=self._work, args=(constraint, job), daemon=True).start()
        try:
            return await asyncio.wrap_future(job.result)
        finally:
            with self._lock:
                job.waiters -= 1
                if not job.waiters and self._jobs.get(constraint) is job:
                    self._forget(constraint)
                    job.cancelled.set()

    def follow(self, plan: Plan, text: str | bytes, salt: str | None = None, source: Source = ()) -> Progress:
        """How far the text follows the plan. The last few answers are kept, since a request asks twice."""
        key = hash((pack(plan), text, salt, source))
        with self._lock:
            progress = self._followed.get(key)
        if progress is None:
            data = self.vocabulary.view(plan.traits.view).spelled(text)
            progress = self.pool.run(follow, plan, data, source, size=len(data))
            with self._lock:
                self._followed[key] = progress
        return progress

    def take_totals(self) -> dict[str, Any]:
        """What has been counted since the last call."""
        with self._lock:
            totals = {"plans": self.planned, "planning_seconds": self.seconds, "helper_restarts": self.pool.restarts}
            self.planned, self.seconds, self.pool.restarts = 0, 0.0, 0
        return {**totals, "plan_duration_seconds": self._times.take()}

    @property
    def cached_bytes(self) -> int:
        return int(self._results.currsize + self._passing.currsize)

    def _cached(self, constraint: Constraint) -> Plan | None:
        with self._lock:
            found = self._results.get(constraint) or self._passing.get(constraint)
        if found is None:
            return self._preloaded.get(replace(constraint, salt=None)) if self._preloaded else None
        if isinstance(found.outcome, ConstraintError):
            raise copy.copy(found.outcome)
        return found.outcome

    def _remember(self, constraint: Constraint, outcome: Plan | ConstraintError) -> None:
        with self._lock:
            if isinstance(outcome, TimingError):
                self._overran[hash(constraint)] = True
                return
            results = self._passing if isinstance(outcome, PassingError) else self._results
            # A copy of an error holds no traceback.
            results[constraint] = _Result(
                outcome if isinstance(outcome, Plan) else copy.copy(outcome), len(constraint.source)
            )

    def _make(self, constraint: Constraint, job: _Job) -> Plan:
        hung: tuple[str, ...] = ()
        with self._lock:
            is_slow = hash(constraint) in self._overran
        run = partial(self.pool.run, size=len(constraint.source), is_slow=is_slow, salt=constraint.salt)
        while True:
            try:
                plan: Plan = run(make_plan, constraint, hung, cancelled=job.cancelled)
            except HungEngineError as error:
                hung += (error.engine,)
            except ConstraintError as error:
                self._remember(constraint, error)
                raise
            else:
                self._remember(constraint, plan)
                return plan

    def _join(self, constraint: Constraint) -> tuple[_Job, bool]:
        with self._lock:
            if is_new := constraint not in self._jobs:
                # It will wait only for those that are no larger, so large ones cannot crowd out a small one.
                places = 1 + len(constraint.source) // _PLACE_SIZE
                taken = sum([count * size for size, count in self._waiting.items() if size <= places])
                if taken >= self.settings.helpers * places + self.settings.max_queue:
                    raise OverloadedError(f"too many constraints are waiting to be planned ({flag('max_queue')})")
                self._jobs[constraint] = _Job(places=places)
                self._waiting[places] += 1
                # A running future cannot be cancelled by one of the callers that share it.
                self._jobs[constraint].result.set_running_or_notify_cancel()
            job = self._jobs[constraint]
            job.waiters += 1
            return job, is_new

    def _work(self, constraint: Constraint, job: _Job) -> None:
        started = time.perf_counter()
        try:
            job.result.set_result(self._cached(constraint) or self._make(constraint, job))
        except BaseException as error:
            job.result.set_exception(error)
        finally:
            with self._lock:
                self.planned += 1
                self.seconds += (seconds := time.perf_counter() - started)
                self._times.add(seconds)
                if self._jobs.get(constraint) is job:
                    self._forget(constraint)

    def _forget(self, constraint: Constraint) -> None:
        self._waiting[self._jobs.pop(constraint).places] -= 1
