"""Tell the client how a constrained output ended. Can go when the core can say why it failed a running request."""

from functools import lru_cache
from types import ModuleType
from typing import Any

from ...log import logger
from ...plan import is_packed, unpack
from ...runtime.loops import PLAIN_LOOP
from ..gate import Opening, opening_of
from ..patching import Call, wraps
from ..planners import is_prefill_only
from ..stop_reasons import CLOSED, FAILED, FAILED_BY_A_BUG, is_vouched_for, unvouched
from . import metrics
from .errors import output_failure
from .exchange import current_exchange

_plan_of = lru_cache(maxsize=16)(unpack)


class UncheckedStop(str):
    """A stop string as the `stop_reason` of an output, with all that it takes to tell whether the output is whole."""

    request: Any
    text: str
    tokens: list[int]

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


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
        state, request = call["self"], vars(call["self"]).get("guided_request")
        if call["finish_reason"] is not None:
            _settle_ending(call, request, reasons)
            if call["finish_reason"] == reasons.ERROR and str(call["stop_reason"]).startswith(FAILED) and state.queue:
                state.queue.put(output_failure(call["stop_reason"]))
                return None
        result = call.proceed()
        if result is not None and request is not None and state.queue is None:
            stamp = request.sampling_params.structured_outputs._backend
            result.guided_plan = _plan_of(stamp) if is_packed(stamp) else None
        return result


def _settle_ending(call: Call, request: Any, reasons: Any) -> None:
    """The last check: an output is finished only if the core's matcher has accepted it whole."""
    state, stop_reason = call["self"], call["stop_reason"]
    is_stop_string = request is not None and stop_reason in (request.sampling_params.stop or ())
    is_vouched = not is_stop_string and is_vouched_for(stop_reason)
    if is_vouched:
        call["stop_reason"] = unvouched(stop_reason)
    if request is None:
        return
    if is_stop_string:
        # Every client knows "length" as an output that is not whole.
        unchecked = call["stop_reason"] = UncheckedStop(stop_reason)
        unchecked.request, unchecked.text = request, state.detokenizer.output_text
        unchecked.tokens, call["finish_reason"] = list(state.detokenizer.output_token_ids), reasons.LENGTH
    elif call["finish_reason"] == reasons.STOP and not is_vouched and _is_owed_a_matcher(request, call):
        logger.error("Request %r has stopped, and no matcher of the plugin's has accepted it.", request.request_id)
        call["finish_reason"], call["stop_reason"] = reasons.ERROR, FAILED_BY_A_BUG
    elif call["finish_reason"] not in (reasons.STOP, reasons.ABORT, reasons.ERROR):
        _count_cut(request, state.detokenizer.output_token_ids, is_loop=call["finish_reason"] != reasons.LENGTH)
    state.guided_exchange.was_steered |= call["stop_reason"] == CLOSED
    state.guided_exchange.has_cut_output |= call["finish_reason"] != reasons.STOP


def _count_cut(request: Any, tokens: list[int], *, is_loop: bool) -> None:
    """Count an output that is not whole. It `is_loop` if vLLM's `repetition_detection` has ended it."""
    params = request.sampling_params
    is_pass = (opening_of(params) or Opening()).tokens_left is not None
    if not is_prefill_only(params) and not is_pass:
        metrics.CUT_OUTPUTS.inc()
        metrics.TOTALS["looping_outputs"].inc(is_loop or bool(PLAIN_LOOP.lap(tokens)))


def _is_owed_a_matcher(request: Any, call: Call) -> bool:
    """An encoder's node stops without a token, and a later turn of streaming input may have no constraint."""
    return len(call["new_token_ids"]) > 0 and not request.resumable and opening_of(request.sampling_params) is not None
