"""The scheduler's end of the speculative method `guided`. Can go when a speculator may live in the engine core.

vLLM schedules a row of drafts for every request, and the worker fills it by prompt look-up. Each step also takes the
scripts of its constrained requests along, which the worker prefers for as long as they hold.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from ...drafting import Batch, Drafter, Output, Source
from ...log import logger
from ..gate import ANSWER
from ..patching import Call, wraps
from ..speculation import SCRIPTS
from .grammar import grammar_of


class Drafts:
    """Keeps a script for each constrained request of one scheduler."""

    def __init__(self, scheduler: Any, *, may_wait: bool) -> None:
        self._requests, self._manager = scheduler.requests, scheduler.structured_output_manager
        self._may_wait = may_wait
        self._most = self._width = scheduler.vllm_config.num_speculative_tokens
        self._outputs: dict[str, Output] = {}
        # The requests of the step that was scheduled last.
        self._scheduled: Collection[str] = ()
        self.has_waited = False

    def offer(self, running: list[Any]) -> None:
        """Without async scheduling, the scheduler has to know the very drafts that the worker will take."""
        for request in running:
            if (output := self._outputs.get(request.request_id)) and not request.is_prefill_chunk:
                own = output.expected[: max(self._width, len(request.spec_token_ids))]
                request.spec_token_ids = own + request.spec_token_ids[len(own) :]

    def after_scheduling(self, step: Any) -> None:
        outputs, requests, most = self._outputs, self._requests, 2 * self._most + 1
        for id in step.finished_req_ids:
            outputs.pop(id, None)
        # A request comes as a new one again after preemption, and for each turn of streaming input.
        for new in step.scheduled_new_reqs:
            self._admit(requests[new.req_id])
        self._scheduled, drafted = step.num_scheduled_tokens, step.scheduled_spec_decode_tokens
        scripts = {
            id: [requests[id].num_tokens, output.matcher.tokens[-1], *output.expected[:most]]
            for id, output in outputs.items()
            if output.expected and id in drafted
        }
        setattr(step, SCRIPTS, scripts)
        if self._scheduled:
            self._width = step.num_spec_tokens_to_schedule
            self._manager.totals["draft_steps"] += 1

    def after_output(self, step: Any) -> None:
        ids = step.num_scheduled_tokens
        if outputs := [output for id, output in self._outputs.items() if id in ids]:
            self._batch.follow(outputs, max(1, self._width))

    def must_wait(self) -> bool:
        """Whether the step in flight has to come out before the next is scheduled."""
        if not (self._may_wait and self._width and self._outputs):
            return False
        answering = (output for id in self._scheduled if (output := self._outputs.get(id)) and self._is_answering(id))
        self.has_waited = self._batch.is_worth_waiting(answering, len(self._scheduled))
        self._manager.totals["draft_waits"] += self.has_waited
        return self.has_waited

    @cached_property
    def _batch(self) -> Batch:
        encode = self._manager.tokenizer.encode
        return Batch(Drafter(self._manager.masker, lambda text: encode(text, add_special_tokens=False)))

    def _admit(self, request: Any) -> None:
        id, grammar = request.request_id, grammar_of(request)
        if grammar is None or grammar.cache.recognizer is None:
            self._outputs.pop(id, None)
        elif id not in self._outputs or self._outputs[id].matcher is not grammar:
            source = Source(self._manager.masker.vocabulary, request.all_token_ids, request.num_prompt_tokens)
            self._outputs[id] = Output(grammar, source)

    def _is_answering(self, id: str) -> bool:
        """Whether a step in flight gives the request a token under its constraint."""
        request = self._requests.get(id)
        grammar = grammar_of(request) if request is not None and request.num_output_placeholders else None
        return grammar is not None and grammar.stage is ANSWER


def attach(core: Any) -> None:
    """Patch one engine core and its scheduler."""
    scheduler, config = core.scheduler, core.vllm_config
    # The ranks of a data-parallel MoE step together. One that waited would hold up all, and run a dummy pass meanwhile.
    # Other models' ranks are independent, and their cores see a size of 1.
    may_wait = core.async_scheduling and config.parallel_config.data_parallel_size == 1
    drafts = Drafts(scheduler, may_wait=may_wait)
    waits = " A step waits for the one before it where the drafts that it gains pay for that." * may_wait
    logger.info("Guided decoding drafts up to %d tokens for each request.%s", config.num_speculative_tokens, waits)

    @wraps(scheduler, "schedule")
    def _(call: Call) -> Any:
        if not core.async_scheduling:
            drafts.offer(scheduler.running)
        drafts.after_scheduling(step := call.proceed())
        return step

    @wraps(scheduler, "should_schedule")
    def _(call: Call) -> Any:
        return call.proceed() and not drafts.must_wait()

    @wraps(scheduler, "update_from_output")
    def _(call: Call) -> Any:
        outputs = call.proceed()
        drafts.after_output(call["scheduler_output"])
        return outputs

    @wraps(core, "step_fn")
    def _(call: Call) -> Any:
        """The core sleeps for a millisecond after a call that has launched nothing. After a wait, the GPU is idle."""
        drafts.has_waited = False
        outputs, has_launched = call.proceed()
        return outputs, has_launched or drafts.has_waited
