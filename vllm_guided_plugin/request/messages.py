"""The text of a conversation that its quotes may be pieces of: that of the user, and the results of tools."""

from collections.abc import Iterable, Iterator
from typing import Any

_QUOTED_ROLES = ("user", "tool", "function")


def texts_of_messages(messages: Iterable[Any]) -> list[str]:
    """Of Chat or of Responses, as JSON or as pydantic has read them."""
    return [text for message in messages for text in _texts(message)]


def _texts(message: Any) -> Iterator[str]:
    fields = message if isinstance(message, dict) else getattr(message, "__dict__", {})
    is_result = str(fields.get("type")).endswith("call_output")
    if not is_result and fields.get("role") not in _QUOTED_ROLES:
        return
    name = "output" if is_result else "content"
    if isinstance(fields.get(name), Iterator):
        # Pydantic's can be read only once.
        fields[name] = list(fields[name])
    for part in content if isinstance(content := fields.get(name), list) else [content]:
        text = part.get("text") if isinstance(part, dict) else getattr(part, "text", part)
        if isinstance(text, str):
            yield text
