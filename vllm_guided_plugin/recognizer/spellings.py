"""A sorted list of byte strings, walked like a prefix tree."""

from bisect import bisect_left
from collections.abc import Iterator


class Spellings:
    __slots__ = ("followers", "openers", "ordered")

    def __init__(self, ordered: list[bytes]) -> None:
        self.ordered = ordered
        # The guard's memos: the tokens in which a quote begins one of these, and those that go on from a start of one.
        self.openers: list[int] | None = None
        self.followers: dict[tuple[bytes, Spellings], list[int]] = {}

    def __contains__(self, text: bytes) -> bool:
        return self.first_from(text) == text

    def first_from(self, text: bytes) -> bytes:
        index = bisect_left(self.ordered, text)
        return self.ordered[index] if index < len(self.ordered) else b""

    def has_prefix(self, prefix: bytes) -> bool:
        return self.first_from(prefix).startswith(prefix)

    def starting_with(self, prefix: bytes) -> list[bytes]:
        return self.ordered[bisect_left(self.ordered, prefix) : bisect_left(self.ordered, prefix + b"\xff")]

    def branches(self, prefix: bytes) -> Iterator[bytes]:
        """The prefixes that are one byte longer."""
        found = self.first_from(prefix + b"\0")
        while found and found.startswith(prefix):
            yield (longer := found[: len(prefix) + 1])
            found = self.first_from(longer + b"\xff")
