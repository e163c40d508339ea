"""A matcher as vLLM's scheduler holds it."""

from concurrent.futures import Future
from typing import Any

import numpy as np
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from ...bitmasks import Mask
from ...runtime import MaskCache, Matcher
from ...runtime.matcher import MaskSource
from ...runtime.resuming import Resumption
from ..gate import ANSWER, Gate


class Grammar(Matcher, StructuredOutputGrammar):
    """A matcher under the names that vLLM calls it by."""

    __slots__ = ("barred", "gate", "is_plain", "reasoning_ends", "reasoning_mask", "resumption", "stage", "tokens_left")

    def __init__(self, masker: MaskSource, cache: MaskCache) -> None:
        super().__init__(masker, cache)
        # How far the output is on the way to its answer, which is all that the matcher is fed.
        self.stage = ANSWER
        self.gate: Gate | None = None
        # While the model reasons: its mask, and the tokens that can end that, if they are known.
        self.reasoning_mask: Mask | None = None
        self.reasoning_ends: frozenset[int] | None = None
        # Tokens that the answer must not hold, though its constraint allows them.
        self.barred: list[int] = []
        self.resumption: Resumption | None = None
        # Whether its masks depend on nothing but its position and its drafts.
        self.is_plain = False
        # Only for a pass of `guided_scores`, from its `Opening`. It counts in place of `max_tokens`.
        self.tokens_left: int | None = None

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self.accept(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return self.valid_prefix(list(tokens))

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        np.asarray(bitmask)[batch_index] = np.frombuffer(self.mask(), np.int32)

    def is_terminated(self) -> bool:
        return self.is_finished

    def rollback(self, num_tokens: int) -> None:
        """By a replay. Drafts do not come this way: they go back to a checkpoint."""
        kept = self.tokens[: max(0, len(self.tokens) - num_tokens)]
        self.restore(Matcher(self.masker, self.cache).checkpoint())
        self.accept(kept)

    def reset(self) -> None:
        self.rollback(len(self.tokens))


class ResumedGrammar(Future[Grammar]):
    """A grammar that is ready once it has been through its prefix.

    The scheduler asks in each step whether it is `done`. That is the one call which a waiting request gets on the
    scheduler's thread, so the work is done there.
    """

    def __init__(self, compiling: Future[Grammar]) -> None:
        super().__init__()
        self._compiling = compiling

    def done(self) -> bool:
        if not super().done() and self._compiling.done():
            if error := self._compiling.exception():
                self.set_exception(error)
            elif (grammar := self._compiling.result()).resumption is None or grammar.resumption.go_on():
                grammar.resumption = None
                self.set_result(grammar)
        return super().done()


def grammar_of(request: Any) -> Grammar | None:
    """The grammar of a scheduler's request. None if the request is gone, or has none of ours that is ready."""
    state = request and request.structured_output_request
    return state._grammar if state is not None and type(state._grammar) is Grammar else None
