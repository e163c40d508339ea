"""The core's end of the mask table: it sends workers row numbers and new masks, instead of every mask."""

from dataclasses import replace
from types import ModuleType
from typing import Any

from ...kernels.table import Sender
from ...log import logger
from ..engine_args import settings_of
from ..patching import Call, wraps
from ..speculation import masks_per_request
from ..worker.mask_table import attach_table

# The table may take this share of `cache_mb` on the device.
_TABLE_SHARE = 1 / 4


def patch(module: ModuleType) -> None:
    @wraps(module.EngineCore, "_initialize_kv_caches")
    def _(call: Call) -> Any:
        """Here the core has its workers, and has yet to measure their free memory and to warm them up."""
        core = call["self"]
        if settings_of(core.vllm_config.structured_outputs_config).mask_table:
            _send_row_numbers(core.vllm_config, core.model_executor)
        return call.proceed()


def _send_row_numbers(config: Any, executor: Any) -> None:
    words = (config.model_config.get_vocab_size() + 31) // 32
    one_step = config.scheduler_config.max_num_seqs * masks_per_request(config)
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
