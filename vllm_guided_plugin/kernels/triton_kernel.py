"""`apply_masks` for GPUs. It only stores: an allowed logit is never read or written."""

import torch
import triton
import triton.language as tl

BLOCK = 8192


@triton.jit
def kernel(  # type: ignore[no-untyped-def]
    logits, logits_stride, width, table, words, rows, starts, POSITIONS: tl.constexpr, BLOCK: tl.constexpr
):
    entry = tl.program_id(0)
    row = tl.load(rows + entry)
    request = entry // POSITIONS
    target = tl.load(starts + request) + entry % POSITIONS
    if (row >= 0) & (target < tl.load(starts + request + 1)):
        word = tl.program_id(1) * (BLOCK // 32) + tl.arange(0, BLOCK // 32)
        packed = tl.load(table + row.to(tl.int64) * words + word, mask=word < words, other=0)
        forbidden = tl.reshape((packed[:, None] >> tl.arange(0, 32)[None, :]) & 1, (BLOCK,)) == 0
        column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        nothing = tl.full((BLOCK,), float("-inf"), tl.float32)
        tl.store(logits + target.to(tl.int64) * logits_stride + column, nothing, mask=forbidden & (column < width))


def apply_masks_triton(logits: torch.Tensor, table: torch.Tensor, rows: torch.Tensor, starts: torch.Tensor) -> None:
    if rows.numel():
        width = logits.shape[1]
        launch = kernel[rows.numel(), triton.cdiv(width, BLOCK)]
        launch(logits, logits.stride(0), width, table, table.shape[1], rows.contiguous(), starts, rows.shape[1], BLOCK)
