"""Plans each constraint once, however many requests ask for it, and remembers refusals too."""

import asyncio
import copy
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..constraint import Constraint
from ..errors import ConstraintError, OverloadedError
from ..lru import Lru
from ..plan import Plan
from ..settings import Settings, flag
from ..vocabulary import Vocabulary
from .pool import HelperCrashError, Pool
from .routing import make_plan

_CACHE_BYTES = 64 << 20


@dataclass
class _Job:
    result: Future[Plan] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    waiters: int = 0


class Planner:
    def __init__(self, vocabulary: Vocabulary, settings: Settings | None = None) -> None:
        self.vocabulary, self.settings = vocabulary, settings or Settings()
        self.pool = Pool(vocabulary, self.settings)
        self.planned = 0
        self.seconds = 0.0
        self.cache: Lru[Constraint, Plan | ConstraintError] = Lru(_CACHE_BYTES)
        self._crashed: Lru[int, bool] = Lru(1000)
        self._jobs: dict[Constraint, _Job] = {}
        self._lock = threading.Lock()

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
                    del self._jobs[constraint]
                    job.cancelled.set()

    def take_totals(self) -> dict[str, float]:
        """What has been counted since the last call."""
        with self._lock:
            totals = {"plans": self.planned, "planning_seconds": self.seconds, "helper_restarts": self.pool.restarts}
            self.planned, self.seconds, self.pool.restarts = 0, 0.0, 0
        return totals

    def _cached(self, constraint: Constraint) -> Plan | None:
        found = self.cache.get(constraint)
        if isinstance(found, ConstraintError):
            raise copy.copy(found)
        return found

    def _join(self, constraint: Constraint) -> tuple[_Job, bool]:
        with self._lock:
            if is_new := constraint not in self._jobs:
                if len(self._jobs) >= self.settings.helpers + self.settings.max_queue:
                    raise OverloadedError(f"too many constraints are waiting to be planned ({flag('max_queue')})")
                self._jobs[constraint] = _Job()
                # A running future cannot be cancelled by one of the callers that share it.
                self._jobs[constraint].result.set_running_or_notify_cancel()
            job = self._jobs[constraint]
            job.waiters += 1
            return job, is_new

    def _work(self, constraint: Constraint, job: _Job) -> None:
        started = time.perf_counter()
        try:
            plan = self._cached(constraint) or self.pool.run(make_plan, constraint, cancelled=job.cancelled)
            self.cache.put(constraint, plan, 2000 + len(constraint.source) + 2 * len(plan.printed + plan.language))
            job.result.set_result(plan)
        except BaseException as error:
            if isinstance(error, HelperCrashError) and not self._crashed.get(hash(constraint)):
                self._crashed.put(hash(constraint), True, 1)
            elif isinstance(error, ConstraintError):
                self.cache.put(constraint, copy.copy(error), 5000 + len(constraint.source))
            job.result.set_exception(error)
        finally:
            with self._lock:
                self.planned += 1
                self.seconds += time.perf_counter() - started
                if self._jobs.get(constraint) is job:
                    del self._jobs[constraint]
