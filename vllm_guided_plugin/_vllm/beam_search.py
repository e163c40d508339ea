"""Offline beam search builds a stock backend itself, and raises on `auto`. Can go when it asks the manager."""

from types import ModuleType, SimpleNamespace
from typing import Any

from ..matching import Masker
from .admission import as_vllm_errors, constraint_of
from .patching import wraps


def patch(module: ModuleType) -> None:
    @wraps(module.BeamSearchOfflineMixin, "_init_beam_search_structured_output")
    def _(original: Any, llm: Any, structured_outputs: Any, tokenizer: Any) -> Any:
        from .manager import Grammar

        params = SimpleNamespace(structured_outputs=structured_outputs, extra_args={"guided_finish": "cut"})
        config = llm.llm_engine.vllm_config.structured_outputs_config
        with as_vllm_errors():
            planner, constraint = constraint_of(params, llm.model_config, config, tokenizer)
            plan = planner.plan(constraint)
        defaults = llm.llm_engine.input_processor.generation_config_fields
        masker = Masker(planner)
        guide = masker.guide(plan, frozenset(module.get_beam_search_eos_token_ids(defaults, tokenizer.eos_token_id)))
        backend = SimpleNamespace(compile_grammar=lambda *_: Grammar(masker, guide), destroy=masker.executor.shutdown)
        return backend, (None, None), module.allocate_token_bitmask(1, llm.model_config.get_vocab_size())

    @wraps(module.BeamSearchOfflineMixin, "_build_beam_sampling_params")
    def _(original: Any, *arguments: Any) -> Any:
        """The likeliest tokens overall may all be forbidden, so ask for the allowed ones where they are few."""
        from vllm.sampling_params import MAX_LOGPROB_TOKEN_IDS

        entries = original(*arguments)
        for params, allowed in filter(None, entries):
            if len(allowed) <= MAX_LOGPROB_TOKEN_IDS:
                params.logprobs, params.logprob_token_ids = None, allowed
        return entries
