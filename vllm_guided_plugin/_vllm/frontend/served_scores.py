"""Scores the outputs of an `AsyncLLM` that ask, before its caller sees them end."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import ModuleType
from typing import Any

from ..patching import Call, wraps
from ..planners import wants_scores
from .errors import OutputFailedError
from .exchange import Exchange, current_exchange, serving
from .notes import RequestNotes
from .scoring import Scoring, next_round, note_start, refuse_if_unable, scorings


async def start_scores(engine: Any) -> None:
    """Have an `AsyncLLM` and its cores measure from now on. Raises `ConstraintError` if they cannot."""
    if "guided_why_no_scores" not in vars(engine):
        note_start(engine, await engine.engine_core.call_utility_all_async("guided_start_scores"))
    refuse_if_unable(engine)


def patch_async_llm(module: ModuleType) -> None:
    @wraps(module.AsyncLLM, "generate")
    def _(call: Call) -> Any:
        if not wants_scores(params := call["sampling_params"]):
            return call.proceed()
        if (notes := current_exchange().notes_for(params)) is not None:
            notes.scores = {}
        return _scored(call["self"], call.proceed(), notes)


async def _scored(
    engine: Any, results: AsyncGenerator[Any, None], notes: RequestNotes | None
) -> AsyncGenerator[Any, None]:
    async with aclosing(results):
        async for result in results:
            await asyncio.gather(*[_score(engine, scoring) for _, scoring in scorings(engine, result, notes)])
            yield result


async def _score(engine: Any, scoring: Scoring) -> None:
    results = None
    while requests := await asyncio.to_thread(next_round, scoring, results):
        results = await asyncio.gather(*[_run_pass(engine, request) for request in requests])


async def _run_pass(engine: Any, request: Any) -> Any:
    """The result of a pass, or None if it fails. It skips admission control, as part of an admitted request."""
    from vllm.v1.engine.output_processor import RequestOutputCollector

    queue = RequestOutputCollector(request.sampling_params.output_kind, request.request_id)
    # A pass ends at its one token, which must not count as a cut output of the client's.
    with serving(Exchange()):
        engine.output_processor.add_request(request, prompt=None, parent_req=None, request_index=0, queue=queue)
    try:
        await engine.engine_core.add_request_async(request)
        return await queue.get()
    except OutputFailedError:
        return None
    except asyncio.CancelledError:
        await engine.abort(request.request_id, internal=True)
        raise
