"""Which engine serves an output: its plan's own and, if that gives up, each spare one in turn."""

from concurrent.futures import Executor, wait

from ..engines import ENGINES
from ..errors import INTERNAL_ERROR, EngineError
from ..log import reason_for
from ..plan import Plan
from ..planning import Planner
from ..planning.routing import engine, prepare
from .leases import Compiled
from .matcher import GivenUp, Matcher


class NoEngineLeftError(EngineError):
    """Every engine that can run an output's plan has given up on it."""


class Failover:
    def __init__(self, planner: Planner, executor: Executor) -> None:
        self.planner, self.executor = planner, executor
        self.switches = 0

    def compile(self, plan: Plan, name: str) -> Compiled:
        """On any thread. A spare engine is first tried in a helper, which also measures its masks."""
        chosen = engine(name, self.planner.vocabulary, plan.traits.view)
        is_ready = name == plan.engine and not chosen.prepares
        return Compiled(chosen, plan.printed if is_ready else self.planner.pool.run(prepare, plan, name))

    def give_up(self, matcher: Matcher, name: str, reason: str) -> None:
        matcher.given_up += (GivenUp(name, reason),)
        matcher.drop_lease()
        # Without a spare engine, a new compile is all that can help a later output.
        if ENGINES[name].is_worn_out(reason) or not matcher.cache.plan.spare_engines:
            matcher.cache.is_retired = True

    def engine_of(self, matcher: Matcher) -> Compiled | None:
        """None while a spare engine is being compiled, and the recognizer must stand in so that nobody waits.

        Raises `NoEngineLeftError`.
        """
        cache = matcher.cache
        if not matcher.given_up:
            try:
                # An output may have started before this was done. The planner has seen to it that it will be soon.
                return cache.compiling.result()
            except EngineError as failure:
                self.give_up(matcher, cache.plan.engine, str(failure))
        for name in cache.plan.spare_engines:
            if any(name == given_up.engine for given_up in matcher.given_up):
                continue
            if name not in cache.spares:
                cache.spares[name] = self.executor.submit(self.compile, cache.plan, name)
            if not (compiling := cache.spares[name]).done():
                if cache.recognizer is not None:
                    return None
                if not wait([compiling], self.planner.settings.max_step_seconds).done:
                    self.give_up(matcher, name, "it was not ready in time")
                    continue
            if isinstance(error := compiling.exception(), Exception):
                self.give_up(matcher, name, reason_for(error))
                continue
            self.switches += matcher.lease is None
            return compiling.result()
        if any(reason == INTERNAL_ERROR for _, reason in matcher.given_up):
            raise NoEngineLeftError(INTERNAL_ERROR)
        reasons = "; ".join(f"{name}: {reason}" for name, reason in matcher.given_up)
        raise NoEngineLeftError(f"no engine can go on with the output ({reasons})")
