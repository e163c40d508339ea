"""An output that goes on from given text: a prefill of the assistant's message, or `guided_prefix`."""

import asyncio
from typing import Any

from ...calls.layout import Layout
from ...calls.reader import OutputReader
from ...calls.scanner import MisreadError
from ...constraint import PREFIX_OPTION
from ...errors import ConstraintError, line_and_column, with_caret
from ...plan import Plan
from ...planning import Planner
from .notes import RequestNotes


def prefill_of(request: Any) -> str:
    """The text of a last message that the model is to continue, on Chat or Responses."""
    messages = getattr(request, "messages", None) or getattr(request, "input", None)
    if not isinstance(messages, list) or not messages:
        return ""
    last = messages[-1] if isinstance(messages[-1], dict) else messages[-1].model_dump()
    is_continued = getattr(request, "continue_final_message", last.get("status") in ("in_progress", "incomplete"))
    if not is_continued or last.get("role") != "assistant":
        return ""
    content = last.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def answer_in(prefill: str, reasoner: Any, layout: Layout | None) -> str:
    """The part of a prefill that the constraint has to go on from. Reasoning is none of it, nor is free prose."""
    opener, closer = (reasoner.reasoning_start_str, reasoner.reasoning_end_str) if reasoner else (None, None)
    if opener and closer and prefill.lstrip().startswith(opener):
        prefill = prefill.partition(closer)[2].lstrip("\n")
    if layout is None or not layout.has_prose:
        return prefill
    reader = OutputReader(layout, {})
    try:
        reader.read_prefill(prefill)
    except MisreadError:
        return prefill
    return prefill if reader.is_in_call else ""


async def check_prefix_ahead(
    planner: Planner, plan: Plan, params: Any, salt: str | None, notes: RequestNotes | None
) -> None:
    """Follow the prefix off the event loop. A prefill that does not even start as the constraint does is prose."""
    if not (prefix := (params.extra_args or {}).get(PREFIX_OPTION)):
        return
    progress = await asyncio.to_thread(planner.follow, plan, prefix, salt)
    if notes and notes.is_prefill and not progress.is_valid_start:
        if (solid := prefix.lstrip()) != prefix:
            progress = await asyncio.to_thread(planner.follow, plan, solid, salt)
        is_prose = progress.length < len(solid[:1].encode(errors="replace"))
        notes.prefix = params.extra_args[PREFIX_OPTION] = "" if is_prose else solid
    await asyncio.to_thread(check_prefix, planner, plan, params, salt, "prefill" if notes and notes.is_prefill else "")


def check_prefix(planner: Planner, plan: Plan, params: Any, salt: str | None, name: str = "") -> None:
    """Refuse a prefix that no valid output starts with."""
    if not (prefix := (params.extra_args or {}).get(PREFIX_OPTION)):
        return
    if not (progress := planner.follow(plan, prefix, salt)).is_valid_start:
        vocabulary = planner.vocabulary.view(plan.traits.view)
        text = prefix if isinstance(prefix, str) else prefix.decode(errors="replace")
        offset = len(vocabulary.unspelled(vocabulary.spelled(prefix)[: progress.length]))
        reason = with_caret("no valid output goes on like this", text, offset)
        raise ConstraintError("unsatisfiable", reason, f"{name or PREFIX_OPTION}, {line_and_column(text, offset)}")
