"""With the mask table on, a step sends row numbers and new masks instead of every mask.

Can go when vLLM's `GrammarOutput` can refer to masks that a worker already has.
"""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import torch

from ..kernels import apply_masks
from ..kernels.table import Sender, Table, Update
from .patching import wraps


class RowNumbers(np.ndarray):
    """Takes the place of the masks, as one column, so that vLLM can slice it by request as it slices them."""

    table: Table

    def __array_finalize__(self, source: Any) -> None:
        self.table = getattr(source, "table", None)  # type: ignore[assignment]

    def apply(self, logits: torch.Tensor, request_ids: list[str], batch_ids: list[str], starts: torch.Tensor) -> None:
        """`batch_ids` are the requests in the order of `starts`, with and without a constraint."""
        blocks = np.asarray(self).reshape(len(request_ids), -1)
        order = {id: index for index, id in enumerate(batch_ids)}
        rows = np.full((len(batch_ids), blocks.shape[1]), -1, np.int32)
        rows[[order[id] for id in request_ids]] = blocks
        apply_masks(logits, self.table.masks, self.table.staged(rows).to(logits.device, non_blocking=True), starts)


def send_row_numbers(manager: Any, executor: Any) -> None:
    """Masks are numbered as they are sent, not as they are made: the core does not send every step's."""
    config, masker = manager.vllm_config, manager.masker
    words = masker.vocabulary.mask_words
    one_step = config.scheduler_config.max_num_seqs * (config.num_speculative_tokens + 1)
    sender = Sender(max(one_step, (masker.settings.cache_mb << 18) // (4 * words)), words)
    sample_tokens, manager.pack_masks = executor.sample_tokens, list

    def send(grammar_output: Any, *arguments: Any, **named: Any) -> Any:
        if grammar_output is not None:
            grammar_output = replace(grammar_output, grammar_bitmask=sender.update(grammar_output.grammar_bitmask))
        return sample_tokens(grammar_output, *arguments, **named)

    executor.sample_tokens = send


def patch_worker(module: ModuleType) -> None:
    def sample_tokens(wrapper: Any, grammar_output: Any) -> Any:
        """Every rank gets every update here, before vLLM shards the batch or finds that the rank does not sample."""
        worker = wrapper.worker
        if grammar_output is not None and isinstance(update := grammar_output.grammar_bitmask, Update):
            applier = getattr(getattr(worker, "model_runner", None), "structured_outputs_worker", worker)
            takes_rows = getattr(applier, "takes_row_numbers", False)
            if "_guided_table" not in vars(wrapper):
                wrapper._guided_table = Table(torch.device(applier.device if takes_rows else "cpu"))
            table = wrapper._guided_table
            table.receive(update)
            rows = update.rows[:, None].view(RowNumbers)
            rows.table = table
            grammar_output = replace(grammar_output, grammar_bitmask=rows if takes_rows else table.dense(update.rows))
        return worker.sample_tokens(grammar_output)

    module.WorkerWrapperBase.sample_tokens = sample_tokens


def patch_gpu(module: ModuleType) -> None:
    module.StructuredOutputsWorker.takes_row_numbers = True

    @wraps(module.StructuredOutputsWorker, "apply_grammar_bitmask")
    def _(original: Any, worker: Any, logits: torch.Tensor, batch: Any, request_ids: list[str], masks: Any) -> None:
        if isinstance(masks, RowNumbers):
            masks.apply(logits, request_ids, batch.req_ids, batch.cu_num_logits)
        else:
            original(worker, logits, batch, request_ids, masks)
