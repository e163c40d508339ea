"""Masks for the sequences of a running batch."""

from .masker import Masker
from .sequence import Sequence

__all__ = ["Masker", "Sequence"]
