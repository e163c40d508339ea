"""A mask is immutable bytes, one bit a token, which vLLM reads as little-endian 32-bit words."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt


def allows(mask: bytes, token: int) -> bool:
    return 0 <= token < 8 * len(mask) and bool(mask[token >> 3] >> (token & 7) & 1)


def set_bits(mask: bytearray | memoryview, tokens: Iterable[int], allowed: bool) -> None:
    if allowed:
        for token in tokens:
            mask[token >> 3] |= 1 << (token & 7)
    else:
        for token in tokens:
            mask[token >> 3] &= ~(1 << (token & 7))


def to_flags(mask: bytes, size: int) -> npt.NDArray[np.bool_]:
    return np.unpackbits(np.frombuffer(mask, np.uint8), count=size, bitorder="little").view(np.bool_)


def from_flags(flags: npt.NDArray[np.bool_]) -> bytearray:
    packed = bytearray(np.packbits(flags, bitorder="little"))
    return packed + bytes(-len(packed) % 4)


class MaskRows:
    """One array for the masks of every step, as stock vLLM has. Only rows that have changed are copied into it."""

    def __init__(self) -> None:
        self._held: list[bytes | None] = []
        self._rows: list[memoryview] = []
        self._array: npt.NDArray[np.int32] = np.zeros((0, 0), np.int32)

    def update(self, masks: list[bytes | None], words: int) -> npt.NDArray[np.int32]:
        """A row for which there is None keeps some mask that is not empty."""
        if len(masks) > len(self._rows):
            self._array = np.full((len(masks) + len(masks) // 4, words), -1, np.int32)
            self._rows, self._held = [row.data.cast("B") for row in self._array], [None] * len(self._array)
        held, rows = self._held, self._rows
        for index, mask in enumerate(masks):
            if mask is not held[index] and mask is not None:
                rows[index][:] = held[index] = mask
        return self._array[: len(masks)]


def stacked(masks: list[bytes]) -> npt.NDArray[np.int32]:
    return np.ndarray((len(masks), len(masks[0]) // 4), np.int32, bytearray().join(masks))
