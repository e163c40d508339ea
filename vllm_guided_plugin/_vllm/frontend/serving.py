"""Await the plan before a response starts, the last moment at which a stream can still be a 400.

Can go when vLLM validates sampling parameters before it starts to stream.
"""

from types import ModuleType
from typing import Any

from ...errors import ConstraintError
from ..engine_args import settings_of
from ..patching import Call, wraps
from .admission import plan_ahead
from .custom_calls import with_custom_calls
from .errors import as_vllm_errors
from .exchange import Exchange, current_exchange, serving
from .prompts import show_schema
from .requests import fold, made
from .tool_choices import custom_formats


async def _create(call: Call) -> Any:
    if not current_exchange().request_id:
        # `vllm run-batch` calls this with no HTTP request around it.
        with serving(Exchange(call["request"].request_id or "unnamed")):
            return await _create(call)
    fold(request := call["request"])
    show_schema(request, settings_of(call["self"].engine_client.vllm_config.structured_outputs_config))
    pending: list[Any] = []
    token = made.set(pending)
    try:
        response = await call.proceed()
    finally:
        made.reset(token)
    if hasattr(response, "__anext__") or getattr(request, "background", False):
        for params in pending:
            await plan_ahead(call["self"].engine_client, params, request.cache_salt)
    return response


def patch_chat(module: ModuleType) -> None:
    @wraps(module.OpenAIServingChat, "create_chat_completion")
    async def _(call: Call) -> Any:
        response, custom = await _create(call), custom_formats(call["request"])
        return with_custom_calls(response, custom) if custom else response


def patch_completion(module: ModuleType) -> None:
    wraps(module.OpenAIServingCompletion, "create_completion")(_create)


def patch_responses(module: ModuleType) -> None:
    wraps(module.OpenAIServingResponses, "create_responses")(_create)


def patch_tokens(module: ModuleType) -> None:
    @wraps(module.ServingTokens, "serve_tokens")
    async def _(call: Call) -> Any:
        response = await call.proceed()
        if hasattr(response, "__anext__"):
            await plan_ahead(call["self"].engine_client, call["request"].sampling_params, call["request"].cache_salt)
        return response


def patch_messages(module: ModuleType) -> None:
    """vLLM ignores `output_format`, and a format whose schema is missing or empty."""
    from vllm.entrypoints.anthropic.protocol import AnthropicJsonOutputFormat, AnthropicOutputConfig

    @wraps(module.AnthropicServingMessages, "create_messages")
    async def _(call: Call) -> Any:
        request, raw_request = call["request"], call["raw_request"]
        older = (await raw_request.json()).get("output_format") if raw_request is not None else None
        if older is not None:
            wanted = AnthropicJsonOutputFormat.model_validate(older)
            request.output_config = request.output_config or AnthropicOutputConfig()
            with as_vllm_errors():
                if request.output_config.format not in (None, wanted):
                    raise ConstraintError("option", "output_config gives another format", "output_format")
            request.output_config.format = wanted
        return await call.proceed()

    @wraps(module.AnthropicServingMessages, "_handle_output_config")
    def _(call: Call) -> Any:
        wanted = getattr(getattr(call["anthropic_request"], "output_config", None), "format", None)
        if wanted is not None and not wanted.json_schema:
            with as_vllm_errors():
                if wanted.json_schema is None:
                    raise ConstraintError("malformed", "a json_schema format needs a schema", "output_config/format")
            wanted.json_schema = {"description": "any JSON value"}
        return call.proceed()
