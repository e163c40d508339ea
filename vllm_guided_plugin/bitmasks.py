"""Sets of tokens. A dense mask is bytes with one bit for each token, which vLLM reads as little-endian 32-bit words."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, final

import numpy as np
import numpy.typing as npt


@final
class Mask:
    """A dense `base`, with a few tokens `added` and then a few `removed`. It never changes.

    Most masks differ from another in a handful of tokens. They share its base, and are written out only in their rows.
    """

    __slots__ = ("_hash", "added", "base", "removed")

    def __init__(self, base: bytes, added: tuple[int, ...] = (), removed: tuple[int, ...] = ()) -> None:
        self.base, self.added, self.removed = base, added, removed
        self._hash = 0

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash((self.base, self.added, self.removed))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mask):
            return False
        return self.added == other.added and self.removed == other.removed and self.base == other.base

    def allows(self, token: int) -> bool:
        return (allows(self.base, token) or token in self.added) and token not in self.removed

    def plus(self, tokens: Sequence[int]) -> "Mask":
        if not (missing := [token for token in tokens if not self.allows(token)]):
            return self
        removed = [token for token in self.removed if token not in missing]
        return Mask(self.base, self.added + tuple(missing), tuple(removed))

    def minus(self, tokens: Sequence[int]) -> "Mask":
        return Mask(self.base, self.added, self.removed + tuple(tokens)) if tokens else self

    def is_empty(self) -> bool:
        for token in self.added:
            if token not in self.removed:
                return False
        return self.dense() == _zeros(len(self.base))

    def dense(self) -> bytes:
        if not self.added and not self.removed:
            return self.base
        row = bytearray(self.base)
        self.edit(row, 0)
        return bytes(row)

    def edit(self, rows: bytearray, start: int) -> None:
        """Turn a copy of the base, which is at `start`, into this mask."""
        # mypyc leaves `|=` on a byte to the interpreter.
        for token in self.added:
            index = start + (token >> 3)
            rows[index] = rows[index] | 1 << (token & 7)
        for token in self.removed:
            index = start + (token >> 3)
            rows[index] = rows[index] & ~(1 << (token & 7))


@cache
def _zeros(size: int) -> bytes:
    return bytes(size)


def allows(mask: bytes, token: int) -> bool:
    return 0 <= token < 8 * len(mask) and mask[token >> 3] >> (token & 7) & 1 == 1


def set_bits(mask: bytearray, tokens: Iterable[int]) -> None:
    for token in tokens:
        mask[token >> 3] = mask[token >> 3] | 1 << (token & 7)


def allowed_tokens(mask: bytes) -> npt.NDArray[np.int64]:
    words = np.frombuffer(mask, np.uint32)
    used = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little").view(np.bool_))
    return used[bits >> 5] * 32 + (bits & 31)


def intersection(left: bytes, right: bytes) -> bytes:
    return (np.frombuffer(left, np.uint8) & np.frombuffer(right, np.uint8)).tobytes()


def difference(left: bytes, right: bytes) -> bytes:
    return (np.frombuffer(left, np.uint8) & ~np.frombuffer(right, np.uint8)).tobytes()


def to_flags(mask: bytes, size: int) -> npt.NDArray[np.bool_]:
    return np.unpackbits(np.frombuffer(mask, np.uint8), count=size, bitorder="little").view(np.bool_)


def from_flags(flags: npt.NDArray[np.bool_]) -> bytes:
    packed = np.packbits(flags, bitorder="little").tobytes()
    return packed + bytes(-len(packed) % 4)


class MaskRows:
    """One array for the masks of every step, as stock vLLM has. Only rows that have changed are written."""

    def __init__(self) -> None:
        self._held: list[Mask | None] = []
        self._bytes = bytearray()
        self._view: Any = memoryview(self._bytes)
        self._array: npt.NDArray[np.int32] = np.zeros((0, 0), np.int32)

    def update(self, masks: list[Mask | None], words: int) -> npt.NDArray[np.int32]:
        """A row for which there is None keeps some mask that is not empty."""
        if len(masks) > len(self._held):
            count = len(masks) + len(masks) // 4
            self._bytes = bytearray(b"\xff") * (4 * words * count)
            self._array = np.frombuffer(self._bytes, np.int32).reshape(count, words)
            self._view, self._held = memoryview(self._bytes), [None] * count
        held, size = self._held, 4 * words
        for index, mask in enumerate(masks):
            if mask is not None and mask is not (before := held[index]):
                if before is None or before.base is not mask.base or before.added or before.removed:
                    self._view[size * index : size * (index + 1)] = mask.base
                mask.edit(self._bytes, size * index)
                held[index] = mask
        return self._array[: len(masks)]


def stacked(masks: list[bytes]) -> npt.NDArray[np.int32]:
    return np.ndarray((len(masks), len(masks[0]) // 4), np.int32, bytearray().join(masks))
