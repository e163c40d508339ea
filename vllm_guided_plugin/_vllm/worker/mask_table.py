"""The worker's end of the mask table: it gets row numbers and new masks instead of every mask.

Can go when vLLM's `GrammarOutput` can refer to masks that a worker already has.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ...kernels.apply import uses_triton
from ...kernels.table import RowNumbers, Table
from ..patching import Call, wraps


def attach_table(wrapper: Any, capacity: int, words: int) -> str:
    """Patch this one worker, given vLLM's wrapper around it. The core calls this, and logs what applies the masks."""
    worker = wrapper.worker
    applier = getattr(getattr(worker, "model_runner", None), "structured_outputs_worker", None)
    takes_rows = applier is not None or getattr(worker, "takes_row_numbers", False)
    table = Table(capacity, words, torch.device(worker.device if takes_rows else "cpu"))

    def sample_tokens(grammar_output: Any) -> Any:
        """Every rank gets every update here, before vLLM shards the batch or finds that the rank does not sample."""
        if grammar_output is not None:
            rows = table.receive(grammar_output.grammar_bitmask)
            grammar_output = replace(grammar_output, grammar_bitmask=rows if takes_rows else rows.dense())
        return worker.sample_tokens(grammar_output)

    # vLLM's wrapper has no such method, and hands what it lacks to the worker.
    wrapper.sample_tokens = sample_tokens
    if applier is not None:
        wraps(applier, "apply_grammar_bitmask")(partial(_apply, table))
    if not takes_rows:
        return "the worker, which makes them dense again"
    return "the plugin's Triton kernel" if uses_triton(table.masks) else "torch"


def _apply(table: Table, call: Call) -> None:
    rows, batch = call["grammar_bitmask"], call["input_batch"]
    if not isinstance(rows, RowNumbers):
        # Only vLLM's warm-up passes dense masks. Our kernel is compiled on its logits, and not in a request's step.
        call.proceed()
        rows = table.numbered(np.full(len(rows), -1, np.int32))
    if call["grammar_req_ids"]:
        rows.apply(call["logits"], call["grammar_req_ids"], batch.req_ids, batch.cu_num_logits)
