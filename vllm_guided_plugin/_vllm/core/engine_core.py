"""Give the engine core our manager. Can go when vLLM has a registry for structured-output backends."""

from dataclasses import replace
from types import ModuleType
from typing import Any

from ...kernels.table import Sender
from ...log import logger
from ...settings import flag
from ..engine_args import settings_of
from ..patching import Call, wraps
from ..speculation import is_drafting
from ..worker.mask_table import attach_table
from . import drafts
from .manager import GuidedManager

# The table may take this share of `cache_mb` on the device.
_TABLE_SHARE = 1 / 4


def patch(module: ModuleType) -> None:
    # The core imports the class by name, so this is the binding that counts.
    vars(module)["StructuredOutputManager"] = GuidedManager
    module.EngineCore.guided_totals = lambda core: core.structured_output_manager.take_totals()

    @wraps(module.EngineCore, "_initialize_kv_caches")
    def _(call: Call) -> Any:
        """A spawned core loads plugins inside `__init__`. This is the first thing that it calls once it has workers."""
        core = call["self"]
        if settings_of(core.vllm_config.structured_outputs_config).mask_table:
            _send_row_numbers(core.vllm_config, core.model_executor)
        else:
            logger.info("Guided decoding sends dense masks, which vLLM applies (%s is off).", flag("mask_table"))
        return call.proceed()

    @wraps(module.EngineCore, "add_request")
    def _(call: Call) -> Any:
        """By its first request, a core has its scheduler."""
        if not vars(core := call["self"]).setdefault("guided_has_started", False):
            core.guided_has_started = True
            if is_drafting(core.vllm_config):
                drafts.attach(core)
        return call.proceed()


def _send_row_numbers(config: Any, executor: Any) -> None:
    words = (config.model_config.get_vocab_size() + 31) // 32
    one_step = config.scheduler_config.max_num_seqs * (config.num_speculative_tokens + 1)
    share = int(_TABLE_SHARE * (settings_of(config.structured_outputs_config).cache_mb << 20))
    sender = Sender(max(one_step, share // (4 * words)), words)
    # The last rank is one that samples.
    applier = executor.collective_rpc(attach_table, args=(sender.capacity, words))[-1]
    logger.info("Guided decoding sends row numbers into a table of %d masks, applied by %s.", sender.capacity, applier)

    @wraps(executor, "sample_tokens")
    def _(call: Call) -> Any:
        """Masks are numbered as they are sent, not as they are made: the core does not send every step's."""
        if (output := call["grammar_output"]) is not None:
            call["grammar_output"] = replace(output, grammar_bitmask=sender.update(output.grammar_bitmask))
        return call.proceed()
