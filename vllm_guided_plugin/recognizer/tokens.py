"""Indexes of a vocabulary, by which the repeat guard picks the few tokens that are worth trying."""

import re
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from ..vocabulary import Vocabulary
from .spellings import Spellings

_STRING_OR_GAP = re.compile(rb'("(?:[^"\\]|\\.)*"?)|(?<![\d\s])\s+', re.S)


def allowed(mask: bytes) -> npt.NDArray[np.int64]:
    words = np.frombuffer(mask, np.uint32)
    used = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little"))
    return used[bits >> 5] * 32 + (bits & 31)


@lru_cache(maxsize=256)
def allowed_matching(vocabulary: Vocabulary, pattern: bytes, mask: bytes) -> tuple[int, ...]:
    ids, offsets, bits = _bits_of(vocabulary, pattern)
    return tuple(ids[(np.frombuffer(mask, np.uint8).take(offsets) & bits).nonzero()].tolist())


@lru_cache(maxsize=256)
def _bits_of(vocabulary: Vocabulary, pattern: bytes) -> tuple[npt.NDArray[np.integer], ...]:
    """The tokens that match, with each one's byte in a mask and its bit there."""
    ids = vocabulary.matching(pattern)
    return ids, ids >> 3, (1 << (ids & 7)).astype(np.uint8)


@lru_cache(maxsize=512)
def grouped(vocabulary: Vocabulary, tokens: tuple[int, ...], in_string: bool) -> list[list[int]]:
    """In groups that differ only in JSON's whitespace."""
    groups: dict[bytes, list[int]] = {}
    for token in tokens:
        data = vocabulary.tokens[token]
        if b"\\" not in data:
            data = _STRING_OR_GAP.sub(rb"\1", b'"' + data if in_string else b"0" + data)
        groups.setdefault(data, []).append(token)
    return list(groups.values())


@lru_cache(maxsize=16)
def spellings(vocabulary: Vocabulary, holding: bytes) -> Spellings:
    return Spellings(sorted(token for token in vocabulary.ids if holding in token))


@lru_cache(maxsize=8)
def most_closing_brackets(vocabulary: Vocabulary) -> int:
    """How many arrays and objects one token can end."""
    return max([token.count(b"}") + token.count(b"]") for token in vocabulary.tokens])


@lru_cache(maxsize=8)
def by_quoted_start(vocabulary: Vocabulary) -> dict[bytes, list[tuple[bytes, int]]]:
    """For a quote and the byte after it: the tokens that hold the two, each with its text from there on."""
    starts: dict[bytes, list[tuple[bytes, int]]] = {}
    for id in vocabulary.matching(b'".').tolist():
        token = vocabulary.tokens[id]
        for index in (index for index, byte in enumerate(token[:-1]) if byte == ord('"')):
            starts.setdefault(token[index : index + 2], []).append((token[index:], id))
    return starts
