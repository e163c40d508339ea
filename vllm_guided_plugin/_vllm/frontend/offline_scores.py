"""Scores the outputs of an `LLMEngine` that ask, before its caller sees them end."""

from types import ModuleType
from typing import Any, NamedTuple

from ..patching import Call, wraps
from ..planners import wants_scores
from ..stop_reasons import FAILED_BY_A_BUG
from .errors import OutputFailedError, as_vllm_errors
from .scoring import Scoring, next_round, note_start, refuse_if_unable, scorings


class _Job(NamedTuple):
    """The scoring of one output."""

    output: Any
    scoring: Scoring
    # Of the passes of its current round, by their ids. None for one that is still running.
    results: dict[str, Any]


def patch_outputs(module: ModuleType) -> None:
    module.CompletionOutput.guided_scores = None


def patch_engine(module: ModuleType) -> None:
    @wraps(module.LLMEngine, "add_request")
    def _(call: Call) -> Any:
        if wants_scores(call["params"]):
            if "guided_why_no_scores" not in vars(engine := call["self"]):
                note_start(engine, [_start_core(engine.engine_core)])
                wraps(engine, "step")(_HeldResults(engine).step)
            with as_vllm_errors():
                refuse_if_unable(engine)
        return call.proceed()


def _start_core(client: Any) -> Any:
    """The core may be in this process or in another."""
    if hasattr(client, "call_utility"):
        return client.call_utility("guided_start_scores")
    return client.engine_core.guided_start_scores()


class _HeldResults:
    """Keeps an `LLMEngine`'s results back while their passes run, in the same steps as its other requests."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        # Each result that waits, with the jobs of its outputs.
        self._held: list[tuple[Any, list[_Job]]] = []
        self._by_pass: dict[str, _Job] = {}

    def step(self, call: Call) -> list[Any]:
        ready = []
        for result in call.proceed():
            if job := self._by_pass.pop(result.request_id, None):
                job.results[result.request_id] = result
                if None not in job.results.values():
                    self._go_on(job, list(job.results.values()))
            elif jobs := [_Job(*each, {}) for each in scorings(self._engine, result, None)]:
                self._held.append((result, jobs))
                for job in jobs:
                    self._go_on(job, None)
            elif any(held.request_id == result.request_id for held, _ in self._held):
                self._held.append((result, []))
            else:
                ready.append(result)
        # With `n` above 1, a request's last result must not overtake an earlier one.
        waiting = {result.request_id for result, jobs in self._held if any(job.results for job in jobs)}
        done = [result for result, _ in self._held if result.request_id not in waiting]
        self._held = [each for each in self._held if each[0].request_id in waiting]
        return done + ready

    def _go_on(self, job: _Job, results: list[Any] | None) -> None:
        job.results.clear()
        try:
            requests = next_round(job.scoring, results)
        except OutputFailedError:
            job.output.finish_reason, job.output.stop_reason, requests = "error", FAILED_BY_A_BUG, []
        for request in requests:
            job.results[request.request_id], self._by_pass[request.request_id] = None, job
            self._engine.output_processor.add_request(request, prompt=None, parent_req=None, request_index=0)
            self._engine.engine_core.add_request(request)
