"""Applying masks to logits, on whatever device holds them."""

from .apply import apply_masks, apply_masks_torch

__all__ = ["apply_masks", "apply_masks_torch"]
