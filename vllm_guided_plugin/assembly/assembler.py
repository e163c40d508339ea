"""Puts a mask together by following the tails of all tokens from terminal to terminal."""

from collections.abc import Iterable
from typing import NamedTuple

from ..language.arena import current_arena
from ..language.nodes import Node, text
from ..recognizer.grammars import GrammarRecognizer
from ..recognizer.horizon import near
from ..recognizer.ledgers import Ledger
from ..recognizer.names import Prefix
from ..recognizer.parses import Head, Stack
from ..recognizer.recognizer import Recognizer
from .pieces import Piece, Pieces, Tails
from .terminals import first_bytes, has_text, is_free_key, literals

# A parse without its memory, which is the repeat guard's business.
Place = tuple[Head, Stack, Ledger]
# Past this many points, a literal is walked as any other terminal is, and the result is shared.
_MANY_POINTS = 2000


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

    inside: list[Piece]
    spellings: list[_Spelling]
    exits: list[_Exit]


_NO_PASSAGE = _Passage([], [], [])


def assembler_for(recognizer: Recognizer, pieces: Pieces) -> "Assembler":
    return (GrammarAssembler if isinstance(recognizer, GrammarRecognizer) else Assembler)(recognizer, pieces)


class Assembler:
    """For one plan. Call it inside the plan's arena."""

    def __init__(self, recognizer: Recognizer, pieces: Pieces) -> None:
        self.recognizer, self.pieces = recognizer, pieces
        self._passages: dict[tuple[Head, Tails], _Passage] = {}

    def clear(self) -> None:
        self._passages = {}

    def assembled(self, places: Iterable[Place]) -> bytearray:
        """The tokens that one of these parses takes."""
        recognizer, passages, whole = self.recognizer, self._passages, self.pieces.whole
        pieces: set[Piece] = set()
        left: set[tuple[Stack, Ledger, Tails]] = set()
        pending = [(self._passage(head, whole), head, stack, ledger) for head, stack, ledger in places]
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
        if (passage := self._passages.get((head, tails))) is None:
            passage = self._passages[head, tails] = self._new_passage(head, tails)
            is_own = passage is not _NO_PASSAGE
            current_arena().other_bytes += 150 + (400 + 200 * len(passage.spellings) if is_own else 0)
        return passage

    def _new_passage(self, head: Head, tails: Tails) -> _Passage:
        if type(head) is Prefix:
            return self._through_names(head, tails)
        if isinstance(head, bytes) and len(tails.points) <= _MANY_POINTS:
            return self._through_literals([head], tails) if head[0] in tails.next_bytes else _NO_PASSAGE
        terminal = text(head) if isinstance(head, bytes) else head
        if not isinstance(terminal, Node) or tails.next_bytes.isdisjoint(first_bytes(terminal)):
            return _NO_PASSAGE
        if terminal.boolean and is_free_key(terminal) and len(tails.points) <= _MANY_POINTS:
            return self._through_free_key(terminal, tails)
        if len(tails.points) <= _MANY_POINTS and (texts := literals(terminal)):
            return self._through_literals(texts, tails)
        splits = self.pieces.split(near(terminal, self.recognizer.horizon), tails)
        return _Passage([split.inside for split in splits], [], [_Exit(each.beyond) for each in splits if each.beyond])

    def _through_literals(self, texts: list[bytes], tails: Tails) -> _Passage:
        tokens, points = self.pieces.split_literals(texts, tails)
        beyond = self.pieces.tails(tails.trie, points)
        return _Passage([frozenset(tokens)], [], [_Exit(beyond)] if beyond else [])

    def _through_names(self, prefix: Prefix, tails: Tails) -> _Passage:
        entries_of: dict[frozenset[int], int] = {}
        exits = []
        for spelling, entry in prefix.names:
            if spelling[prefix.length] not in tails.next_bytes:
                continue
            inside, ends = self.pieces.split_literals([spelling[prefix.length :]], tails)
            if tokens := frozenset(inside):
                entries_of[tokens] = entries_of.get(tokens, 0) | 1 << entry
            if ends and (beyond := self.pieces.tails(tails.trie, ends)):
                exits.append(_Exit(beyond, entry))
        spellings = [_Spelling(*each) for each in entries_of.items()]
        return _Passage([], spellings, exits) if spellings or exits else _NO_PASSAGE

    def _through_free_key(self, key: Node, tails: Tails) -> _Passage:
        """A key that is unfinished can always become a new one, so only its endings have to be checked."""
        string, *excluded = key.parts
        ((inside, beyond, endings),) = self.pieces.split(string, tails)
        starts = frozenset[int]().union(*map(first_bytes, excluded))
        suspects = [ending for ending in endings if ending.text[0] in starts]
        if named := {point for data, point in suspects if any([has_text(names, data) for names in excluded])}:
            beyond = self.pieces.tails(tails.trie, {ending.point for ending in endings} - named)
        return _Passage([inside], [], [_Exit(beyond)] if beyond else [])


class GrammarAssembler(Assembler):
    """For Lark and GBNF, where many ways lead to the same tails. Their stacks are merged before they go on."""

    def assembled(self, places: Iterable[Place]) -> bytearray:
        recognizer, whole = self.recognizer, self.pieces.whole
        assert isinstance(recognizer, GrammarRecognizer)
        pieces: set[Piece] = set()
        done: dict[Tails, set[Stack]] = {}
        begun = [(head, stack, whole) for head, stack, _ in places if isinstance(head, Node)]
        ended = {whole: {stack for head, stack, _ in begun if head.nullable}}
        while begun:
            current_arena().deadline.check()
            for head, stack, tails in begun:
                inside, _, exits = self._passage(head, tails)
                pieces.update(inside)
                for beyond, _ in exits:
                    pieces.add(beyond.ended)
                    ended.setdefault(beyond, set()).add(stack)
            begun = []
            for tails, stacks in ended.items():
                if tails.next_bytes and (fresh := stacks - done.setdefault(tails, set())):
                    done[tails] |= fresh
                    following = recognizer.terminals(recognizer.stacks.either(fresh), tails.next_bits)
                    begun += [(terminal, stack, tails) for terminal, stack in following]
            ended = {}
        return self.pieces.mask(pieces)
