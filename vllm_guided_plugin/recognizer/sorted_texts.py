"""A sorted list of byte strings, walked like a prefix tree. The texts with one prefix are a range of the list."""

from bisect import bisect_left


def first_from(texts: list[bytes], low: int, high: int, depth: int, byte: int) -> int:
    """Among texts that share their first `depth` bytes: the first that goes on with this byte or a greater one."""
    while low < high:
        middle = (low + high) >> 1
        if len(text := texts[middle]) <= depth or text[depth] < byte:
            low = middle + 1
        else:
            high = middle
    return low


def has_prefix(texts: list[bytes], prefix: bytes) -> bool:
    index: int = bisect_left(texts, prefix)
    return index < len(texts) and texts[index].startswith(prefix)


def has_text(texts: list[bytes], text: bytes) -> bool:
    index: int = bisect_left(texts, text)
    return index < len(texts) and texts[index] == text


def starting_with(texts: list[bytes], prefix: bytes) -> list[bytes]:
    return texts[bisect_left(texts, prefix) : bisect_left(texts, prefix + b"\xff")]


def next_bytes(texts: list[bytes], prefix: bytes) -> list[int]:
    """The bytes with which texts go on after the prefix."""
    low: int = bisect_left(texts, prefix + b"\0")
    high: int = bisect_left(texts, prefix + b"\xff", low)
    found = []
    while low < high:
        found.append(byte := texts[low][len(prefix)])
        low = first_from(texts, low + 1, high, len(prefix), byte + 1)
    return found
