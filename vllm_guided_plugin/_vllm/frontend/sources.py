"""The source of a request's quotes: `guided_source`, or else its user and tool messages, or else its prompt."""

from itertools import groupby
from typing import Any

from ...constraint import SOURCE_OPTION
from ...language.sources import Source, source_for
from ...plan import Plan
from ...request.messages import texts_of_messages
from ...vocabulary import Vocabulary


class _Texts(list[str]):
    """vLLM can log a request's parameters at a level at which it keeps its prompt out of the log."""

    def __repr__(self) -> str:
        return f"<{len(self)} texts>"


def has_quote(outputs: Any, tools: Any = None) -> bool:
    """Whether a request's `StructuredOutputsParams` or its tools may have one, before they are planned."""
    return "x-guided-quote" in f"{outputs and outputs.json}{outputs and outputs.structural_tag}{tools}"


def with_source(options: dict[str, Any] | None, texts: list[str]) -> dict[str, Any]:
    return {SOURCE_OPTION: _Texts(texts)} | (options or {})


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


def texts_of_prompt(prompt: Any, tokens: list[int] | None, vocabulary: Vocabulary) -> list[str]:
    """Its text as it was given or, failing that, the text between its special tokens."""
    if isinstance(text := prompt.get("prompt") if isinstance(prompt, dict) else prompt, str):
        return [text]
    pieces = [vocabulary.tokens[token] if token < len(vocabulary.tokens) else b"" for token in tokens or ()]
    return [b"".join(run).decode(errors="surrogateescape") for _, run in groupby(pieces, bool)]
