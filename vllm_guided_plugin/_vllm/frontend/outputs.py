"""Tell the client how a constrained output ended. Can go when the core can say why it failed a running request."""

from functools import lru_cache
from types import ModuleType
from typing import Any

from ...log import log_if_a_bug
from ...plan import is_packed, unpack
from ...runtime.conflicts import is_whole
from ..patching import Call, wraps
from ..planners import all_planners
from ..stop_reasons import CLOSED, FAILED
from .errors import output_failure
from .exchange import current_exchange

_plan_of = lru_cache(maxsize=16)(unpack)


def patch_results(module: ModuleType) -> None:
    module.RequestOutput.guided_plan = None


def patch(module: ModuleType) -> None:
    reasons = module.FinishReason

    @wraps(module.RequestState, "from_new_request")
    def _(call: Call) -> Any:
        state, request = call.proceed(), call["request"]
        params = request.sampling_params
        if params is not None and params.structured_outputs is not None:
            state.guided_request, state.guided_exchange = request, current_exchange()
        return state

    @wraps(module.RequestState, "make_request_output")
    def _(call: Call) -> Any:
        """This runs in the loop that serves every request, where an exception ends the server."""
        state, stop_reason = call["self"], call["stop_reason"]
        has_failed = call["finish_reason"] == reasons.ERROR and str(stop_reason).startswith(FAILED)
        if has_failed and state.queue is not None:
            state.queue.put(output_failure(stop_reason))
            return None
        if not hasattr(state, "guided_request"):
            return call.proceed()
        state.guided_exchange.was_steered |= stop_reason == CLOSED
        if isinstance(stop_reason, str) and _was_cut(state, stop_reason):
            # Every client knows "length" as an output that is not whole.
            call["finish_reason"] = reasons.LENGTH
        result, stamp = call.proceed(), state.guided_request.sampling_params.structured_outputs._backend
        if result is not None and state.queue is None and is_packed(stamp):
            result.guided_plan = _plan_of(stamp)
        return result


def _was_cut(state: Any, stop_reason: str) -> bool:
    """Whether a stop string ended the output short of its constraint. In doubt, it did."""
    params = state.guided_request.sampling_params
    if stop_reason not in (params.stop or ()) or not is_packed(stamp := params.structured_outputs._backend):
        return False
    try:
        plan = _plan_of(stamp)
        if plan.kind == "structural_tag" and state.guided_request.reasoning_ended is False:
            return False
        return not any(is_whole(plan, planner.vocabulary, state.detokenizer.output_text) for planner in all_planners())
    except Exception as error:
        log_if_a_bug(error)
        return True
