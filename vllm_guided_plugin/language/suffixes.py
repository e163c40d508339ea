"""A suffix array: the places in some texts, sorted by what follows each. All that start alike are then in a row."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

Numbers = npt.NDArray[np.int64]

# Ends each text. UTF-8 never has this byte, and it sorts last.
END = 0xFF
_END_POINT = 0x110000


class SuffixArray:
    """Over the UTF-8 of the texts, in `data`. `starts` has the offset of each character, in the order of its suffix."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.data = b"".join([b"%b%c" % (text.encode(), END) for text in texts])
        self.bytes = np.frombuffer(self.data, np.uint8)
        offsets = np.flatnonzero(self.bytes & 0xC0 != 0x80).astype(np.int32)
        points = np.frombuffer("".join([f"{text}\0" for text in texts]).encode("utf-32-le"), np.uint32).astype(np.int64)
        points[self.bytes[offsets] == END] = _END_POINT
        self._order, self._offsets = _sorted_suffixes(points).astype(np.int32), offsets
        # What its users have worked out from it.
        self.memo: dict[object, npt.NDArray[np.int32]] = {}

    @property
    def size(self) -> int:
        return 5 * len(self.data) + 12 * len(self._order)

    def starts(self, least: int, barred: bytes = b"") -> npt.NDArray[np.int32]:
        """The sorted offsets from which `least` characters come before a text's end, and before any `barred` one."""
        numbers = np.arange(len(self._offsets))
        is_stop = np.isin(self.bytes[self._offsets], [END, *barred])
        next_stop = np.minimum.accumulate(np.where(is_stop, numbers, len(numbers))[::-1])[::-1]
        return self._offsets[self._order[(next_stop - numbers >= least)[self._order]]]


def _sorted_suffixes(symbols: Numbers) -> Numbers:
    """By prefix doubling (Manber and Myers, 1993), with as many ranks in a key as fit, and only ties sorted again."""
    count = len(symbols)
    alphabet, ranks = np.unique(symbols, return_inverse=True)
    # The last rank is that of whatever is past the end.
    ranks, bits = np.append(ranks + 1, 0), len(alphabet).bit_length()
    order, tied, sorted_length = np.arange(count), np.arange(count), 1
    while len(tied):
        members, keys, width = order[tied], np.zeros(len(tied), np.int64), 63 // bits
        for step in range(width):
            keys = keys << bits | ranks.take(members + step * sorted_length, mode="clip")
        by_key = np.argsort(keys)
        order[tied], keys = (members := members[by_key]), keys[by_key]
        is_first = np.append(True, keys[1:] != keys[:-1])
        ranks[members] = np.maximum.accumulate(np.where(is_first, tied, 0)) + 1
        tied = tied[~(is_first & np.append(is_first[1:], True))]
        bits, sorted_length = count.bit_length(), sorted_length * width
    return order
