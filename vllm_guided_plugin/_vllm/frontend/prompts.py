"""`guided_schema_in_prompt`: a model never sees a response format's schema, so its descriptions do nothing.

The schema goes into the last user message: every template has that role, and earlier turns stay in the prefix cache.
"""

import json
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from ...request.messages import texts_of_messages
from ...settings import Settings
from ..engine_args import settings_of
from ..patching import Call, wraps
from .notes import notes_of
from .sources import has_quote, with_source

_INSTRUCTION = "Answer with JSON that meets this JSON Schema:\n"


def instruction_for(outputs: Any, options: dict[str, Any] | None, settings: Settings) -> str | None:
    """The text that shows the schema of a request's `StructuredOutputsParams`. None if none is to be shown."""
    schema = getattr(outputs, "json", None)
    if schema is None or not (options or {}).get("guided_schema_in_prompt", settings.schema_in_prompt):
        return None
    text = _INSTRUCTION + (schema if isinstance(schema, str) else json.dumps(schema, ensure_ascii=False))
    # A lone surrogate in a description cannot be tokenized.
    return text.encode(errors="backslashreplace").decode()


def show_schema(request: Any, settings: Settings) -> None:
    if (text := instruction_for(notes_of(request).sent, request.vllm_xargs, settings)) is None:
        return
    if "messages" in type(request).model_fields:
        request.messages = _with_text(request.messages, text, "text")
    elif "input" in type(request).model_fields:
        given = request.input
        request.input = f"{given}\n\n{text}" if isinstance(given, str) else _with_text(given, text, "input_text")


def patch_llm(module: ModuleType) -> None:
    for name in ("chat", "enqueue_chat"):
        wraps(module.LLM, name)(_chat)


def _chat(call: Call) -> Any:
    messages, params = call["messages"], call["sampling_params"]
    settings = settings_of(call["self"].llm_engine.vllm_config.structured_outputs_config)
    is_one = not messages or isinstance(messages[0], dict)
    conversations = [messages] if is_one else messages
    each_params = params if isinstance(params, Sequence) else [params] * len(conversations)
    # vLLM has its own message for lists of different lengths.
    if params is not None and len(each_params) == len(conversations):
        texts = [instruction_for(each.structured_outputs, each.extra_args, settings) for each in each_params]
        shown = [_with_text(own, text, "text") if text else own for own, text in zip(conversations, texts, strict=True)]
        call["messages"] = shown[0] if is_one else shown
        if any(has_quote(each.structured_outputs) for each in each_params):
            call["sampling_params"] = list(map(_quoting, each_params, conversations))
    return call.proceed()


def _quoting(params: Any, conversation: list[Any]) -> Any:
    params = params.clone()
    params.extra_args = with_source(params.extra_args, texts_of_messages(conversation))
    return params


def _with_text(messages: list[Any], text: str, part_type: str) -> list[Any]:
    """A copy of a conversation, with the text at the end of its last user message."""
    users = [n for n, message in enumerate(messages) if isinstance(message, dict) and message.get("role") == "user"]
    if not users:
        return messages and [*messages, {"role": "user", "content": text}]
    last = users[-1]
    content = messages[last].get("content") or ""
    content = f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": part_type, "text": text}]
    return [*messages[:last], messages[last] | {"content": content}, *messages[last + 1 :]]
