"""The source of a request's quotes: `guided_source`, or else its user and tool messages, or else its prompt."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from ...constraint import SOURCE_OPTION
from ...language.sources import Source, source_for
from ...plan import Plan
from ...vocabulary import Vocabulary

_QUOTED_ROLES = ("user", "tool", "function")


def has_quote(outputs: Any, tools: Any = None) -> bool:
    """Whether a request's `StructuredOutputsParams` or its tools may have one, before they are planned."""
    return "x-guided-quote" in f"{outputs and outputs.json}{outputs and outputs.structural_tag}{tools}"


def with_source(options: dict[str, Any] | None, texts: list[str]) -> dict[str, Any]:
    return {SOURCE_OPTION: texts} | (options or {})


def given_source(plan: Plan, options: dict[str, Any] | None) -> Source:
    """Empty if it is left to the prompt, which may not be known yet."""
    return source_for(plan.quotes, options) if SOURCE_OPTION in (options or {}) else ()


def texts_of_request(request: Any) -> list[str] | None:
    """None for completions of tokens or of several prompts, each of which is its own source."""
    fields = type(request).model_fields
    given = getattr(request, "messages" if "messages" in fields else "input" if "input" in fields else "prompt")
    if isinstance(given, str):
        return [given]
    return texts_of_messages(given) if fields.keys() & {"messages", "input"} else None


def texts_of_messages(messages: Iterable[Any]) -> list[str]:
    return [text for message in messages for text in _texts(message)]


def texts_of_prompt(prompt: Any, tokens: list[int] | None, vocabulary: Vocabulary) -> list[str]:
    """Its text as it was given or, failing that, the text between its special tokens."""
    if isinstance(text := prompt.get("prompt") if isinstance(prompt, dict) else prompt, str):
        return [text]
    pieces = [vocabulary.tokens[token] if token < len(vocabulary.tokens) else b"" for token in tokens or ()]
    return [b"".join(run).decode(errors="surrogateescape") for _, run in groupby(pieces, bool)]


def _texts(message: Any) -> Iterator[str]:
    fields = message if isinstance(message, dict) else vars(message)
    is_result = str(fields.get("type")).endswith("call_output")
    if not is_result and fields.get("role") not in _QUOTED_ROLES:
        return
    name = "output" if is_result else "content"
    if isinstance(fields.get(name), Iterator):
        # Pydantic's can be read only once.
        fields[name] = list(fields[name])
    for part in content if isinstance(content := fields.get(name), list) else [content]:
        text = (
            part
            if isinstance(part, str)
            else part.get("text")
            if isinstance(part, dict)
            else getattr(part, "text", None)
        )
        if isinstance(text, str):
            yield text
