"""Offline beam search builds a stock backend itself, and raises on `auto`. Can go when it asks the manager."""

from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from ...runtime import Masker, Stops
from ..compatibility import require
from ..patching import Call, wraps
from ..seams.optional import BEAM_SEARCH
from .admission import constraint_of
from .errors import as_vllm_errors


def patch(module: ModuleType) -> None:
    @wraps(module.BeamSearchOfflineMixin, "_init_beam_search_structured_output")
    def _(call: Call) -> Any:
        from ..core.grammar import Grammar

        llm, tokenizer = call["self"], call["tokenizer"]
        params = SimpleNamespace(structured_outputs=call["structured_outputs"], extra_args={"guided_finish": "cut"})
        config = llm.llm_engine.vllm_config.structured_outputs_config
        with as_vllm_errors():
            planner, constraint = constraint_of(params, llm.model_config, config, tokenizer)
            plan = planner.plan(constraint)
        defaults = llm.llm_engine.input_processor.generation_config_fields
        masker = Masker(planner)
        stops = Stops(frozenset(module.get_beam_search_eos_token_ids(defaults, tokenizer.eos_token_id)))
        cache = masker.cache(plan, stops)
        backend = SimpleNamespace(compile_grammar=lambda *_: Grammar(masker, cache), destroy=masker.executor.shutdown)
        return backend, (None, None), torch.zeros((1, planner.vocabulary.mask_words), dtype=torch.int32)

    @wraps(module.BeamSearchOfflineMixin, "_build_beam_sampling_params")
    def _(call: Call) -> Any:
        """The likeliest tokens overall may all be forbidden, so ask for the allowed ones where they are few."""
        from vllm.sampling_params import MAX_LOGPROB_TOKEN_IDS

        entries = call.proceed()
        for params, allowed in filter(None, entries):
            if len(allowed) <= MAX_LOGPROB_TOKEN_IDS:
                params.logprobs, params.logprob_token_ids = None, allowed
        return entries


def patch_guard(module: ModuleType) -> None:
    """Stock vLLM would give the constraint to one of its own backends."""

    def refuse_a_constraint(call: Call) -> Any:
        if any(getattr(given, "structured_outputs", None) for given in (*call.positional, *call.named.values())):
            with as_vllm_errors():
                require(BEAM_SEARCH)
        return call.proceed()

    if hasattr(module.LLM, "beam_search"):
        wraps(module.LLM, "beam_search")(refuse_a_constraint)
