"""A mask is immutable bytes, one bit a token, which vLLM reads as little-endian 32-bit words."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt


def allows(mask: bytes, token: int) -> bool:
    return 0 <= token < 8 * len(mask) and bool(mask[token >> 3] >> (token & 7) & 1)


def set_bits(mask: bytearray | memoryview, tokens: Iterable[int], allowed: bool) -> None:
    for token in tokens:
        if allowed:
            mask[token >> 3] |= 1 << (token & 7)
        else:
            mask[token >> 3] &= ~(1 << (token & 7))


def to_flags(mask: bytes, size: int) -> npt.NDArray[np.bool_]:
    return np.unpackbits(np.frombuffer(mask, np.uint8), count=size, bitorder="little").view(np.bool_)


def from_flags(flags: npt.NDArray[np.bool_]) -> bytearray:
    packed = bytearray(np.packbits(flags, bitorder="little"))
    return packed + bytes(-len(packed) % 4)


def stacked(masks: list[bytes]) -> npt.NDArray[np.int32]:
    return np.ndarray((len(masks), len(masks[0]) // 4), np.int32, bytearray().join(masks))
