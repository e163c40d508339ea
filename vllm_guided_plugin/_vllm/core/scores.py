"""The core's end of `guided_scores`: it has workers measure the requests that ask, and sends on what they find.

Neither the scheduler nor a worker is patched before the first such request.
"""

from types import ModuleType
from typing import Any

from ...scores.measurements import packed
from ..patching import Call, wraps
from ..planners import wants_scores
from .grammar import grammar_of


def patch(module: ModuleType) -> None:
    # A front end calls this by name.
    module.EngineCore.guided_start_scores = _start


def _start(core: Any) -> str | None:
    """The result is the reason if this core cannot give scores."""
    from ..worker.scores import attach_meter

    if "guided_why_no_scores" not in vars(core):
        core.guided_why_no_scores = next(filter(None, core.model_executor.collective_rpc(attach_meter)), None)
        if core.guided_why_no_scores is None:
            _patch_scheduler(core.scheduler)
    reason: str | None = core.guided_why_no_scores
    return reason


def _patch_scheduler(scheduler: Any) -> None:
    from ..scored_steps import HEADER, MeasuredOutput, ScoredMasks, extended

    scored: set[str] = set()

    @wraps(scheduler, "add_request")
    def _(call: Call) -> Any:
        if wants_scores((request := call["request"]).sampling_params):
            scored.add(request.request_id)
        return call.proceed()

    @wraps(scheduler, "get_grammar_bitmask")
    def _(call: Call) -> Any:
        if (masks := call.proceed()) is None or not scored:
            return masks
        scored.difference_update([id for id in scored if id not in scheduler.requests])
        ids = [id for id in masks.structured_output_request_ids if id in scored]
        return extended(masks, ScoredMasks, scored_ids=ids) if ids else masks

    @wraps(scheduler, "update_from_output")
    def _(call: Call) -> Any:
        if not isinstance(step := call["model_runner_output"], MeasuredOutput):
            return call.proceed()
        # The scheduler forgets a request that finishes.
        grammars = {id: grammar for id in step.measurements if (grammar := grammar_of(scheduler.requests.get(id)))}
        lengths = {id: len(grammar.tokens) for id, grammar in grammars.items()}
        results = call.proceed()
        for output in (output for result in results.values() for output in result.outputs):
            if (id := output.request_id) in grammars:
                # A matcher does not get the tokens of reasoning.
                end, taken = len(output.new_token_ids), len(grammars[id].tokens) - lengths[id]
                header = {HEADER: packed(step.measurements[id][max(0, end - taken) : end])}
                output.trace_headers = {**(output.trace_headers or {}), **header}
        return results
