"""The mask table in the place of vLLM's own appliers, for GPUs and for CPUs."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from vllm_guided_plugin._vllm.worker.mask_table import attach_table
from vllm_guided_plugin.bitmasks import Mask
from vllm_guided_plugin.kernels import table
from vllm_guided_plugin.kernels.table import Sender

BATCH = SimpleNamespace(req_ids=["free", "b"], cu_num_logits=torch.tensor([0, 1, 3], dtype=torch.int32))


def worker_with(applier, logits):
    from vllm.v1.worker.gpu.sample.batch_shard import _shard_grammar_output
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    def sample_tokens(grammar_output):
        output = _shard_grammar_output(grammar_output, BATCH.req_ids)
        applier.apply_grammar_bitmask(logits, BATCH, output.structured_output_request_ids, output.grammar_bitmask)

    wrapper, runner = WorkerWrapperBase(), SimpleNamespace(structured_outputs_worker=applier)
    wrapper.worker = SimpleNamespace(sample_tokens=sample_tokens, model_runner=runner, device=torch.device("cpu"))
    assert attach_table(wrapper, 8, 1) == "torch"
    return wrapper


@pytest.mark.parametrize(
    ("runner", "name"), [("gpu", "StructuredOutputsWorker"), ("cpu", "CPUStructuredOutputsWorker")]
)
def test_row_numbers_pass_through_vllm_s_sharding(runner, name):
    from vllm.v1.core.sched.output import GrammarOutput

    applier = object.__new__(getattr(import_module(f"vllm.v1.worker.{runner}.structured_outputs"), name))
    masks = Sender(8, 1).update([Mask(bytes([1 << n, 0, 0, 0])) for n in range(4)])
    worker_with(applier, logits := torch.zeros((3, 32))).sample_tokens(GrammarOutput(["a", "b"], masks))
    assert [row.isfinite().nonzero().flatten().tolist() for row in logits] == [list(range(32)), [2], [3]]


def test_vllm_s_warm_up_runs_our_kernel_as_a_step_would(monkeypatch):
    from vllm.v1.core.sched.output import GrammarOutput
    from vllm.v1.worker.cpu.structured_outputs import CPUStructuredOutputsWorker

    launches, apply_masks = [], table.apply_masks

    def recorded(*tensors):
        launches.append([(tensor.dtype, tensor.shape) for tensor in tensors])
        apply_masks(*tensors)

    monkeypatch.setattr(table, "apply_masks", recorded)
    wrapper = worker_with(CPUStructuredOutputsWorker(3, 32, torch.device("cpu"), 2), logits := torch.zeros((3, 32)))
    # The warm-up calls the worker itself, with dense masks.
    wrapper.worker.sample_tokens(GrammarOutput(["b"], np.full((2, 1), -1, np.int32)))
    assert logits.isfinite().all()
    wrapper.sample_tokens(GrammarOutput(["b"], Sender(8, 1).update([Mask(bytes([1, 0, 0, 0]))] * 2)))
    assert len(launches) == 2 and launches[0] == launches[1]
