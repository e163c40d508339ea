"""Await the plan before a response starts, the last moment at which a stream can still be a 400.

Can go when vLLM validates sampling parameters before it starts to stream.
"""

from types import ModuleType
from typing import Any

from ..engine_args import settings_of
from ..patching import Call, wraps
from ..planners import SCORES_OPTION
from .admission import plan_ahead
from .custom_calls import with_custom_calls
from .exchange import Exchange, current_exchange, serving
from .notes import notes_of
from .prompts import show_schema
from .requests import fold
from .score_fields import with_scores
from .tool_choices import chat_s_custom_formats


async def _create(call: Call) -> Any:
    if not current_exchange().request_id:
        with serving(_exchange_for(call["request"])):
            return await _create(call)
    fold(request := call["request"])
    show_schema(request, settings_of(call["self"].engine_client.vllm_config.structured_outputs_config))
    notes_of(request).is_served_here = True
    response = await call.proceed()
    if hasattr(response, "__anext__") or getattr(request, "background", False):
        for notes in current_exchange().requests:
            await plan_ahead(call["self"].engine_client, notes.params, request.cache_salt)
    return response


async def _create_choices(call: Call) -> Any:
    """A response of Chat or completions, with any scores on its choices."""
    if not (call["request"].vllm_xargs or {}).get(SCORES_OPTION):
        return await _create(call)
    with serving(_exchange_for(call["request"])) as exchange:
        return with_scores(await _create(call), exchange)


def _exchange_for(request: Any) -> Exchange:
    """`vllm run-batch` has no HTTP request around each of its own."""
    return current_exchange() if current_exchange().request_id else Exchange(request.request_id or "unnamed")


def patch_chat(module: ModuleType) -> None:
    @wraps(module.OpenAIServingChat, "create_chat_completion")
    async def _(call: Call) -> Any:
        response, custom = await _create_choices(call), chat_s_custom_formats(call["request"])
        return with_custom_calls(response, custom) if custom else response


def patch_completion(module: ModuleType) -> None:
    wraps(module.OpenAIServingCompletion, "create_completion")(_create_choices)


def patch_responses(module: ModuleType) -> None:
    wraps(module.OpenAIServingResponses, "create_responses")(_create)


def patch_tokens(module: ModuleType) -> None:
    @wraps(module.ServingTokens, "serve_tokens")
    async def _(call: Call) -> Any:
        response = await call.proceed()
        if hasattr(response, "__anext__"):
            await plan_ahead(call["self"].engine_client, call["request"].sampling_params, call["request"].cache_salt)
        return response
