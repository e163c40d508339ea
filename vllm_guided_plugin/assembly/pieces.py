"""The pieces of masks that all plans share: how each terminal splits the tokens that reach it."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..bitmasks import allows, from_flags, set_bits
from ..language.arena import current_arena
from ..language.nodes import Node, seq
from ..vocabulary import Vocabulary
from . import tables
from .kernel import Steps
from .quotes import alternatives, common_start, holds_excerpt, trie_of_those_holding, verbatim_tokens
from .tables import AmbiguousCountError, Lengths
from .terminals import Counted, counted, digest, first_bytes, is_free_string, is_light
from .trie import NOWHERE, ROOT, Points, TokenTrie, all_tokens

# Some tokens: a few as a set, and more as a mask.
Piece = frozenset[int] | bytes
_MOST_IN_SET = 100
# Setting this many bits costs less than remembering a mask with them.
_SMALL_PIECE = 12
# Where only so many tokens enter a large terminal, to walk them is quicker than to find out whether that has been done.
_FEW_TOKENS = 64
# Up to this many points, a loop in Python is quicker than numpy.
_FEW_POINTS = 200
_BYTES_PER_ITEM = 80


class Tails:
    """What is left of the tokens that have come through some terminals: all that is below these points of a trie."""

    __slots__ = ("_steps", "ended", "next_bits", "next_bytes", "points", "trie")

    def __init__(self, trie: TokenTrie, points: frozenset[int] | Points) -> None:
        self.trie, self.points = trie, points
        self._steps: Steps | None = None
        # The tokens of which nothing is left, and the bytes that the others go on with.
        self.ended: Piece
        if isinstance(points, frozenset):
            self.ended = frozenset(chain.from_iterable(map(trie.tokens, points)))
            self.next_bytes = frozenset(b"".join(map(trie.next_bytes, points)))
        else:
            self.ended = bytes(from_flags(trie.flags(points)))
            self.next_bytes = frozenset(np.flatnonzero(np.bincount(trie.labels[trie.children(points)])).tolist())
        self.next_bits = sum([1 << byte for byte in self.next_bytes])

    @property
    def steps(self) -> Steps:
        """The first ones of a walk."""
        if self._steps is None:
            self._steps = tables.first_steps(self.trie, _as_array(self.points))
        return self._steps


class Ending(NamedTuple):
    """A way to the end of a terminal: the text that it takes, and the point there."""

    text: bytes
    point: int


class Split(NamedTuple):
    """The tails that stop `inside` a terminal, and what is left `beyond` its end of those that get there."""

    inside: Piece
    beyond: Tails | None
    # For a free string: the ways beyond it.
    endings: Sequence[Ending] = ()


class Pieces:
    """For one vocabulary. It keeps to about `capacity` bytes, and belongs to the scheduler's thread once it is made."""

    def __init__(self, vocabulary: Vocabulary, capacity: int) -> None:
        self.vocabulary, self._capacity = vocabulary, capacity
        # Whole tokens, as they stand before any terminal.
        self.whole = Tails(all_tokens(vocabulary), frozenset([ROOT]))
        self._start_over()

    def _start_over(self) -> None:
        """What is common is soon learnt again, and what has been given out stays valid."""
        self._tails: dict[tuple[TokenTrie, object], Tails] = {}
        self._splits: dict[tuple[bytes, Tails], Split] = {}
        self._lengths: dict[tuple[bytes, bytes, bytes, int, Tails], Lengths] = {}
        self._after: dict[tuple[Tails, int], Tails | None] = {}
        self._masks: dict[frozenset[frozenset[int]], bytes] = {}
        # An estimate, in bytes.
        self.size = 0

    def split(self, terminal: Node, tails: Tails) -> list[Split]:
        """Mostly one. A terminal with a quote has one for each way to go on."""
        if not is_light(terminal):
            if not _are_many(tails, first_bytes(terminal)):
                return [self._walk(terminal, tails)]
            if holds_excerpt(terminal):
                return [split for each in alternatives(terminal) for split in self._split_quote(each, tails)]
        if (split := self._splits.get(key := (digest(terminal), tails))) is None:
            split = self._count(terminal, tails) or self._walk(terminal, tails)
            size = len(split.inside) * (1 if isinstance(split.inside, bytes) else _BYTES_PER_ITEM)
            self._grow(size + _BYTES_PER_ITEM * (5 + 2 * len(split.endings)))
            self._splits[key] = split
        return [split]

    def split_literals(self, texts: Sequence[bytes], tails: Tails) -> tuple[set[int], set[int]]:
        """The tokens that stop inside one of these sorted texts, and the points at their ends."""
        inside, ends, trie, index = set[int](), set[int](), tails.trie, 0
        while index < len(texts):
            data, farthest = texts[index], 0
            for point in entered.points if data and (entered := self._after_byte(tails, data[0])) else ():
                length = 1
                for byte in data[1:]:
                    inside.update(trie.tokens(point))
                    if (point := trie.child(point, byte)) == NOWHERE:
                        break
                    length += 1
                else:
                    ends.add(int(point))
                farthest = max(farthest, length)
            # Those that start as this one does, up to the byte that no token has, can add nothing.
            index += 1
            if index < len(texts) and farthest < len(data) and texts[index].startswith(data[: farthest + 1]):
                index = bisect_left(texts, data[: farthest + 1] + b"\xff", index)
        return inside, ends

    def tails(self, trie: TokenTrie, points: Collection[int] | Points) -> Tails | None:
        if not len(points):
            return None
        members: frozenset[int] | Points
        if isinstance(points, np.ndarray) and len(points) > _FEW_POINTS:
            members = np.flatnonzero(np.bincount(points)).astype(np.int32)
        else:
            members = frozenset(points.tolist() if isinstance(points, np.ndarray) else points)
        if (
            tails := self._tails.get(key := (trie, members if isinstance(members, frozenset) else members.tobytes()))
        ) is None:
            tails = Tails(trie, members)
            is_array = isinstance(tails.ended, bytes)
            self._grow(20 * len(members) + len(tails.ended) if is_array else _BYTES_PER_ITEM * (20 + 3 * len(members)))
            self._tails[key] = tails
        return tails

    def mask(self, pieces: Iterable[Piece]) -> bytearray:
        """The tokens of all these pieces. Small ones are often one plan's own, so only the rest is remembered."""
        masks: list[bytes] = []
        sets: list[frozenset[int]] = []
        few: list[int] = []
        for piece in pieces:
            if isinstance(piece, bytes):
                masks.append(piece)
            elif len(piece) > _SMALL_PIECE:
                sets.append(piece)
            else:
                few += piece
        mask = bytearray(self._union(frozenset(sets)))
        set_bits(mask, few, True)
        if masks:
            bits = np.frombuffer(mask, np.uint8)
            for more in masks:
                bits |= np.frombuffer(more, np.uint8)
        return mask

    def _union(self, pieces: frozenset[frozenset[int]]) -> bytes:
        if (mask := self._masks.get(pieces)) is None:
            mask = self._mask_of(np.fromiter(chain.from_iterable(pieces), np.intp))
            self._grow(len(mask) + _BYTES_PER_ITEM * (5 + len(pieces)))
            self._masks[pieces] = mask
        return mask

    def _mask_of(self, tokens: Points) -> bytes:
        flags = np.zeros(len(self.vocabulary.tokens), np.bool_)
        flags[tokens] = True
        return bytes(from_flags(flags))

    def _walk(self, terminal: Node, tails: Tails) -> Split:
        trie = tails.trie
        mask, inside, ends = tables.walk(terminal, trie, tails.steps, _MOST_IN_SET + 1)
        tokens = (
            mask.tobytes()
            if len(inside) > _MOST_IN_SET
            else frozenset(trie.token_at[tables.points_of(inside)].tolist())
        )
        endings = []
        if is_free_string(terminal):
            ways = zip(tables.points_of(ends).tolist(), tables.depths_of(ends).tolist(), strict=True)
            endings = [Ending(trie.last_bytes(point, depth), point) for point, depth in ways]
        return Split(_with_twins(tokens, trie), self.tails(trie, tables.points_of(ends)), endings)

    def _count(self, terminal: Node, tails: Tails) -> Split | None:
        """For a string with a length. None for any other terminal."""
        with suppress(AmbiguousCountError):
            if (string := counted(terminal)) is not None:
                tokens, needed, ends = self._lengths_of(string, tails)
                high, characters = (
                    len(self.vocabulary.tokens) if string.high is None else string.high,
                    tables.characters_of(ends),
                )
                fitting = tokens[needed <= min(high, np.iinfo(needed.dtype).max)]
                inside = self._mask_of(fitting) if len(fitting) > _MOST_IN_SET else frozenset(fitting.tolist())
                points = tables.points_of(ends[(string.low <= characters) & (characters <= high)])
                return Split(_with_twins(inside, tails.trie), self.tails(tails.trie, points))
        return None

    def _lengths_of(self, string: Counted, tails: Tails) -> Lengths:
        if string.is_any_run:
            # Whatever is short enough can be made long enough.
            string = string._replace(low=0)
        key = digest(string.pattern), digest(string.opening), digest(string.character), string.low, tails
        if (lengths := self._lengths.get(key)) is None:
            lengths = tables.walk_counting(string, tails.trie, tails.steps)
            self._grow(sum([each.nbytes for each in lengths]) + 5 * _BYTES_PER_ITEM)
            self._lengths[key] = lengths
        return lengths

    def _split_quote(self, terminal: Node, tails: Tails) -> list[Split]:
        if not holds_excerpt(terminal):
            return self.split(terminal, tails)
        if tails is not self.whole or not (excerpt := common_start(terminal)):
            return [self._walk(terminal, tails)]
        verbatim = bytes(from_flags(verbatim_tokens(excerpt, self.vocabulary)))
        current_arena().other_bytes += len(verbatim)
        # Any other token has an escape, or leaves the excerpt.
        leaving = first_bytes(seq(*terminal.parts[1:])).union(b"\\" if excerpt.of.delimiter else b"")
        others = self.tails(trie_of_those_holding(self.vocabulary, leaving), [ROOT])
        return [Split(verbatim, None), self._walk(terminal, others or tails)]

    def _after_byte(self, tails: Tails, byte: int) -> Tails | None:
        if byte not in tails.next_bytes:
            return None
        if (key := (tails, byte)) not in self._after:
            children = tails.trie.children_by(_as_array(tails.points), byte)
            self._grow(2 * _BYTES_PER_ITEM)
            self._after[key] = self.tails(tails.trie, children[children != NOWHERE])
        return self._after[key]

    def _grow(self, size: int) -> None:
        if self.size > self._capacity:
            self._start_over()
        self.size += size
        # The plan that asked keeps the piece alive after that.
        current_arena().other_bytes += size


def _as_array(points: frozenset[int] | Points) -> Points:
    return np.fromiter(points, np.int32) if isinstance(points, frozenset) else points


def _with_twins(piece: Piece, trie: TokenTrie) -> Piece:
    """A walk finds only one of the tokens that have the same bytes."""
    if not trie.twins:
        return piece
    if isinstance(piece, frozenset):
        return piece.union(*[trie.twins[token] for token in piece if token in trie.twins])
    mask = bytearray(piece)
    set_bits(mask, [twin for token, twins in trie.twins.items() if allows(piece, token) for twin in twins], True)
    return bytes(mask)


def _are_many(tails: Tails, entering: frozenset[int]) -> bool:
    """Whether more than a few of the tails go on with one of these bytes."""
    if not isinstance(tails.points, frozenset):
        return True
    trie, count = tails.trie, 0
    for point in tails.points:
        for byte in entering.intersection(trie.next_bytes(point)):
            if (count := count + trie.sizes[trie.child(point, byte)]) > _FEW_TOKENS:
                return True
    return False
