"""The kernel and the mask table. These tests need only torch, Triton, numpy and pytest."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from vllm_guided_plugin.bitmasks import Mask, stacked
from vllm_guided_plugin.kernels import apply_masks, apply_masks_torch
from vllm_guided_plugin.kernels.table import Sender, Table

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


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


@needs_gpu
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
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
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


@pytest.mark.parametrize("device", DEVICES)
def test_the_table_keeps_in_step_under_eviction_and_sends_a_mask_once(device):
    rng = np.random.default_rng(0)
    masks = [rng.bytes(16) for _ in range(12)] + [b"\xff" * 16]
    sender, table = Sender(capacity=6, words=4), Table(6, 4, torch.device(device))
    ids, starts = list("abcdef"), torch.arange(7, dtype=torch.int32, device=device)
    results = []
    # Nothing waits for the device until the end, as under async scheduling.
    for _ in range(200):
        step = [masks[index] for index in rng.integers(0, len(masks), 6)]
        sent = list(map(Mask, step))
        for is_repeat in (False, True):
            rows = table.receive(update := sender.update(sent))
            rows.apply(logits := torch.zeros((6, 128), device=device), ids, ids, starts)
            results.append((step, logits))
            assert not (is_repeat and len(update.fresh))
    for step, logits in results:
        assert [np.packbits(row, bitorder="little").tobytes() for row in logits.isfinite().cpu().numpy()] == step
    assert [row.tobytes() for row in rows.dense()] == step
    sender.update(sent)
    with pytest.raises(RuntimeError, match="stale"):
        table.receive(sender.update(sent))


@needs_gpu
def test_the_kernel_agrees_with_vllm_s_own():
    worker_class = pytest.importorskip("vllm.v1.worker.gpu.structured_outputs").StructuredOutputsWorker
    rng, device, ids = np.random.default_rng(0), torch.device("cuda"), ["a", "b", "c"]
    masks, starts = [rng.bytes(4 * 4096) for _ in range(4)], torch.tensor([0, 1, 3, 5], dtype=torch.int32).cuda()
    theirs = torch.randn((5, 131_072), dtype=torch.bfloat16, device=device)
    ours, batch = theirs.clone(), SimpleNamespace(req_ids=ids, cu_num_logits=starts)
    worker_class(6, 131_072, device, 2).apply_grammar_bitmask(theirs, batch, ["c", "a"], stacked(masks))
    Table(4, 4096, device).receive(Sender(4, 4096).update(list(map(Mask, masks)))).apply(ours, ["c", "a"], ids, starts)
    assert torch.equal(ours, theirs)
