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
            session.structured_output_request = StructuredOutputRequest.from_sampling_params(session.sampling_params)
            if session.structured_output_request is not None:
                call["self"].structured_output_manager.grammar_init(session)
                session.status = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
        return result
