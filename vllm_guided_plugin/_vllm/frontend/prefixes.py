"""An output that goes on from given text: a prefill of the assistant's message, or `guided_prefix`."""

import asyncio
import re
from typing import Any

from ...calls.layout import Layout
from ...calls.reader import OutputReader
from ...calls.scanner import MisreadError
from ...constraint import PREFIX_OPTION
from ...errors import ConstraintError, line_and_column, with_caret
from ...plan import Plan
from ...planning import Planner
from ...planning.texts import Progress
from .notes import RequestNotes
from .sources import given_source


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
    if opener and closer and _starts_with_reasoning(prefill, opener, closer, layout):
        prefill = prefill.partition(closer)[2].lstrip("\n")
    if layout is None or layout.has_format:
        return prefill
    if not layout.has_prose:
        starts = [prefill.find(trigger) for trigger in _triggers(layout) if trigger in prefill]
        return prefill[min(starts, default=0) :] if all(block.trigger for block in layout.blocks) else prefill
    reader = OutputReader(layout, {})
    try:
        reader.read_prefill(prefill)
    except MisreadError:
        return prefill
    return prefill if reader.is_in_call else ""


def _starts_with_reasoning(prefill: str, opener: str, closer: str, layout: Layout | None) -> bool:
    """A template may have written the opener. A closer inside a JSON string cannot have a line break after it."""
    before, found, _ = prefill.partition(f"{closer}\n")
    is_closed = bool(found) and not any(trigger in before for trigger in _triggers(layout))
    return is_closed or prefill.lstrip().startswith(opener)


def _triggers(layout: Layout | None) -> list[str]:
    return [block.trigger for block in layout.blocks if block.trigger] if layout else []


def _is_prose(prefill: str, followed: str, layout: Layout | None) -> bool:
    """Whether a prefill starts as the constraint does only by chance, as `Answer:` does with the choice `A`."""
    is_in_words = re.fullmatch(r"(?:[^\W\d]| )*", followed) and re.search(r"\s|:$", prefill)
    return not followed or bool(is_in_words) or any(t != followed and t.startswith(followed) for t in _triggers(layout))


async def check_prefix_ahead(
    planner: Planner, plan: Plan, params: Any, salt: str | None, notes: RequestNotes | None
) -> None:
    """Follow the prefix off the event loop."""
    if not (prefix := (params.extra_args or {}).get(PREFIX_OPTION)):
        return
    source = given_source(plan, params.extra_args)
    progress = await asyncio.to_thread(planner.follow, plan, prefix, salt, source)
    if notes and notes.is_prefill and not progress.is_valid_start:
        if (solid := prefix.lstrip()) != prefix:
            progress = await asyncio.to_thread(planner.follow, plan, solid, salt, source)
        is_prose = not progress.is_valid_start and _is_prose(
            solid, _followed(planner, plan, solid, progress), notes.layout
        )
        notes.prefix = params.extra_args[PREFIX_OPTION] = "" if is_prose else solid
    await asyncio.to_thread(check_prefix, planner, plan, params, salt, "prefill" if notes and notes.is_prefill else "")


def _followed(planner: Planner, plan: Plan, prefix: str | bytes, progress: Progress) -> str:
    vocabulary = planner.vocabulary.view(plan.traits.view)
    return vocabulary.unspelled(vocabulary.spelled(prefix)[: progress.length])


def check_prefix(planner: Planner, plan: Plan, params: Any, salt: str | None, name: str = "") -> None:
    """Refuse a prefix that no valid output starts with."""
    if not (prefix := (params.extra_args or {}).get(PREFIX_OPTION)):
        return
    if not (progress := planner.follow(plan, prefix, salt, given_source(plan, params.extra_args))).is_valid_start:
        text = prefix if isinstance(prefix, str) else prefix.decode(errors="replace")
        offset = len(_followed(planner, plan, prefix, progress))
        reason = with_caret("no valid output goes on like this", text, offset)
        raise ConstraintError("unsatisfiable", reason, f"{name or PREFIX_OPTION}, {line_and_column(text, offset)}")
