"""Finds the tokens that a grammar allows but that would repeat a key or a unique item, at once or unavoidably.

Trying every token would take a second. A token is only tried if it goes on spelling an earlier member, starts to
spell one, or commits the output to another member where they may have run out.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from ..language.automata import shortest
from ..language.nodes import Node
from ..vocabulary import Vocabulary
from .memory import REPEATED, first_atom, open_atom
from .search import can_finish, can_take_any_text
from .spellings import Spellings
from .threads import Cursor, Head, Threads

# Tokens that can repeat a member with no help from earlier ones, and those that can use up the last one.
_TWO_KEYS = rb'".*:.*,.*".'
_WHOLE_MEMBER = rb'".*".*,|\[.*,'
# Within a string: tokens that leave it for the next member, and those that also begin that member.
_LEAVES_FOR_NEXT = rb'".*,'
_BEGINS_NEXT = rb'".*,\s*\S'
# Outside strings: tokens that may finish a member without adding anything that tells it from the others.
_PUNCTUATION = rb'\A(?!\s+\Z|\d+\Z)[^"]*"?\Z|".*,\s*\S'
_COMMA = rb","
_FEW = 2000


class Guard:
    """`can_run_out` says whether the grammar has unique items, or an object with only a few possible keys."""

    def __init__(self, cursor: Cursor, vocabulary: Vocabulary, can_run_out: bool) -> None:
        self.cursor, self.vocabulary = cursor, vocabulary
        self.can_run_out = can_run_out
        self.always = [p for p in (_TWO_KEYS, *[_WHOLE_MEMBER] * can_run_out) if len(vocabulary.matching(p))]

    @staticmethod
    def warm(vocabulary: Vocabulary) -> None:
        """Build the indexes now, so that no decoding step has to."""
        for pattern in (_TWO_KEYS, _WHOLE_MEMBER, _LEAVES_FOR_NEXT, _BEGINS_NEXT, _PUNCTUATION, _COMMA):
            vocabulary.matching(pattern)
        _spellings(vocabulary, b"")
        _spellings(vocabulary, b'"')
        _string_starts(vocabulary)

    @staticmethod
    def tries_every_token(mask: bytes) -> bool:
        """After a repeat the engine still follows the reading that made it, so any of its tokens may be wrong."""
        return len(_allowed(mask)) <= _FEW

    def is_idle(self, threads: Threads) -> bool:
        """No member has been written, and no single token can make a repeat."""
        return not (self.always or any([memory and (memory.has_seen or self.can_run_out) for _, _, memory in threads]))

    def forbidden(self, threads: Threads, mask: bytes) -> list[int]:
        patterns = set(self.always)
        suspects: set[int] = set()
        walks: set[tuple[Spellings, bytes, Spellings]] = set()
        for thread in threads:
            head, _, memory = thread
            if memory is None or not (memory.has_seen or self.can_run_out):
                continue
            if memory is REPEATED:
                suspects.update(_allowed(mask).tolist() if self.tries_every_token(mask) else ())
                continue
            for scope, seen, *_ in memory.scopes():
                is_tight = seen.count + 2 >= scope.room
                if not scope.keyed or is_tight:
                    if not _is_in_string(head):
                        patterns |= {_PUNCTUATION, _COMMA} if is_tight else {_PUNCTUATION}
                    else:
                        patterns.add(_LEAVES_FOR_NEXT if is_tight else _BEGINS_NEXT)
                if seen.count:
                    suspects.update(self._openers(seen.older_atoms), self._openers(seen.recent_atoms))
            for _, seen, text, *_ in memory.at_risk():
                # A token that stays in a free string is always safe, which leaves only those with a quote.
                among = _spellings(self.vocabulary, b'"' if can_take_any_text(thread) else b"")
                walks.update((atoms, open_atom(text or b""), among) for atoms in (seen.older_atoms, seen.recent_atoms))
        for walk in walks:
            suspects.update(self._followers(*walk))
        for pattern in patterns:
            suspects.update(_allowed_matching(self.vocabulary, pattern, mask))
        tokens, cursor = self.vocabulary.tokens, self.cursor
        return [
            token
            for token in suspects
            if mask[token >> 3] >> (token & 7) & 1
            and tokens[token]
            and not can_finish(cursor, cursor.after(threads, tokens[token]))
        ]

    def _followers(self, atoms: Spellings, written: bytes, among: Spellings) -> Iterator[int]:
        """The tokens that go on spelling one of `atoms`. Only branches that both have are walked."""
        ids, pending = self.vocabulary.ids, [written]
        while pending:
            for longer in atoms.branches(pending.pop()):
                if not among.has_prefix(rest := longer[len(written) :]):
                    continue
                pending.append(longer)
                for token in among.starting_with(rest) if atoms.first_from(longer) == longer else [rest]:
                    yield from ids.get(token, ())

    def _openers(self, atoms: Spellings) -> list[int]:
        """The tokens in which a quote begins the spelling of an earlier string."""
        if atoms.openers is None:
            starts = _string_starts(self.vocabulary)
            candidates = [pair for two in atoms.branches(b'"') for pair in starts.get(two, ())]
            atoms.openers = [id for start, id in candidates if atoms.has_prefix(start)]
        return atoms.openers


@lru_cache(maxsize=16)
def _spellings(vocabulary: Vocabulary, holding: bytes) -> Spellings:
    return Spellings(sorted(token for token in vocabulary.ids if holding in token))


@lru_cache(maxsize=8)
def _string_starts(vocabulary: Vocabulary) -> dict[bytes, list[tuple[bytes, int]]]:
    starts: dict[bytes, list[tuple[bytes, int]]] = {}
    for id in vocabulary.matching(b'".').tolist():
        token = vocabulary.tokens[id]
        for index in (index for index, byte in enumerate(token[:-1]) if byte == ord('"')):
            starts.setdefault(token[index : index + 2], []).append((first_atom(token[index:]), id))
    return starts


def _allowed(mask: bytes) -> npt.NDArray[np.int64]:
    return np.flatnonzero(np.unpackbits(np.frombuffer(mask, np.uint8), bitorder="little"))


@lru_cache(maxsize=128)
def _allowed_matching(vocabulary: Vocabulary, pattern: bytes, mask: bytes) -> list[int]:
    ids = vocabulary.matching(pattern)
    return ids[np.frombuffer(mask, np.uint8)[ids >> 3] >> (ids & 7) & 1 == 1].tolist()


def _is_in_string(head: Head) -> bool:
    """Right after a backslash this may say no, which only makes for more suspects."""
    rest = (shortest(head) if isinstance(head, Node) else head) or b""
    return rest.endswith(b'"') and (len(rest) == 1 or not rest.startswith(b'"'))
