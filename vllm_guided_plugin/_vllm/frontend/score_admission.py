"""Refuses `guided_scores` where they cannot be given, and has the engine start measuring where they can."""

from collections.abc import AsyncGenerator
from typing import Any

from ...errors import ConstraintError
from ...params import kinds_in
from ..compatibility import require
from ..planners import SCORES_OPTION
from ..seams.optional import SCORES
from .exchange import current_exchange
from .notes import RequestNotes


def check_scores(params: Any) -> None:
    """The checks that hold offline too."""
    require(SCORES, SCORES_OPTION)
    if params.structured_outputs is None:
        reason = "there is nothing to score without a constraint or an enforced tool"
        raise ConstraintError("option", reason, SCORES_OPTION)


async def admit_scores(engine: Any, params: Any, prompt: Any, notes: RequestNotes | None) -> None:
    """Admit a request to an `AsyncLLM` that asks for them, or raise `ConstraintError`."""
    check_scores(params)
    if reason := _why_not(params, prompt, notes):
        raise ConstraintError("unsupported", reason, SCORES_OPTION)
    # It imports names of vLLM's that only this feature needs.
    from .served_scores import start_scores

    await start_scores(engine)


def _why_not(params: Any, prompt: Any, notes: RequestNotes | None) -> str | None:
    exchange = current_exchange()
    if exchange.parses_arguments or (exchange.request_id and not (notes and notes.is_served_here)):
        return "this endpoint cannot send scores; Chat, completions and Responses can"
    if isinstance(prompt, AsyncGenerator):
        return "streaming input cannot be scored"
    if notes and not notes.layout and (notes.enforced_tools or not _is_as_sent(params, notes)):
        return "this server's parser reads the output, so the plugin cannot tell where its values are"
    return None


def _is_as_sent(params: Any, notes: RequestNotes) -> bool:
    """Whether a parser has left the client's constraint alone, and has not made a tag in its place."""
    return notes.sent is not None and kinds_in(notes.sent) == kinds_in(params.structured_outputs)
