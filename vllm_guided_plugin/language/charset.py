"""Sets of code points, as sorted tuples of inclusive ranges that neither touch nor overlap."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache

CharSet = tuple[tuple[int, int], ...]

# Surrogates have no UTF-8 form, so no output can hold one.
ALL: CharSet = ((0, 0xD7FF), (0xE000, 0x10FFFF))
ASCII: CharSet = ((0, 0x7F),)


def of(text: str) -> CharSet:
    return union([(ord(c), ord(c)) for c in text])


def union(*sets: Iterable[tuple[int, int]]) -> CharSet:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(span for spans in sets for span in spans):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def intersect(left: CharSet, right: CharSet) -> CharSet:
    common, i, j = [], 0, 0
    while i < len(left) and j < len(right):
        low, high = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if low <= high:
            common.append((low, high))
        if left[i][1] < right[j][1]:
            i += 1
        else:
            j += 1
    return tuple(common)


def subtract(left: CharSet, right: CharSet) -> CharSet:
    starts = [0, *(high + 1 for _, high in right)]
    ends = [*(low - 1 for low, _ in right), 0x10FFFF]
    return intersect(left, tuple((low, high) for low, high in zip(starts, ends, strict=True) if low <= high))


def negate(chars: CharSet) -> CharSet:
    return subtract(ALL, chars)


def contains(chars: CharSet, point: int) -> bool:
    index = bisect_right(chars, (point, 0x110000))
    return index > 0 and point <= chars[index - 1][1]


def size(chars: CharSet) -> int:
    return sum(high - low + 1 for low, high in chars)


def points(chars: CharSet) -> Iterator[int]:
    for low, high in chars:
        yield from range(low, high + 1)


def window(chars: CharSet, start: int, width: int) -> CharSet:
    """The members from `start` up to `start + width`, counted from `start`."""
    first = max(0, bisect_right(chars, (start, 0x110000)) - 1)
    nearby = chars[first : bisect_right(chars, (start + width, -1))]
    return tuple((max(low - start, 0), min(high - start, width - 1)) for low, high in nearby if high >= start)


def example(chars: CharSet) -> int:
    """A member, and a readable one if there is any."""
    return next((point for point in b"a0A " if contains(chars, point)), None) or next(
        (max(low, 0x21) for low, high in chars if high >= 0x21 and low < 0x7F), chars[0][0]
    )


@lru_cache(maxsize=512)
def partition(sets: frozenset[CharSet]) -> tuple[CharSet, ...]:
    """The coarsest classes of which each given set is a union."""
    toggles: dict[int, int] = {}
    for index, chars in enumerate(sets):
        for low, high in chars:
            toggles[low] = toggles.get(low, 0) ^ 1 << index
            toggles[high + 1] = toggles.get(high + 1, 0) ^ 1 << index
    classes: dict[int, list[tuple[int, int]]] = {}
    inside = start = 0
    for point in sorted(toggles):
        if inside:
            classes.setdefault(inside, []).append((start, point - 1))
        inside, start = inside ^ toggles[point], point
    return tuple(map(tuple, classes.values()))
