"""Calls of custom tools on Chat. vLLM knows only functions there, so each is a function of one string on the way."""

import json
import re
from collections.abc import AsyncIterator, Container
from dataclasses import dataclass
from typing import Any

_HEAD = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# Whole characters of a JSON string. The two halves of a surrogate pair stay together.
_CHARACTERS = re.compile(r'(?:[^"\\]|\\[^u]|\\u[dD][89abAB]..\\u....|\\u(?![dD][89abAB])....)*+', re.S)


@dataclass
class _Input:
    """Decodes the arguments of one call as they arrive."""

    unread: str = ""
    has_started: bool = False

    def more(self, arguments: str) -> str:
        self.unread += arguments
        if not self.has_started:
            if (head := _HEAD.match(self.unread)) is None:
                return ""
            self.unread, self.has_started = self.unread[head.end() :], True
        whole = _CHARACTERS.match(self.unread)
        assert whole is not None
        self.unread = self.unread[whole.end() :]
        try:
            return str(json.loads(f'"{whole[0]}"', strict=False))
        except ValueError:
            # Only the free input of a tool without a grammar can hold a wrong escape.
            return whole[0]


def as_function_calls(message: Any) -> Any:
    """An earlier message of the conversation, with its calls of custom tools as vLLM takes them."""
    calls = message.get("tool_calls") if isinstance(message, dict) else None
    if not isinstance(calls, list):
        return message

    def as_function(call: Any) -> Any:
        if not (isinstance(call, dict) and isinstance(custom := call.get("custom"), dict)):
            return call
        arguments = json.dumps({"input": custom.get("input")}, ensure_ascii=False)
        return {
            "id": call.get("id"),
            "type": "function",
            "function": {"name": custom.get("name"), "arguments": arguments},
        }

    return message | {"tool_calls": list(map(as_function, calls))}


def with_custom_calls(response: Any, names: Container[str]) -> Any:
    """A Chat response, or a stream of events, in which the calls of the tools with these names are custom ones."""
    if hasattr(response, "__anext__"):
        return _events(response, names)
    for calls in (choice.message.tool_calls or [] for choice in getattr(response, "choices", ())):
        for index, call in enumerate(calls):
            if call.function.name in names:
                custom = {"name": call.function.name, "input": _Input().more(call.function.arguments)}
                calls[index] = type(call).model_construct(
                    id=call.id, type="custom", custom=custom, **call.model_extra or {}
                )
    return response


async def _events(events: AsyncIterator[str], names: Container[str]) -> AsyncIterator[str]:
    inputs: dict[tuple[int, int], _Input] = {}
    async for event in events:
        if '"tool_calls":' not in event:
            yield event
            continue
        chunk = json.loads(event.removeprefix("data: "))
        for choice in chunk.get("choices", ()):
            for call in choice["delta"].get("tool_calls") or ():
                key, function = (choice["index"], call["index"]), call.get("function") or {}
                named = {"name": function["name"]} if function.get("name") in names else {}
                if named:
                    inputs[key], call["type"] = _Input(), "custom"
                if key in inputs:
                    call.pop("function", None)
                    call["custom"] = named | {"input": inputs[key].more(function.get("arguments") or "")}
        yield f"data: {json.dumps(chunk)}\n\n"
