"""The scheduler's end of the speculative method `guided`. Can go when a speculator may live in the engine core.

A draft depends on the last token, and async scheduling plans a step before that is known. So while a request has drafts
to offer, the next step waits for the one in flight. At all other times, as in reasoning or a long string, it does not.
"""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from ...drafting import Drafter, Trail
from ...log import log_if_a_bug, logger
from ..patching import Call, wraps
from .grammar import Grammar

# After this many steps without a draft, a request is no longer waited for.
_PATIENCE = 8
# Up to this many tokens in a step, a forward pass is taken to cost about the same, so that long shots are free.
_ROOMY_STEP = 256


@dataclass(slots=True)
class _Output:
    trail: Trail = field(default_factory=Trail)
    steps_without_drafts: int = 0


class _Drafts:
    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.manager = scheduler, scheduler.structured_output_manager
        self.most = scheduler.vllm_config.num_speculative_tokens
        self._outputs: WeakKeyDictionary[Grammar, _Output] = WeakKeyDictionary()
        self._drafter: Drafter | None = None
        # The requests that the next step waits for.
        self.awaited: list[Any] = []
        self.steps_in_flight = 0

    def after_scheduling(self, step: Any) -> None:
        """Take away the placeholders that async scheduling gives every request."""
        self.steps_in_flight += 1
        step.has_structured_output_spec_decode, self.awaited = False, []
        for request in map(self.scheduler.requests.__getitem__, step.num_scheduled_tokens):
            request.spec_token_ids = []
            if (grammar := _grammar_of(request)) and self._is_constrained(request):
                output = self._outputs.get(grammar)
                self.awaited += [request] * (output is None or output.steps_without_drafts < _PATIENCE)

    def after_output(self, requests: list[Any]) -> None:
        guesses = len(requests) * (self.most + 1) <= _ROOMY_STEP
        self.manager.masker.deadline.begin_step()
        for request in requests:
            if (grammar := _grammar_of(request)) and grammar.tokens:
                output = self._outputs.get(grammar) or self._outputs.setdefault(grammar, _Output())
                tokens = self._draft(grammar, output, guesses)
                output.steps_without_drafts = 0 if tokens else output.steps_without_drafts + 1
                if request.status.name == "RUNNING" and not (
                    request.num_output_placeholders or request.is_prefill_chunk
                ):
                    request.spec_token_ids = tokens[: max(0, request.max_tokens - request.num_output_tokens - 1)]
                elif tokens:
                    self.awaited.append(request)
        self.manager.masker.deadline.end_step()

    def must_wait(self) -> bool:
        return self.steps_in_flight > 0 and any([request.num_output_placeholders for request in self.awaited])

    def _is_constrained(self, request: Any) -> bool:
        return not self.manager.is_gated or bool(request.structured_output_request.reasoning_ended)

    def _draft(self, grammar: Grammar, output: _Output, guesses: bool) -> list[int]:
        if self._drafter is None:
            encode = self.manager.tokenizer.encode
            self._drafter = Drafter(self.manager.masker, lambda text: encode(text, add_special_tokens=False), self.most)
        try:
            return self._drafter.draft(grammar, output.trail, guesses)
        except Exception as error:
            # The output goes on without drafts.
            log_if_a_bug(error)
            return []


def _grammar_of(request: Any) -> Grammar | None:
    state = request.structured_output_request
    return state._grammar if state is not None and type(state._grammar) is Grammar else None


def attach(core: Any) -> None:
    """Patch one engine core and its scheduler."""
    scheduler, drafts = core.scheduler, _Drafts(core.scheduler)
    # The worker has no drafts to fetch.
    core.check_for_draft_tokens = False
    waits = " A step waits for the one before it while a request has drafts." * bool(core.async_scheduling)
    logger.info("Guided decoding drafts up to %d tokens from each constraint.%s", drafts.most, waits)

    @wraps(scheduler, "schedule")
    def _(call: Call) -> Any:
        drafts.after_scheduling(step := call.proceed())
        return step

    @wraps(scheduler, "should_schedule")
    def _(call: Call) -> Any:
        return call.proceed() and not drafts.must_wait()

    @wraps(scheduler, "update_from_output")
    def _(call: Call) -> Any:
        # The scheduler forgets those that finish, from which there is most to learn.
        found = map(scheduler.requests.get, call["scheduler_output"].num_scheduled_tokens)
        requests = [request for request in found if request is not None]
        outputs = call.proceed()
        drafts.steps_in_flight -= 1
        if any([request.structured_output_request for request in requests]):
            drafts.after_output(requests)
        return outputs
