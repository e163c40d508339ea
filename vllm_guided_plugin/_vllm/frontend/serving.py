"""Await the plan before a response starts, the last moment at which a stream can still be a 400.

Can go when vLLM validates sampling parameters before it starts to stream.
"""

from types import ModuleType
from typing import Any

from ...errors import ConstraintError
from ..patching import Call, wraps
from .admission import as_vllm_errors, plan_ahead
from .requests import fold, made


async def _create(call: Call) -> Any:
    fold(request := call["request"])
    pending: list[Any] = []
    token = made.set(pending)
    try:
        response = await call.proceed()
    finally:
        made.reset(token)
    if hasattr(response, "__anext__") or getattr(request, "background", False):
        for params in pending:
            await plan_ahead(call["self"].engine_client, params)
    return response


def patch_chat(module: ModuleType) -> None:
    wraps(module.OpenAIServingChat, "create_chat_completion")(_create)


def patch_completion(module: ModuleType) -> None:
    wraps(module.OpenAIServingCompletion, "create_completion")(_create)


def patch_responses(module: ModuleType) -> None:
    wraps(module.OpenAIServingResponses, "create_responses")(_create)


def patch_tokens(module: ModuleType) -> None:
    @wraps(module.ServingTokens, "serve_tokens")
    async def _(call: Call) -> Any:
        response = await call.proceed()
        if hasattr(response, "__anext__"):
            await plan_ahead(call["self"].engine_client, call["request"].sampling_params)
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
