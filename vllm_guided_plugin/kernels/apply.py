"""Set to -inf, in place, every logit whose bit is clear in its mask.

`table` holds one mask a row, as int32 words. Request `r` owns the rows of `logits` from `starts[r]` up to
`starts[r + 1]`, one for each draft position, and `rows[r, p]` is the mask for its `p`-th, or -1 for none. Columns past
the end of a mask are padding, and are masked too.
"""

import os

import torch


def uses_triton(tensor: torch.Tensor) -> bool:
    """On a GPU, or anywhere under Triton's interpreter."""
    return tensor.is_cuda or os.environ.get("TRITON_INTERPRET") == "1"


def apply_masks(logits: torch.Tensor, table: torch.Tensor, rows: torch.Tensor, starts: torch.Tensor) -> None:
    if uses_triton(logits) and logits.stride(1) == 1:
        from .triton_kernel import apply_masks_triton

        apply_masks_triton(logits, table, rows, starts)
    else:
        apply_masks_torch(logits, table, rows, starts)


def apply_masks_torch(logits: torch.Tensor, table: torch.Tensor, rows: torch.Tensor, starts: torch.Tensor) -> None:
    count = rows.shape[0]
    targets = starts[:count, None] + torch.arange(rows.shape[1], device=rows.device)
    active = (rows >= 0) & (targets < starts[1 : count + 1, None])
    targets, masks = targets[active].long(), table[rows[active].long()]
    bits = masks.view(torch.uint8)[:, :, None] & (1 << torch.arange(8, device=table.device)).to(torch.uint8)
    forbidden = torch.ones((len(targets), logits.shape[1]), dtype=torch.bool, device=logits.device)
    width = min(logits.shape[1], 32 * table.shape[1])
    forbidden[:, :width] = bits.flatten(1)[:, :width] == 0
    logits[targets] = logits[targets].masked_fill_(forbidden, -torch.inf)
