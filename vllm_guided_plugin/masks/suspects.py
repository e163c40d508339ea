"""Tokens whose fate may depend on what an output has seen, indexed by the text that they add to a member.

Only a token that spells an atom of an earlier member can repeat it, so a seen set picks the few that are worth trying.
"""

import re
from functools import lru_cache
from typing import Final, final

from ..bitmasks import allowed_tokens, allows, difference
from ..memory import Cached
from ..recognizer import numbers
from ..recognizer.atoms import ATOMS, BACKSLASH, QUOTE, ends_in_escape, unescaped
from ..recognizer.seen import SeenSet
from ..recognizer.sorted_texts import first_from
from ..vocabulary import Vocabulary
from .quotes import holding

# Tokens of which one stands for all.
Group = list[int]

_STRING_OR_GAP: Final = re.compile(rb'("[^"]*"?)|(?<!\d)\s+|(\s)\s*')
_LETTER_OR_ESCAPE: Final = re.compile(rb"[A-Za-z\\]")
_IN_NUMBER: Final = b"+-.0123456789Ee"
_NUMBER_STARTS: Final = list(b"-0123456789")
# With more tokens, inside a string and outside, an index of the whole vocabulary serves in place of one of their own.
_FEW_IN_STRING: Final = 64
_FEW: Final = 3000


@final
class Index(Cached):
    """Sorted `texts`, each with the tokens that write it."""

    def __init__(self, entries: list[tuple[bytes, Group]]) -> None:
        entries.sort()
        self.texts, self.groups = [text for text, _ in entries], [group for _, group in entries]

    def spellers(self, written: bytes, seen: SeenSet, *, is_key: bool) -> list[Group]:
        """The tokens after which an atom that has been `written` so far could still be one of the seen set's."""
        found: list[Group] = []
        self._descend(0, len(self.texts), 0, written, seen, found, is_key=is_key)
        return found

    def _descend(
        self, low: int, high: int, depth: int, written: bytes, seen: SeenSet, found: list[Group], *, is_key: bool
    ) -> None:
        texts, atom = self.texts, unescaped(written)
        if depth and seen.has_atom(atom):
            found += self.groups[low:high]
            return
        while low < high and len(texts[low]) == depth:
            found.append(self.groups[low])
            low += 1
        if low == high:
            return
        if ends_in_escape(written):
            ways = list(range(128))
        elif not is_key and numbers.starts_as_number(atom):
            found += [self.groups[index] for index in range(low, high) if texts[index][depth] not in _IN_NUMBER]
            ways = list(_IN_NUMBER)
        else:
            ways = seen.next_bytes(atom) + ([BACKSLASH] if atom else [] if is_key else _NUMBER_STARTS)
        for index, byte in enumerate(ways):
            first = first_from(texts, low, high, depth, byte)
            if first < high and texts[first][depth] == byte and ways.index(byte) == index:
                longer = written + texts[first][depth : depth + 1]
                if seen.has_prefix(unescaped(longer)):
                    end = first_from(texts, first, high, depth, byte + 1)
                    self._descend(first, end, depth + 1, longer, seen, found, is_key=is_key)


@final
class Suspects:
    """Some tokens. `in_string` tells whether they are written inside a JSON string, and is None if that is unknown."""

    def __init__(self, vocabulary: Vocabulary, mask: bytes, *, in_string: bool | None) -> None:
        self.vocabulary, self.mask, self.in_string = vocabulary, mask, in_string
        self.count = int.from_bytes(mask).bit_count()
        self._groups: list[Group] | None = None
        self._from_start: Index | None = None
        self._from_atom: Index | None = None
        self._without_atom: list[Group] = []

    def groups(self) -> list[Group]:
        """All of them, in groups that differ only in JSON's whitespace."""
        if self._groups is None:
            groups: dict[bytes, Group] = {}
            for token in allowed_tokens(self.mask).tolist():
                data = self.vocabulary.tokens[token]
                if self.in_string is not None and not _LETTER_OR_ESCAPE.search(data):
                    data = _STRING_OR_GAP.sub(_without_gap, b'"' + data if self.in_string else b"0" + data)
                else:
                    data = b"\\" + data
                groups.setdefault(data, []).append(token)
            self._groups = list(groups.values())
        return self._groups

    def going_on(self, written: bytes, seen: SeenSet, *, is_key: bool) -> list[Group]:
        """Those that may be repeats, where an atom or a key is open."""
        is_many = self.count > (_FEW if self.in_string is False else _FEW_IN_STRING)
        if self._from_start is None:
            if is_many:
                all_have_quotes = not any(difference(self.mask, holding(self.vocabulary, 1 << QUOTE)))
                self._from_start = whole_index(self.vocabulary, b'"' if all_have_quotes else b"")
            else:
                self._from_start = Index([(self.vocabulary.tokens[group[0]], group) for group in self.groups()])
        found = self._from_start.spellers(written, seen, is_key=is_key)
        return [group for group in found if allows(self.mask, group[0])] if is_many else found

    def beginning(self, seen_sets: list[SeenSet]) -> list[Group]:
        """Those that may be repeats, where the member's next atom is still to begin."""
        if self._from_atom is None:
            starts = [(self._from_only_atom(self.vocabulary.tokens[group[0]]), group) for group in self.groups()]
            self._without_atom = [group for text, group in starts if not text]
            self._from_atom = Index([(text, group) for text, group in starts if text])
        found = list(self._without_atom)
        for seen in seen_sets:
            found += self._from_atom.spellers(b"", seen, is_key=False)
        return found

    def _from_only_atom(self, data: bytes) -> bytes:
        """A token's text from the one atom that it begins, if that is sure to be in the member. Otherwise nothing."""
        if self.in_string is None or (self.in_string and BACKSLASH in data):
            return b""
        rest = data.partition(b'"')[2] if self.in_string else data
        if len(atoms := list(ATOMS.finditer(rest))) != 1:
            return b""
        before, after = rest[: atoms[0].start()], rest[atoms[0].end() :]
        has_other_value = any(byte in b"]}" for byte in before) or any(byte in b"[{" for byte in after)
        return b"" if has_other_value else rest[len(before) :]


def _without_gap(found: re.Match[bytes]) -> bytes:
    """Only whitespace that ends a number tells anything."""
    return found[1] or (b" " if found[2] else b"")


@lru_cache(maxsize=16)
def whole_index(vocabulary: Vocabulary, held: bytes) -> Index:
    """Of all tokens that hold this text."""
    return Index([(text, tokens) for text, tokens in vocabulary.ids.items() if held in text])
