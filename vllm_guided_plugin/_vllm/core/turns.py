"""With streaming input, start the constraint again in each turn.

Without this, a turn goes on in the last one's finished grammar, and is empty. Can go when vLLM's scheduler does it.
"""

from types import ModuleType
from typing import Any

from vllm.v1.request import RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from ..patching import Call, wraps


def patch(module: ModuleType) -> None:
    @wraps(module.Scheduler, "_update_request_as_session")
    def _(call: Call) -> Any:
        result, session = call.proceed(), call["session"]
        # A turn that does not fit in the context is dropped, and leaves the status as it was.
        if session.status == RequestStatus.WAITING:
            _start_turn(session, call["self"].structured_output_manager)
        return result


def _start_turn(session: Any, manager: Any) -> None:
    # A turn brings no arguments for the reasoning parser, and one without a constraint has no place to keep them.
    if (last := session.structured_output_request) is not None:
        session.guided_parser_arguments = last.reasoning_parser_kwargs
    state = session.structured_output_request = StructuredOutputRequest.from_sampling_params(session.sampling_params)
    if state is not None:
        state.reasoning_parser_kwargs = getattr(session, "guided_parser_arguments", None)
        manager.grammar_init(session)
        session.status = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
