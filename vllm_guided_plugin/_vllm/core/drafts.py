"""The scheduler's end of the speculative method `guided`. Can go when a speculator may live in the engine core.

vLLM schedules a row of drafts for every request, and the worker fills it by prompt look-up. Each step also takes the
scripts of its constrained requests along, which the worker prefers for as long as they hold.
"""

from collections import deque
from typing import Any

from ...drafting import Batch, Drafter, Output, Source, is_worth_waiting
from ...log import logger
from ..gate import ANSWER
from ..patching import Call, wraps
from ..speculation import SCRIPTS
from .grammar import Grammar


class Drafts:
    """Keeps a script for each constrained request of one scheduler."""

    def __init__(self, scheduler: Any, *, may_wait: bool) -> None:
        self._requests, self._manager, self._may_wait = (
            scheduler.requests,
            scheduler.structured_output_manager,
            may_wait,
        )
        self._most = self._width = scheduler.vllm_config.num_speculative_tokens
        self._batch: Batch | None = None
        self._outputs: dict[str, Output] = {}
        # For each step in flight: its constrained outputs, and the number of all its requests.
        self._in_flight: deque[tuple[list[Output], int]] = deque()
        # The mean number of tokens that the last step gave a request.
        self._tokens_each = 1.0
        self.has_waited = False

    def offer(self, running: list[Any]) -> None:
        """Without async scheduling, the scheduler has to know the very drafts that the worker will take."""
        for request in running:
            if (output := self._outputs.get(request.request_id)) and not request.is_prefill_chunk:
                own = output.expected[: self._width] if output.matcher is _grammar_of(request) else []
                request.spec_token_ids = own + request.spec_token_ids[len(own) :]

    def after_scheduling(self, step: Any) -> None:
        for id in step.finished_req_ids:
            self._outputs.pop(id, None)
        outputs, scripts, drafted, enough = [], {}, step.scheduled_spec_decode_tokens, 2 * self._most + 1
        for id in step.num_scheduled_tokens if step.has_structured_output_requests or self._outputs else ():
            request, output = self._requests[id], self._outputs.get(id)
            if (grammar := _grammar_of(request)) is None or grammar.cache.recognizer is None:
                continue
            if output is None or output.matcher is not grammar:
                source = Source(self._manager.masker.vocabulary, request.all_token_ids, request.num_prompt_tokens)
                output = self._outputs[id] = Output(grammar, source)
            outputs.append(output)
            output.is_awaited = grammar.stage is ANSWER and not request.is_prefill_chunk
            if output.expected and id in drafted:
                scripts[id] = [request.num_tokens, grammar.tokens[-1], *output.expected[:enough]]
        setattr(step, SCRIPTS, scripts)
        self._in_flight.append((outputs, len(step.num_scheduled_tokens)))
        self._width = step.num_spec_tokens_to_schedule
        self._manager.totals["draft_steps"] += bool(step.num_scheduled_tokens)

    def after_output(self, sampled: list[list[int]]) -> None:
        outputs, requests = self._in_flight.popleft()
        if outputs:
            self._tokens_each = max(1.0, sum(map(len, sampled)) / requests)
            if self._batch is None:
                encode = self._manager.tokenizer.encode
                self._batch = Batch(Drafter(self._manager.masker, lambda text: encode(text, add_special_tokens=False)))
            self._batch.follow(outputs, self._width)

    def must_wait(self) -> bool:
        """Whether the step in flight has to come out before the next is scheduled."""
        if not (self._may_wait and self._in_flight and self._width):
            return False
        outputs, requests = self._in_flight[-1]
        self.has_waited = is_worth_waiting(outputs, self._width, requests * self._tokens_each)
        self._manager.totals["draft_waits"] += self.has_waited
        return self.has_waited


def _grammar_of(request: Any) -> Grammar | None:
    state = request.structured_output_request
    return state._grammar if state is not None and type(state._grammar) is Grammar else None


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
        drafts.after_output(call["model_runner_output"].sampled_token_ids or [])
        return outputs

    @wraps(core, "step_fn")
    def _(call: Call) -> Any:
        """The core sleeps for a millisecond after a call that has launched nothing. After a wait, the GPU is idle."""
        drafts.has_waited = False
        outputs, has_launched = call.proceed()
        return outputs, has_launched or drafts.has_waited
