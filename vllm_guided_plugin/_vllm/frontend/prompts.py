"""`guided_schema_in_prompt`: a model never sees a response format's schema, so its descriptions do nothing."""

import json
from typing import Any

from ...settings import Settings
from .notes import notes_of

_INSTRUCTION = "Answer with JSON that meets this JSON Schema:\n"


def show_schema(request: Any, settings: Settings) -> None:
    """Add it to the last user message: every template has that role, and earlier turns stay in the prefix cache."""
    schema = getattr(notes_of(request).sent, "json", None)
    if schema is None or not (request.vllm_xargs or {}).get("guided_schema_in_prompt", settings.schema_in_prompt):
        return
    text = _INSTRUCTION + (schema if isinstance(schema, str) else json.dumps(schema, ensure_ascii=False))
    # A lone surrogate in a description cannot be tokenized.
    text = text.encode(errors="backslashreplace").decode()
    is_chat = "messages" in type(request).model_fields
    messages = request.messages if is_chat else getattr(request, "input", [])
    if isinstance(messages, str):
        request.input = f"{messages}\n\n{text}"
        return
    users = [n for n, message in enumerate(messages) if isinstance(message, dict) and message.get("role") == "user"]
    if users:
        content = messages[users[-1]].get("content") or ""
        part = {"type": "text" if is_chat else "input_text", "text": text}
        content = f"{content}\n\n{text}" if isinstance(content, str) else [*content, part]
        messages[users[-1]] = messages[users[-1]] | {"content": content}
    elif messages:
        messages.append({"role": "user", "content": text})
