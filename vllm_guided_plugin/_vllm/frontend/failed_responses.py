"""End a failed output of the Responses API as `failed`. Can go when vLLM does so for any error of the engine's.

Without this, a stream is dropped with no last event, and a background response stays `queued` for ever.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import ModuleType
from typing import Any

from openai.types.responses import ResponseFailedEvent

from ..patching import Call, wraps
from ..stop_reasons import FAILED_BY_A_BUG
from .errors import OutputFailedError


class _FailedEvent(ResponseFailedEvent):
    # vLLM has a class of its own for a response.
    response: Any


def patch(module: ModuleType) -> None:
    @wraps(module.OpenAIServingResponses, "responses_stream_generator")
    def _(call: Call) -> Any:
        return _ending_in_failed(call.proceed(), call["self"].response_store)

    @wraps(module.OpenAIServingResponses, "responses_background_stream_generator")
    def _(call: Call) -> Any:
        return _up_to_failed(call.proceed())

    @wraps(module.OpenAIServingResponses, "responses_full_generator")
    async def _(call: Call) -> Any:
        try:
            return await call.proceed()
        except OutputFailedError as error:
            if not (request := call["request"]).background:
                raise
            store = call["self"].response_store
            return _failed(store[request.request_id], error, store)


async def _ending_in_failed(events: AsyncGenerator[Any, None], store: dict[str, Any]) -> AsyncGenerator[Any, None]:
    async with aclosing(events):
        created = last = await anext(events)
        yield created
        try:
            async for last in events:
                yield last
        except OutputFailedError as error:
            response = _failed(created.response, error, store)
            yield _FailedEvent(type="response.failed", sequence_number=last.sequence_number + 1, response=response)


async def _up_to_failed(events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """vLLM would wait for another event after that one."""
    async with aclosing(events):
        async for event in events:
            yield event
            if isinstance(event, _FailedEvent):
                return


def _failed(response: Any, error: OutputFailedError, store: dict[str, Any]) -> Any:
    code = "server_error" if str(error) == FAILED_BY_A_BUG else "invalid_prompt"
    failed = response.model_copy(update={"status": "failed", "error": {"code": code, "message": str(error)}})
    if failed.id in store and store[failed.id].status != "cancelled":
        store[failed.id] = failed
    return failed
