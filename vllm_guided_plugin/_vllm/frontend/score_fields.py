"""Puts `guided_scores` into a response, on each choice and on each call."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from ...scores.scorer import OutputScores
from ..planners import SCORES_OPTION
from .exchange import Exchange


def with_scores(response: Any, exchange: Exchange) -> Any:
    """A response of Chat or completions, or a stream of its events."""
    if hasattr(response, "__anext__"):
        return _events(response, exchange)
    for choice in getattr(response, "choices", ()):
        if scores := _scores_of(exchange, choice.index):
            choice.guided_scores = scores.content
            _add_to_calls(choice.message.tool_calls or [] if hasattr(choice, "message") else [], scores)
    return response


def add_to_responses_object(response: Any, exchange: Exchange) -> None:
    if scores := _scores_of(exchange, 0):
        response.guided_scores = scores.content
        _add_to_calls([item for item in response.output if item.type in ("function_call", "custom_tool_call")], scores)


def _add_to_calls(calls: list[Any], scores: OutputScores) -> None:
    for call, own in zip(calls, scores.calls, strict=False):
        call.guided_scores = own


def _scores_of(exchange: Exchange, choice: int) -> OutputScores | None:
    """A completion numbers the choices of all its prompts in a row."""
    if not exchange.requests:
        return None
    prompt, index = divmod(choice, exchange.requests[0].params.n)
    return exchange.requests[prompt].scores.get(index)


async def _events(events: AsyncGenerator[str, None], exchange: Exchange) -> AsyncGenerator[str, None]:
    async with aclosing(events):
        async for event in events:
            if '"finish_reason":"' in event:
                chunk = json.loads(event.removeprefix("data: "))
                for choice in chunk["choices"]:
                    if choice.get("finish_reason") and (scores := _scores_of(exchange, choice["index"])):
                        _add_to_last_chunk(choice, scores)
                event = f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n"
            yield event


def _add_to_last_chunk(choice: dict[str, Any], scores: OutputScores) -> None:
    choice[SCORES_OPTION] = scores.content
    if scores.calls:
        pieces = {piece["index"]: piece for piece in choice["delta"].get("tool_calls") or ()}
        choice["delta"]["tool_calls"] = [
            pieces.get(index, {"index": index, "function": {"arguments": ""}}) | {SCORES_OPTION: own}
            for index, own in enumerate(scores.calls)
        ]
