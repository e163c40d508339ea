"""What a worker measures for each token of a scored output. Plain data."""

import base64
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

# Tokens with their probabilities, the likeliest first.
Ranking = npt.NDArray[np.void]
RANKED = np.dtype([("token", "<i4"), ("probability", "<f4")])
_HEAD = struct.Struct("<iffii")


class Measurement(NamedTuple):
    """The model's distribution at one step, before temperature, penalties and the other sampling options."""

    token: int
    # Of that token, under the mask.
    probability: float
    # The share of the model's own distribution that the mask took away.
    removed: float
    # The likeliest tokens under the mask.
    allowed: Ranking
    # The likeliest of those that the mask took away, by the model's own distribution.
    barred: Ranking


def packed(measurements: list[Measurement]) -> str:
    parts = []
    for token, probability, removed, allowed, barred in measurements:
        parts += [_HEAD.pack(token, probability, removed, len(allowed), len(barred)), allowed.tobytes()]
        parts.append(barred.tobytes())
    return base64.b64encode(b"".join(parts)).decode()


def unpacked(text: str) -> Iterator[Measurement]:
    data, at = base64.b64decode(text), 0
    while at < len(data):
        token, probability, removed, allowed, barred = _HEAD.unpack_from(data, at)
        ranked = np.frombuffer(data, RANKED, allowed + barred, at + _HEAD.size)
        yield Measurement(token, probability, removed, ranked[:allowed], ranked[allowed:])
        at += _HEAD.size + ranked.nbytes
