"""The pieces of masks that all plans share: how each terminal splits the tokens that reach it."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..bitmasks import from_flags, set_bits
from ..language.arena import current_arena
from ..language.derivatives import derive
from ..language.nodes import EMPTY, EPSILON, Node, seq
from ..vocabulary import Vocabulary
from .quotes import alternatives, common_start, holds_excerpt, trie_of_those_holding, verbatim_tokens
from .strings import QUOTE, Ending, StringWalk, plain_up_to, walk_string
from .tables import digest, walk_table
from .terminals import StringShape, fingerprint, first_bytes, string_shape
from .trie import NOWHERE, ROOT, TokenTrie, all_tokens, odd_tokens

# Some tokens, as a set or as a mask. A number stands for all those that a JSON string holds as they are, with up to
# that many characters.
Piece = frozenset[int] | bytes | int
# A terminal that an engine would be quicker at is left to it: a wide one that more than a few tokens enter, and
# any whose walk takes too many steps or makes too many new nodes.
_FEW_TOKENS, _MOST_STEPS, _MOST_NODES = 64, 5_000, 500
# Setting this many bits costs less than remembering a mask with them.
_SMALL_PIECE = 12
_BYTES_PER_ITEM = 80


class Tails:
    """What is left of the tokens that have come through some terminals: all that is below these points of a trie."""

    __slots__ = ("ended", "next_bytes", "points", "trie")

    def __init__(self, trie: TokenTrie, points: frozenset[int]) -> None:
        self.trie, self.points = trie, points
        # The tokens of which nothing is left, and the bytes that the others go on with.
        self.ended = frozenset(chain.from_iterable(map(trie.tokens, points)))
        self.next_bytes = frozenset(b"".join(map(trie.next_bytes, points)))


class Split(NamedTuple):
    """The tails that stop `inside` a terminal, and what is left `beyond` its end of those that get there."""

    inside: tuple[Piece, ...]
    beyond: Tails | None
    # For a string: the ways beyond it.
    endings: Sequence[Ending] = ()


NOTHING = Split((), None)


class Pieces:
    """For one vocabulary. It keeps to about `capacity` bytes, and belongs to the scheduler's thread once it is made."""

    def __init__(self, vocabulary: Vocabulary, capacity: int) -> None:
        self.vocabulary, self._capacity = vocabulary, capacity
        # Whole tokens, as they stand before any terminal.
        self.whole = Tails(all_tokens(vocabulary), frozenset([ROOT]))
        self._odd_tokens = odd_tokens(vocabulary)
        plain_up_to(vocabulary, vocabulary.longest)
        self._tails: dict[tuple[TokenTrie, frozenset[int]], Tails] = {}
        self._splits: dict[tuple[str, Tails], Split | None] = {}
        self._walks: dict[tuple[str, Tails, bool], StringWalk | None] = {}
        self._after: dict[tuple[Tails, int], Tails | None] = {}
        self._tables: dict[tuple[bytes, Tails], Split] = {}
        self._masks: dict[frozenset[frozenset[int]], bytes] = {}
        # An estimate, in bytes.
        self.size = 0

    def split(self, terminal: Node, tails: Tails) -> Split | None:
        """None if that is work for an engine."""
        entering = first_bytes(terminal) & tails.next_bytes
        if not entering:
            return NOTHING
        if (found := fingerprint(terminal)) is None:
            return None if terminal.boolean or _are_many(tails, entering) else self._split(terminal, tails)
        if (key := (found.key, tails)) in self._splits:
            return self._splits[key]
        if shape := string_shape(terminal):
            split = self._split_string(shape, tails)
        elif found.is_wide and _are_many(tails, entering):
            return None
        else:
            split = self._split(terminal, tails)
        self._grow(len(found.key) + 5 * _BYTES_PER_ITEM + (8 * len(split.endings) if split else 0))
        self._splits[key] = split
        return split

    def split_unaided(self, terminal: Node, tails: Tails) -> list[Split]:
        """For any terminal, where no engine can be asked. There is one for each of its alternatives."""
        return [self._split_alternative(each, tails) for each in alternatives(terminal)]

    def _split_alternative(self, terminal: Node, tails: Tails) -> Split:
        if first_bytes(terminal).isdisjoint(tails.next_bytes):
            return NOTHING
        if not holds_excerpt(terminal):
            return self.split(terminal, tails) or self._shared_table(terminal, tails)
        verbatim: tuple[Piece, ...] = ()
        if tails is self.whole and (excerpt := common_start(terminal)):
            verbatim = (bytes(from_flags(verbatim_tokens(excerpt, self.vocabulary))),)
            current_arena().other_bytes += 4 * self.vocabulary.mask_words
            # Any other token has an escape, or leaves the excerpt.
            leaving = first_bytes(seq(*terminal.parts[1:])).union(b"\\" if excerpt.of.delimiter else b"")
            tails = self.tails(trie_of_those_holding(self.vocabulary, leaving), [ROOT]) or tails
        split = (None if terminal.boolean else self._split(terminal, tails)) or self._table(terminal, tails)
        return Split((*verbatim, *split.inside), split.beyond)

    def _shared_table(self, terminal: Node, tails: Tails) -> Split:
        if (split := self._tables.get(key := (digest(terminal), tails))) is None:
            split = self._tables[key] = self._table(terminal, tails)
        return split

    def _table(self, terminal: Node, tails: Tails) -> Split:
        inside, ends = walk_table(terminal, tails.trie, tails.points)
        self._grow(len(inside))
        return Split((inside,), self.tails(tails.trie, ends))

    def split_literal(self, data: bytes, tails: Tails) -> tuple[list[int], list[int]]:
        """The tokens that stop inside the text, and the points at its end."""
        inside: list[int] = []
        ends, trie = [], tails.trie
        for point in entered.points if (entered := self._after_byte(tails, data[0])) else ():
            for byte in data[1:]:
                inside += trie.tokens(point)
                if (point := trie.child(point, byte)) == NOWHERE:
                    break
            else:
                ends.append(point)
        return inside, ends

    def tails(self, trie: TokenTrie, points: Iterable[int]) -> Tails | None:
        if not (frozen := frozenset(points)):
            return None
        if (tails := self._tails.get((trie, frozen))) is None:
            tails = Tails(trie, frozen)
            self._grow(_BYTES_PER_ITEM * (10 + len(frozen) + len(tails.ended) + len(tails.next_bytes)))
            self._tails[trie, frozen] = tails
        return tails

    def mask(self, pieces: Iterable[Piece]) -> bytearray:
        """The tokens of all these pieces. Small ones are often one plan's own, so only the rest is remembered."""
        large: list[frozenset[int]] = []
        few: list[int] = []
        plain, masks = 0, []
        for piece in pieces:
            if isinstance(piece, int):
                plain = max(plain, piece)
            elif isinstance(piece, bytes):
                masks.append(np.frombuffer(piece, np.uint8))
            elif len(piece) > _SMALL_PIECE:
                large.append(piece)
            else:
                few += piece
        mask = bytearray(self._union(frozenset(large)))
        set_bits(mask, few, True)
        for more in [*masks, plain_up_to(self.vocabulary, plain)] if plain else masks:
            bits = np.frombuffer(mask, np.uint8)
            bits |= more
        return mask

    def _union(self, pieces: frozenset[frozenset[int]]) -> bytes:
        if (mask := self._masks.get(pieces)) is None:
            flags = np.zeros(len(self.vocabulary.tokens), np.bool_)
            flags[np.fromiter(chain.from_iterable(pieces), np.intp)] = True
            mask = bytes(from_flags(flags))
            self._grow(len(mask) + _BYTES_PER_ITEM * (5 + len(pieces)))
            self._masks[pieces] = mask
        return mask

    def _split(self, terminal: Node, tails: Tails) -> Split | None:
        """Walks the trie and the terminal's derivatives together."""
        trie, inside, ends = tails.trie, set[int](), []
        pending = [(terminal, point) for point in tails.points]
        made = current_arena().nodes
        most_made = len(made) + _MOST_NODES
        for node, parent in pending:
            if len(pending) > _MOST_STEPS or len(made) > most_made:
                return None
            for byte in first_bytes(node).intersection(trie.next_bytes(parent)):
                if (rest := node.next.get(byte) or derive(node, byte)) is EMPTY:
                    continue
                point = trie.child(parent, byte)
                if rest.nullable:
                    ends.append(point)
                if rest is not EPSILON:
                    inside.update(trie.tokens(point))
                    pending.append((rest, point))
        self._grow(_BYTES_PER_ITEM * len(inside))
        return Split((frozenset(inside),), self.tails(trie, ends))

    def _split_string(self, shape: StringShape, tails: Tails) -> Split | None:
        # Plain tokens need no walk, and they are nearly all.
        is_whole = shape.is_open and tails is self.whole
        trie = self._odd_tokens if is_whole else tails.trie
        start = tails if shape.is_open else self._after_byte(tails, QUOTE)
        character = fingerprint(shape.character)
        assert start is not None and character is not None
        if (key := (character.key, start, shape.is_open)) not in self._walks:
            walk = walk_string(shape.character, trie, start.points)
            self._grow(_BYTES_PER_ITEM * (10 + (2 * len(walk.all_inside) + 3 * len(walk.endings) if walk else 0)))
            self._walks[key] = walk
        if (walk := self._walks[key]) is None:
            return None
        high = min(shape.high or self.vocabulary.longest, self.vocabulary.longest)
        inside = [walk.all_inside] if shape.high is None else [each for n, each in walk.inside.items() if n <= high]
        entered: list[Piece] = [high] if is_whole else [] if shape.is_open else [start.ended]
        endings = [ending for ending in walk.endings if shape.low <= ending.characters <= high]
        return Split((*inside, *entered), self.tails(trie, [ending.point for ending in endings]), endings)

    def _after_byte(self, tails: Tails, byte: int) -> Tails | None:
        if byte not in tails.next_bytes:
            return None
        if (key := (tails, byte)) not in self._after:
            children = {tails.trie.child(point, byte) for point in tails.points} - {NOWHERE}
            self._grow(2 * _BYTES_PER_ITEM)
            self._after[key] = self.tails(tails.trie, children)
        return self._after[key]

    def _grow(self, size: int) -> None:
        """What is common is soon learnt again, so a full table just starts over. What it gave out stays valid."""
        if self.size > self._capacity:
            self._tails, self._splits, self._walks, self._after, self._masks, self.size = {}, {}, {}, {}, {}, 0
            self._tables = {}
        self.size += size
        # The plan that asked keeps the piece alive after that.
        current_arena().other_bytes += size


def _are_many(tails: Tails, entering: frozenset[int]) -> bool:
    trie, count = tails.trie, 0
    for point in tails.points:
        for byte in entering.intersection(trie.next_bytes(point)):
            if (count := count + trie.sizes[trie.child(point, byte)]) > _FEW_TOKENS:
                return True
    return False
