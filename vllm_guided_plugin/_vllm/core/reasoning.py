"""Tells from a step's tokens alone that a model is still reasoning, without asking its parser for each one."""

from typing import Any

from ..compatibility import is_on
from ..seams.optional import QUICK_REASONING


def ending_tokens(state: Any) -> frozenset[int] | None:
    """The only tokens at which a `StructuredOutputRequest`'s parser sees reasoning end. None if it has to be asked."""
    if not is_on(QUICK_REASONING):
        return None
    from vllm.reasoning.abs_reasoning_parsers import ReasoningParser
    from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser

    kind = type(reasoner := state.reasoner)
    if kind.find_reasoning_end is not ReasoningParser.find_reasoning_end:
        return frozenset(reasoner.reasoning_end_token_ids) or None
    is_basic = kind.is_reasoning_end_streaming is BaseThinkingReasoningParser.is_reasoning_end_streaming
    return frozenset([reasoner.end_token_id]) if is_basic else None
