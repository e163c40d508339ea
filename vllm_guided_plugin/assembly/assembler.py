"""Puts a mask together by following the tails of all tokens from terminal to terminal, with the parses' ledgers."""

from collections.abc import Iterable
from typing import NamedTuple

from ..language.arena import current_arena
from ..language.derivatives import derive
from ..language.nodes import Node
from ..recognizer.horizon import near
from ..recognizer.ledgers import Ledger
from ..recognizer.names import Prefix
from ..recognizer.parses import Head, Stack
from ..recognizer.recognizer import Recognizer
from .pieces import NOTHING, Piece, Pieces, Tails
from .quotes import holds_excerpt
from .strings import QUOTE
from .terminals import first_bytes, has_text, is_free_key, literals, string_shape

# A parse without its memory, which is the repeat guard's business.
Place = tuple[Head, Stack, Ledger]


class _Spelling(NamedTuple):
    """Tokens that stop inside a name, and the set of the entries that they can go on to."""

    tokens: frozenset[int]
    entries: int


class _Exit(NamedTuple):
    """What is left of the tokens at the end of a terminal or, with an `entry`, of that one's name."""

    tails: Tails
    entry: int | None = None


class _Passage(NamedTuple):
    """How some tails go through one terminal."""

    inside: tuple[Piece, ...]
    spellings: list[_Spelling]
    exits: list[_Exit]


_NO_PASSAGE = _Passage(NOTHING.inside, [], [])


class _NeedsEngineError(Exception):
    pass


class Assembler:
    """For one plan. Call it inside the plan's arena. If it `is_unaided`, it leaves no terminal to an engine."""

    def __init__(self, recognizer: Recognizer, pieces: Pieces, *, is_unaided: bool = False) -> None:
        self.recognizer, self.pieces, self.is_unaided = recognizer, pieces, is_unaided
        self._passages: dict[tuple[Head, Tails], _Passage | None] = {}

    def clear(self) -> None:
        self._passages = {}

    def assembled(self, places: Iterable[Place]) -> bytearray | None:
        """The tokens that one of these live parses takes. None if a token gets into a terminal that needs an engine."""
        try:
            return self._assembled(places)
        except (_NeedsEngineError, RecursionError):
            return None

    def _assembled(self, places: Iterable[Place]) -> bytearray:
        recognizer, passages, whole = self.recognizer, self._passages, self.pieces.whole
        pieces: set[Piece] = set()
        left: set[tuple[Stack, Ledger, Tails]] = set()
        pending = [
            (passages.get((head, whole)) or self._passage(head, whole), head, stack, ledger)
            for head, stack, ledger in places
        ]
        for (inside, spellings, exits), head, stack, ledger in pending:
            pieces.update(inside)
            for tokens, entries in spellings:
                if ledger.admits(entries):
                    pieces.add(tokens)
            for tails, entry in exits:
                below, moved = stack, ledger
                if entry is not None:
                    assert type(head) is Prefix
                    if not (moved := ledger.after(entry)).is_live:
                        continue
                    below = recognizer.after_name(head.roster, entry, stack)
                pieces.add(tails.ended)
                if not tails.next_bytes or (way := (below, moved, tails)) in left:
                    continue
                left.add(way)
                if not len(left) % 64:
                    current_arena().deadline.check()
                for next_head, next_stack, events, _ in below.starts or recognizer.starts(below):
                    passage = passages.get((next_head, tails)) or self._passage(next_head, tails)
                    if passage is not _NO_PASSAGE:
                        next_ledger = moved
                        for event in events:
                            next_ledger = next_ledger.after(event)
                        if next_ledger.is_live:
                            pending.append((passage, next_head, next_stack, next_ledger))
        return self.pieces.mask(pieces)

    def _passage(self, head: Head, tails: Tails) -> _Passage:
        if (key := (head, tails)) not in self._passages:
            passage = self._passages[key] = self._new_passage(head, tails) or self._unaided_passage(head, tails)
            is_own = passage is not None and passage is not _NO_PASSAGE
            current_arena().other_bytes += 150 + (400 + 200 * len(passage.spellings) if passage and is_own else 0)
        if (passage := self._passages[key]) is None:
            raise _NeedsEngineError
        return passage

    def _new_passage(self, head: Head, tails: Tails) -> _Passage | None:
        if type(head) is Prefix:
            return self._through_names(head, tails)
        if isinstance(head, bytes):
            return self._through_literals([head], tails) if head[0] in tails.next_bytes else _NO_PASSAGE
        if not isinstance(head, Node) or tails.next_bytes.isdisjoint(first_bytes(head)):
            return _NO_PASSAGE
        if self.is_unaided and holds_excerpt(head):
            return None
        if head.boolean:
            return self._through_free_key(head, tails) if is_free_key(head) else None
        if texts := literals(head):
            return self._through_literals(texts, tails)
        if (split := self.pieces.split(near(head, self.recognizer.horizon), tails)) is None:
            return None
        return _Passage(split.inside, [], [_Exit(split.beyond)] if split.beyond else [])

    def _unaided_passage(self, head: Head, tails: Tails) -> _Passage | None:
        if not self.is_unaided or not isinstance(head, Node):
            return None
        splits = self.pieces.split_unaided(near(head, self.recognizer.horizon), tails)
        inside = tuple([piece for split in splits for piece in split.inside])
        return _Passage(inside, [], [_Exit(split.beyond) for split in splits if split.beyond])

    def _through_literals(self, texts: list[bytes], tails: Tails) -> _Passage:
        tokens, points = set[int](), set[int]()
        for inside, ends in [self.pieces.split_literal(text, tails) for text in texts if text]:
            tokens.update(inside)
            points.update(ends)
        beyond = self.pieces.tails(tails.trie, points)
        return _Passage((frozenset(tokens),), [], [_Exit(beyond)] if beyond else [])

    def _through_names(self, prefix: Prefix, tails: Tails) -> _Passage:
        entries_of: dict[frozenset[int], int] = {}
        exits = []
        for spelling, entry in prefix.names:
            inside, ends = self.pieces.split_literal(spelling[prefix.length :], tails)
            if tokens := frozenset(inside):
                entries_of[tokens] = entries_of.get(tokens, 0) | 1 << entry
            if ends and (beyond := self.pieces.tails(tails.trie, ends)):
                exits.append(_Exit(beyond, entry))
        spellings = [_Spelling(*each) for each in entries_of.items()]
        return _Passage(NOTHING.inside, spellings, exits) if spellings or exits else _NO_PASSAGE

    def _through_free_key(self, key: Node, tails: Tails) -> _Passage | None:
        """A key that is unfinished can always become a new one, so only its endings have to be checked."""
        string, *excluded = key.parts
        if (split := self.pieces.split(string, tails)) is None:
            return None
        beyond, shape = split.beyond, string_shape(string)
        rests = excluded if shape and shape.is_open else [derive(names, QUOTE) for names in excluded]
        starts = frozenset[int]().union(*map(first_bytes, rests))
        suspects = [ending for ending in split.endings if ending.text[0] in starts]
        named = {point for text, _, point in suspects if any([has_text(rest, text) for rest in rests])}
        if beyond and named:
            beyond = self.pieces.tails(beyond.trie, beyond.points - named)
        return _Passage(split.inside, [], [_Exit(beyond)] if beyond else [])
