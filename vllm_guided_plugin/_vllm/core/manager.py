"""vLLM's `StructuredOutputManager` on our masker."""

import gc
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, lru_cache
from time import perf_counter, time
from typing import Any, cast
from weakref import WeakSet

from vllm.v1.request import RequestStatus
from vllm.v1.structured_output import StructuredOutputManager

from ...bitmasks import Mask, MaskRows
from ...constraint import PREFIX_OPTION
from ...errors import INTERNAL_ERROR, ConstraintError, printable
from ...language.sources import source_for
from ...log import for_the_log, log_if_a_bug, logger
from ...plan import is_packed, unpack
from ...runtime import CacheKey, MaskCache, Masker, Stops
from ...runtime.cache import SMALL_PLAN
from ...runtime.drafts import Drafted, Masks, fill_from_cache, masks_along
from ...runtime.resuming import Resumption
from ...runtime.sample import sample_plan
from ...timings import Timings
from ..engine_args import has_tool_parser, settings_of
from ..gate import ANSWER, Opening, can_tell_the_end, opening_of
from ..planners import options_of, planner_for, preloaded, served_constraint
from ..speculation import masks_per_request
from ..stop_reasons import CLOSED, FAILED, STILL_REASONING, is_vouched_for, vouched_for
from .grammar import Grammar, ResumedGrammar
from .loops import take_over_loops, was_led_out
from .reasoning import Reasoning

_FULL_COLLECTION_EVERY = 1000
# Looking up an enum's member takes longer than taking a token.
_STOPPED = RequestStatus.FINISHED_STOPPED
_unpacked = lru_cache(maxsize=1)(unpack)


def _is_quick(stamp: str) -> bool:
    """Whether a plan takes less time to load than to hand to another thread."""
    if not is_packed(stamp) or len(stamp) > SMALL_PLAN:
        return False
    return (plan := _unpacked(stamp)).kind == "json" and not (plan.printed or plan.quotes or plan.traits.fewest_tokens)


def _grammars(requests: dict[str, Any], ids: list[str]) -> Iterator[Grammar]:
    for id in ids:
        if type(grammar := requests[id].structured_output_request._grammar) is Grammar:
            yield grammar


class GuidedManager(StructuredOutputManager):
    def __init__(self, vllm_config: Any) -> None:
        super().__init__(vllm_config)
        self.totals: Counter[str] = Counter()
        # With the mask table, the masks are turned into row numbers when they are sent.
        self._rows = None if settings_of(vllm_config.structured_outputs_config).mask_table else MaskRows()
        if self.reasoner_cls and not can_tell_the_end(self.reasoner_cls):
            logger.warning("The reasoning parser cannot tell where reasoning ends, so constraints apply at once.")
            self.enable_in_reasoning = True
        self.is_gated = self.reasoner_cls is not None and not self.enable_in_reasoning
        self._stride = masks_per_request(vllm_config)
        self._masks = self._seconds = 0.0
        self._first_mask_times, self._step_times = Timings(), Timings()
        # Whether a step takes nothing but one mask from each matcher as it stands, unless one of them is `_closing`.
        self._closing: WeakSet[Grammar] = WeakSet()
        self._is_plain = self._stride == 1 and self.reasoner_cls is None
        model_config = vllm_config.model_config
        if not model_config.skip_tokenizer_init and model_config.runner_type == "generate":
            # A tokenizer that no engine supports matters only to a request with a constraint.
            with suppress(ConstraintError):
                self.masker.warm()
                if has_tool_parser(vllm_config.structured_outputs_config):
                    self.masker.warm(in_prose=True)
                stops = model_config.try_get_generation_config().get("eos_token_id") or []
                stops = frozenset([self.masker.vocabulary.eos, *([stops] if isinstance(stops, int) else stops)])
                for plan in preloaded(self.masker.planner, vllm_config.structured_outputs_config):
                    if not plan.quotes:
                        self.masker.cache(plan, Stops(stops))

    @cached_property
    def masker(self) -> Masker:
        # A full collection walks the whole cache while every request waits; `docs/performance.md` has the figures.
        young, middle, full = gc.get_threshold()
        gc.set_threshold(young, middle, max(full, _FULL_COLLECTION_EVERY))
        config = self.vllm_config
        planner = planner_for(config.model_config, config.structured_outputs_config, self.tokenizer)
        return Masker(planner)

    @cached_property
    def _reasoning(self) -> Reasoning:
        return Reasoning(self, self.masker)

    def grammar_init(self, request: Any) -> None:
        state, params = request.structured_output_request, request.sampling_params
        if state is None:
            return
        try:
            stamp, stops = params.structured_outputs._backend, self._stops(params)
            cache = self.masker.budget.find(CacheKey(stamp, stops, request.cache_salt)) if is_packed(stamp) else None
            has_prefix = bool((params.extra_args or {}).get(PREFIX_OPTION))
            if (has_prefix or not (cache or _is_quick(stamp))) and self._use_async_grammar_compilation:
                compiling = self.masker.executor.submit(self._prepare, request, stops, cache)
                state.grammar = ResumedGrammar(compiling) if has_prefix else compiling
                return
            state.grammar = grammar = self._prepare(request, stops, cache)
            while grammar.resumption and not grammar.resumption.go_on():
                pass
        except Exception as error:
            log_if_a_bug(error)
            state.grammar = failed = Future[Grammar]()
            failed.set_exception(error)

    def _stops(self, params: Any) -> Stops:
        if not params.ignore_eos:
            return Stops(frozenset(params.all_stop_token_ids))
        # The masks now do the ignoring, and the scheduler must stop at the EOS that they force in the end.
        params._eos_token_id = eos = self.masker.vocabulary.eos
        return Stops(frozenset(params.stop_token_ids or ()), last_resort=eos)

    def _prepare(self, request: Any, stops: Stops, cache: MaskCache | None) -> Grammar:
        """vLLM answers any exception from here with a 400. So a bug gives a grammar that fails at its first token."""
        try:
            return self._grammar(request, cache or self._compile(request, stops))
        except Exception as error:
            if not log_if_a_bug(error):
                raise
            grammar = Grammar(self.masker, self.masker.cache(sample_plan(self.masker.vocabulary), stops))
            grammar.fail(INTERNAL_ERROR)
            return grammar

    def _compile(self, request: Any, stops: Stops) -> MaskCache:
        params, planner = request.sampling_params, self.masker.planner
        if is_packed(stamp := params.structured_outputs._backend):
            plan = _unpacked(stamp)
        else:
            # A front end that is not Python sends its requests unplanned.
            config = self.vllm_config.structured_outputs_config
            constraint = served_constraint(params.structured_outputs, options_of(params), config, request.cache_salt)
            plan = planner.plan(constraint)
        return self.masker.cache(plan, stops, request.cache_salt, source_for(plan.quotes, params.extra_args))

    def _grammar(self, request: Any, cache: MaskCache) -> Grammar:
        grammar, params = Grammar(self.masker, cache), request.sampling_params
        if prefix := (params.extra_args or {}).get(PREFIX_OPTION):
            grammar.resumption = Resumption(self.masker, grammar, prefix)
            grammar.tokens_left = (opening_of(params) or Opening()).tokens_left
        if (fewest := cache.plan.traits.fewest_tokens) is not None:
            self._closing.add(grammar)
            if not prefix and fewest > (budget := self._budget(request, grammar)):
                reason = f"the shortest valid output takes {fewest} tokens, not {budget}"
                raise ConstraintError("option", reason, "max_tokens")
        self._first_mask_times.add(max(0.0, time() - request.arrival_time))
        if self.is_gated:
            self._reasoning.start(request, grammar, opening_of(params))
        return grammar

    def _budget(self, request: Any, grammar: Grammar) -> int:
        context = self.vllm_config.model_config.max_model_len
        return min(grammar.tokens_left or request.max_tokens - request.num_output_tokens, context - request.num_tokens)

    def grammar_bitmask(
        self, requests: dict[str, Any], structured_output_request_ids: list[str], scheduled_spec_decode_tokens: Any
    ) -> Any:
        ids = structured_output_request_ids
        if not ids:
            return None
        started, deadline = perf_counter(), self.masker.deadline
        deadline.begin_step()
        try:
            masks = self._step_masks(requests, ids, scheduled_spec_decode_tokens)
        finally:
            deadline.end_step()
        self.masker.pacer.step(_grammars(requests, ids))
        if self._rows is None:
            packed: Any = [mask or self._unconstrained for mask in masks]
        else:
            packed = self._rows.update(masks, self.masker.vocabulary.mask_words)
        self._masks += len(masks)
        self._seconds += (seconds := perf_counter() - started)
        self._step_times.add(seconds)
        return packed

    def _step_masks(self, requests: dict[str, Any], ids: list[str], drafts: dict[str, list[int]]) -> Masks:
        """`_stride` masks for each request: one before each draft token, and one after them all."""
        # The public property costs more than all the rest of a warm step.
        grammars = [requests[id].structured_output_request._grammar for id in ids]
        if set(map(type, grammars)) != {Grammar}:
            grammars = [requests[id].structured_output_request.grammar for id in ids]
        elif self._is_plain and not (self._closing and any([grammar.cache.closer for grammar in grammars])):
            return cast(Masks, self.masker.masks(grammars))
        stride, outputs = self._stride, []
        masks: Masks = [None] * (len(ids) * stride)
        for row, id, grammar in zip(range(0, len(masks), stride), ids, grammars, strict=True):
            if type(grammar) is not Grammar:
                # A step that was in flight when a turn of streaming input ended. Its tokens are dropped.
                continue
            tokens: list[int] = drafts.get(id) or []
            if grammar.is_plain and fill_from_cache(grammar, row, tokens, masks):
                continue
            if -1 in tokens:
                tokens = tokens[: tokens.index(-1)]
            if grammar.is_plain:
                outputs.append(Drafted(grammar, row, [], tokens, None))
            elif (free := grammar.reasoning_mask) and (ends := grammar.reasoning_ends) and ends.isdisjoint(tokens):
                masks[row : row + len(tokens) + 1] = [free] * (len(tokens) + 1)
            elif output := self._starting_or_closing(requests[id], grammar, row, tokens, masks):
                outputs.append(output)
        masks_along(self.masker, outputs, masks)
        for output in outputs:
            if barred := cast(Grammar, output.matcher).barred:
                for row in range(output.row, output.row + len(output.tokens) + 1):
                    masks[row] = (mask := masks[row]) and mask.minus(barred)
        return masks

    def _starting_or_closing(
        self, request: Any, grammar: Grammar, row: int, tokens: Any, masks: Masks
    ) -> Drafted | None:
        """For a request whose constraint may not apply yet, or which has a budget. None if its answer is not near."""
        budget = self._budget(request, grammar) if grammar.cache.closer else None
        if grammar.stage is ANSWER:
            if budget is not None and grammar.loop_breaker is None:
                take_over_loops(request, grammar)
            grammar.is_plain = budget is None and not grammar.barred
            return Drafted(grammar, row, [], tokens, budget)
        try:
            stages = self._reasoning.stages(request, grammar, tokens, are_committed=False)
            for taken, stage in enumerate(stages):
                left = budget and budget - taken
                if stage is ANSWER:
                    return Drafted(grammar, row + taken, tokens[taken - 1 : taken], tokens[taken:], left)
                masks[row + taken] = self._reasoning.mask(request, grammar, stage, left)
        except Exception as error:
            grammar.fail(error)
            masks[row] = self.masker.masks([grammar])[0]
        return None

    @cached_property
    def _unconstrained(self) -> Mask:
        """For rows that do not matter."""
        return Mask(b"\xff" * 4 * self.masker.vocabulary.mask_words)

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        if (last := request.stop_reason) is not None and (last in (CLOSED, STILL_REASONING) or is_vouched_for(last)):
            # Left over from an earlier turn of streaming input.
            request.stop_reason = None
        state = request.structured_output_request
        if state is None:
            return True
        grammar = state._grammar
        if type(grammar) is not Grammar:
            grammar = state.grammar
        if grammar.stage is ANSWER:
            accepted = grammar.accept(new_token_ids)
        else:
            accepted = self._accept_before_answer(request, grammar, new_token_ids)
        if not accepted:
            self._reject(request, grammar, new_token_ids)
        elif request.status is _STOPPED or (grammar.steered_at is not None and request.is_finished()):
            self._finish(request, grammar)
        return accepted

    def _accept_before_answer(self, request: Any, grammar: Grammar, tokens: list[int]) -> bool:
        try:
            return grammar.error is None and self._reasoning.accept(request, grammar, tokens)
        except Exception as error:
            grammar.fail(error)
            return False

    def _finish(self, request: Any, grammar: Grammar) -> None:
        if grammar.was_steered and grammar.tokens_left is None:
            request.stop_reason = CLOSED
            self.totals["closed_outputs"] += 1
            self.totals["looping_outputs"] += was_led_out(grammar)
        # A stop in reasoning has come this far only if an empty answer is valid.
        is_whole = grammar.is_finished or grammar.stage is not ANSWER
        if request.status is _STOPPED and is_whole and opening_of(request.sampling_params):
            request.stop_reason = vouched_for(request.stop_reason)

    def _reject(self, request: Any, grammar: Grammar, new_token_ids: list[int]) -> None:
        """The scheduler ends the request, and sends the client whatever is left in this list."""
        reason = grammar.error or "min_tokens, allowed_token_ids, bad_words or logit_bias left no token that it allows"
        request.stop_reason = FAILED + printable(reason)
        logger.warning("Request %r fails at token %d: %s", request.request_id, len(grammar.tokens), for_the_log(reason))
        self.totals["failures"] += 1
        new_token_ids.clear()

    def latest_wait(self) -> float:
        """The time, by the monotonic clock, until which some output should sit out."""
        return self.masker.latest_wait if "masker" in vars(self) else 0.0

    def take_totals(self) -> dict[str, Any]:
        """What has been counted since the last call, and the cache's size."""
        if "masker" not in vars(self):
            return {}
        totals = {**self.totals, **self.masker.take_totals(), "mask_seconds": self._seconds}
        totals["mask_cache_hits"] = max(0, self._masks - totals["mask_cache_misses"])
        self.totals, self._masks, self._seconds = Counter(), 0, 0
        times = {"first_mask_seconds": self._first_mask_times.take(), "step_mask_seconds": self._step_times.take()}
        return totals | times | {"cache_bytes": self.masker.budget.used}

    def clear_backend(self) -> None:
        if "masker" in vars(self):
            self.masker.executor.shutdown(wait=False, cancel_futures=True)
        super().clear_backend()
