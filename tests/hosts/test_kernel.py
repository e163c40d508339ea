import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from vllm_guided_plugin.kernels import apply_masks, apply_masks_torch
from vllm_guided_plugin.kernels.table import Sender, Table

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def check(apply, dtype, device="cpu"):
    """Four requests with up to three draft positions, on a view of wider logits, against a loop over the bits."""
    for width, words in [(9000, 282), (9100, 282), (100, 4)]:
        generator = torch.Generator().manual_seed(width)
        whole = torch.randn((7, width + 8), generator=generator).to(dtype)
        table = torch.randint(-(2**31), 2**31, (5, words), generator=generator).to(torch.int32)
        rows = torch.tensor([[4, 0, 1], [-1, -1, -1], [2, -1, 3], [1, 1, 1]], dtype=torch.int32)
        starts, expected = torch.tensor([0, 1, 3, 6, 7], dtype=torch.int32), whole.clone()
        for target, row in {0: 4, 3: 2, 5: 3, 6: 1}.items():
            bits = table[row].tolist()
            expected[
                target, [t for t in range(width) if t >= 32 * words or not bits[t // 32] >> t % 32 & 1]
            ] = -torch.inf
        whole = whole.to(device)
        apply(whole[:, :width], table.to(device), rows.to(device), starts.to(device))
        assert torch.equal(whole.cpu(), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_torch_version(dtype):
    check(apply_masks_torch, dtype)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_kernel_on_a_gpu(dtype):
    check(apply_masks, dtype, "cuda")


def test_the_kernel_in_triton_s_interpreter():
    script = """
from test_kernel import DTYPES, check
from vllm_guided_plugin.kernels.triton_kernel import apply_masks_triton
for dtype in DTYPES:
    check(apply_masks_triton, dtype)
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment, cwd=Path(__file__).parent)


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_the_kernel_compiles_for(capability, dtype):
    import triton
    from triton.backends.compiler import GPUTarget

    from vllm_guided_plugin.kernels.triton_kernel import BLOCK, kernel

    types = [f"*{dtype}", "i32", "i32", "*i32", "i32", "*i32", "*i32", "constexpr", "constexpr"]
    source = triton.compiler.ASTSource(
        kernel, dict(zip(kernel.arg_names, types, strict=True)), {"POSITIONS": 3, "BLOCK": BLOCK}
    )
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32))
    assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]


def test_the_table_keeps_in_step_under_eviction_and_sends_a_mask_once():
    rng = np.random.default_rng(0)
    masks = [rng.bytes(16) for _ in range(12)] + [b"\xff" * 16]
    sender, table = Sender(capacity=6, words=4), Table(torch.device("cpu"))
    for _ in range(200):
        step = [masks[index] for index in rng.integers(0, len(masks), 6)]
        for is_repeat in (False, True):
            table.receive(update := sender.update(step))
            assert [row.tobytes() for row in table.dense(update.rows)] == step
            assert not (is_repeat and len(update.fresh))
    sender.update(step)
    with pytest.raises(RuntimeError, match="stale"):
        table.receive(sender.update(step))


def test_row_numbers_pass_through_vllm_s_sharding_and_its_gpu_worker_s_seam():
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    from vllm.v1.core.sched.output import GrammarOutput
    from vllm.v1.worker.gpu.sample.batch_shard import _shard_grammar_output
    from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    applier, logits = object.__new__(StructuredOutputsWorker), torch.zeros((3, 32))
    applier.device = torch.device("cpu")

    def sample_tokens(output):
        output = _shard_grammar_output(output, ["free", "b"])
        batch = SimpleNamespace(req_ids=["free", "b"], cu_num_logits=torch.tensor([0, 1, 3], dtype=torch.int32))
        applier.apply_grammar_bitmask(logits, batch, output.structured_output_request_ids, output.grammar_bitmask)

    wrapper = WorkerWrapperBase()
    wrapper.worker = SimpleNamespace(
        sample_tokens=sample_tokens, model_runner=SimpleNamespace(structured_outputs_worker=applier)
    )
    wrapper.sample_tokens(GrammarOutput(["a", "b"], Sender(8, 1).update([bytes([1 << n, 0, 0, 0]) for n in range(4)])))
    assert [row.isfinite().nonzero().flatten().tolist() for row in logits] == [list(range(32)), [2], [3]]
