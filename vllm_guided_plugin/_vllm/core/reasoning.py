"""An output's masks and tokens before its answer starts, by the rules of `gate`."""

from collections.abc import Sequence
from typing import Any

from vllm.v1.request import RequestStatus

from ...bitmasks import Mask
from ...runtime import Masker
from ..compatibility import is_on
from ..gate import AFTER_REASONING, ANSWER, REASONING, Gate, Opening, Phase, Stage
from ..seams.optional import QUICK_REASONING
from ..stop_reasons import STILL_REASONING
from .grammar import Grammar


class Reasoning:
    """For a manager with a reasoning parser, which it asks where reasoning ends."""

    def __init__(self, manager: Any, masker: Masker) -> None:
        self._manager, self._masker = manager, masker
        self._free_masks: dict[tuple[int, ...], Mask] = {}

    def start(self, request: Any, grammar: Grammar, opening: Opening | None) -> None:
        """On any thread, so that the prompt is not searched on the scheduler's."""
        state = request.structured_output_request
        if _has_budget(request):
            # vLLM would count the answer as reasoning from an opener on, and force an end into it.
            opener = getattr(self._manager.vllm_config.reasoning_config, "reasoning_start_token_ids", None) or []
            grammar.barred = opener if len(opener) == 1 else []
        if state.reasoning_ended or grammar.resumption or (opening and opening.is_answer):
            state.reasoning_ended = True
            return
        state.reasoning_ended = not self._manager._get_constraint_bounds(request, ())[1]
        if not state.reasoning_ended:
            grammar.gate = Gate(state.reasoner, self._masker.vocabulary)
            _move(request, grammar, grammar.gate.first_stage(request.prompt_token_ids or [], opening))

    def stages(self, request: Any, grammar: Grammar, tokens: Sequence[int], *, are_committed: bool) -> list[Stage]:
        """The stage before each token, and after the last. It ends after the token that is the answer's first."""
        stages = [grammar.stage]
        while (stage := stages[-1]) is not ANSWER and (rest := tokens[len(stages) - 1 :]):
            if stage is not REASONING:
                assert grammar.gate is not None
                stages.append(grammar.gate.ways_on(stage).get(rest[0], ANSWER))
                continue
            first_fed, first_masked = self._manager._get_constraint_bounds(request, rest, are_committed)
            stages += [REASONING] * (first_masked - 1)
            if first_masked <= len(rest):
                stages.append(ANSWER if first_fed < first_masked else AFTER_REASONING)
        return stages

    def mask(self, request: Any, grammar: Grammar, stage: Stage, budget: int | None) -> Mask:
        """For a stage before the answer. `budget` is the tokens that are left, if the output must end within them."""
        if stage is REASONING:
            grammar.reasoning_mask = grammar.reasoning_mask or self._reasoning_mask(request, grammar)
            return grammar.reasoning_mask
        mask = self._masker.masks([grammar])[0] if budget is None else self._masker.closing_mask(grammar, budget)
        has_time = budget is None or budget > (grammar.cache.plan.traits.fewest_tokens or 0)
        assert grammar.gate is not None
        ways = grammar.gate.ways_on(stage) if grammar.error is None else {}
        return mask.minus(grammar.barred).plus(
            [t for t, following in ways.items() if has_time or following is REASONING]
        )

    def accept(self, request: Any, grammar: Grammar, tokens: list[int]) -> bool:
        if not (ends := grammar.reasoning_ends) or not ends.isdisjoint(tokens):
            stages = self.stages(request, grammar, tokens, are_committed=True)
            _move(request, grammar, stages[-1])
            if grammar.stage is not REASONING:
                request.structured_output_request.reasoning_ended = grammar.stage.phase is not Phase.UNDECIDED
                return grammar.stage is not ANSWER or grammar.accept(tokens[len(stages) - 2 :])
        if request.status is RequestStatus.FINISHED_STOPPED and not grammar.valid_prefix(tokens[-1:]):
            # Forbidding the stop instead would run a model that never reasons to the end of its context.
            request.status, request.stop_reason = RequestStatus.FINISHED_LENGTH_CAPPED, STILL_REASONING
        return True

    def _reasoning_mask(self, request: Any, grammar: Grammar) -> Mask:
        barred = [*self._manager._masked_reasoning_ends(request), grammar.cache.last_resort]
        if _has_budget(request):
            # vLLM goes on counting unless reasoning is closed, and would force an end into the call.
            barred += request.structured_output_request.reasoner.implicit_reasoning_end_token_ids
        if (key := tuple(token for token in barred if token is not None)) not in self._free_masks:
            self._free_masks[key] = Mask(Mask(b"\xff" * 4 * self._masker.vocabulary.mask_words).minus(key).dense())
        return self._free_masks[key]


def _move(request: Any, grammar: Grammar, stage: Stage) -> None:
    if stage is not grammar.stage:
        grammar.stage = stage
        grammar.reasoning_ends = _ending_tokens(request.structured_output_request) if stage is REASONING else None


def _has_budget(request: Any) -> bool:
    return getattr(request.sampling_params, "thinking_token_budget", None) is not None


def _ending_tokens(state: Any) -> frozenset[int] | None:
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
