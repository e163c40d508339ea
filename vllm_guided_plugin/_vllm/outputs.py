"""Tell the client how a constrained output ended. Can go when the core can say why it failed a running request."""

from types import ModuleType
from typing import Any

from ..matching.conflicts import is_whole
from ..plan import is_packed, unpack
from .patching import wraps
from .planners import planners

# Values of `stop_reason`.
CLOSED = "guided_close"
STILL_REASONING = "guided_still_reasoning"
FAILED = "the output cannot go on within its constraint: "


def patch(module: ModuleType) -> None:
    reasons = module.FinishReason

    @wraps(module.RequestState, "from_new_request")
    def _(original: Any, cls: type, tokenizer: Any, request: Any, *rest: Any, **named: Any) -> Any:
        state = original(cls, tokenizer, request, *rest, **named)
        outputs = getattr(request.sampling_params, "structured_outputs", None)
        if outputs is not None and is_packed(stamp := outputs._backend):
            state.guided = stamp, request.sampling_params.stop or (), request.reasoning_ended is not False
        return state

    @wraps(module.RequestState, "make_request_output")
    def _(
        original: Any,
        state: Any,
        new_token_ids: Any,
        pooling_output: Any,
        finish_reason: Any,
        stop_reason: Any,
        *rest: Any,
        **named: Any,
    ) -> Any:
        if isinstance(stop_reason, str) and hasattr(state, "guided"):
            stamp, stop_strings, is_all_constrained = state.guided
            if finish_reason == reasons.ERROR and stop_reason.startswith(FAILED) and state.queue is not None:
                from vllm.exceptions import VLLMValidationError

                state.queue.put(VLLMValidationError(stop_reason))
                return None
            if stop_reason in stop_strings and _was_cut(stamp, state.detokenizer.output_text, is_all_constrained):
                finish_reason = reasons.LENGTH
        return original(state, new_token_ids, pooling_output, finish_reason, stop_reason, *rest, **named)


def _was_cut(stamp: str, text: str, is_all_constrained: bool) -> bool:
    """Every client knows "length" as an output that is not whole."""
    plan = unpack(stamp)
    if plan.kind == "structural_tag" and not is_all_constrained:
        return False
    return not any(is_whole(plan, planner.vocabulary, text) for planner in planners.values())
