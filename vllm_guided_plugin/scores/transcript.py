"""An output's text, with the token that wrote each byte of it."""

from bisect import bisect_right
from collections.abc import Container, Iterator
from itertools import accumulate

from ..vocabulary import Vocabulary
from .measurements import Measurement, Ranking

# What a stop token writes. No UTF-8 text holds it.
STOP = b"\xff"


class Transcript:
    """`data` is the `prefix` that the client wrote, and then the text of each measured token."""

    def __init__(
        self, measurements: list[Measurement], vocabulary: Vocabulary, stops: Container[int], prefix: bytes = b""
    ) -> None:
        self.measurements, self.vocabulary, self._stops = measurements, vocabulary, stops
        texts = [self.text_of(each.token) for each in measurements]
        self.data = prefix + b"".join(texts)
        # Where each token starts, and where the last one ends.
        self.offsets = list(accumulate(map(len, texts), initial=len(prefix)))

    def text_of(self, token: int) -> bytes:
        if token in self._stops:
            return STOP
        return self.vocabulary.tokens[token] or self.vocabulary.names.get(token, "").encode()

    def texts_of(self, ranking: Ranking) -> Iterator[tuple[bytes, float]]:
        return ((self.text_of(token), probability) for token, probability in ranking.tolist())

    def index_at(self, offset: int) -> int:
        """Of the token that wrote a byte, or else of the nearest."""
        return min(max(0, bisect_right(self.offsets, offset) - 1), len(self.measurements) - 1)
