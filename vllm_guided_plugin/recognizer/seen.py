"""A seen set: the free keys of one object or the unique items of one array, as far as an output has written them."""

from typing import Final, final

from . import numbers, sorted_texts
from .atoms import ATOMS, QUOTE, Path, canonical, flattened, is_compound, unescaped

_MOST_RECENT: Final = 16
_MOST_REMEMBERED: Final = 500
_SHORT_PREFIX: Final = 2
_HASH_BITS: Final = (1 << 56) - 1


@final
class _Member:
    """A finished member, without needless escapes. What it is compared by is worked out when that is called for."""

    __slots__ = ("_atoms", "_paths", "_value", "brackets", "is_key", "text")

    def __init__(self, text: bytes, *, is_key: bool) -> None:
        self.text, self.is_key = text, is_key
        # Equal values have as many, which is far quicker to find out.
        self.brackets: int = text.count(b"[") + text.count(b"{") if is_compound(text) else 0
        self._value: bytes | None = None
        self._atoms: list[bytes] | None = None
        self._paths: dict[Path, bytes] | None = None

    def value(self) -> bytes:
        if self._value is None:
            self._value = self.text if self.is_key else canonical(self.text)
        return self._value

    def atoms(self) -> list[bytes]:
        """A key is one atom, even one without quotes that has spaces in it."""
        if self._atoms is None:
            if self.is_key or self.text[0] == QUOTE:
                self._atoms = [self.text]
            else:
                found: list[bytes] = ATOMS.findall(self.text)
                self._atoms = [numbers.filed(atom) if numbers.starts_as_number(atom) else atom for atom in found]
        return self._atoms

    def paths(self) -> dict[Path, bytes]:
        if self._paths is None:
            self._paths = flattened(self.text).whole if is_compound(self.text) else {}
        return self._paths


@final
class _Index:
    """Members with their values and sorted atoms."""

    __slots__ = ("_next_bytes", "atoms", "members", "values")

    def __init__(self, members: tuple[_Member, ...], values: frozenset[bytes], atoms: list[bytes]) -> None:
        self.members, self.values, self.atoms = members, values, atoms
        self._next_bytes: dict[bytes, list[int]] = {}

    def next_bytes(self, prefix: bytes) -> list[int]:
        if (found := self._next_bytes.get(prefix)) is None:
            found = sorted_texts.next_bytes(self.atoms, prefix)
            if len(prefix) <= _SHORT_PREFIX:
                self._next_bytes[prefix] = found
        return found


@final
class SeenSet:
    """An immutable set of members. One is made for each that is tried, so all but the `recent` ones are shared."""

    __slots__ = ("_atoms", "_rivalled", "_settled", "hash", "older", "recent", "size")

    def __init__(self, older: _Index, recent: tuple[_Member, ...], hash: int) -> None:
        self.older, self.recent, self.hash = older, recent, hash
        self.size = len(older.members) + len(recent)
        self._atoms: list[bytes] | None = None
        self._settled: SeenSet | None = None
        self._rivalled: dict[bytes, bool] | None = None

    def equals(self, other: "SeenSet") -> bool:
        if self is other:
            return True
        if self.older is not other.older or self.size != other.size:
            return False
        return all(ours.text == theirs.text for ours, theirs in zip(self.recent, other.recent))  # noqa: B905

    def plus(self, text: bytes, *, is_key: bool) -> "SeenSet | None":
        """None if the member is a repeat."""
        member = _Member(unescaped(text), is_key=is_key)
        if self.older.members and member.value() in self.older.values:
            return None
        if any(member.brackets == each.brackets and member.value() == each.value() for each in self.recent):
            return None
        return SeenSet(
            self.older, (*self.recent, member), (self.hash << 1 ^ hash(member.text) & _HASH_BITS) & _HASH_BITS
        )

    def settled(self) -> "SeenSet":
        """The same members, with room for more recent ones."""
        if len(self.recent) < _MOST_RECENT:
            return self
        if self._settled is None:
            older = self.older
            values = older.values.union([member.value() for member in self.recent])
            fresh = [atom for atom in self._recent_atoms() if not sorted_texts.has_text(older.atoms, atom)]
            self._settled = SeenSet(
                _Index(older.members + self.recent, values, sorted(older.atoms + fresh)), (), self.hash
            )
        return self._settled

    def has_atom(self, atom: bytes) -> bool:
        return sorted_texts.has_text(self._recent_atoms(), atom) or sorted_texts.has_text(self.older.atoms, atom)

    def has_prefix(self, prefix: bytes) -> bool:
        """Whether an atom that starts in this way could turn out to be one of an earlier member."""
        recent, older = self._recent_atoms(), self.older.atoms
        if sorted_texts.has_prefix(recent, prefix) or sorted_texts.has_prefix(older, prefix):
            return True
        return numbers.starts_as_number(prefix) and (
            numbers.may_equal(prefix, recent) or numbers.may_equal(prefix, older)
        )

    def next_bytes(self, prefix: bytes) -> list[int]:
        """The bytes with which its strings, words and keys go on after the prefix. Some may come twice."""
        found = sorted_texts.next_bytes(self._recent_atoms(), prefix)
        return found + self.older.next_bytes(prefix) if self.older.members else found

    def has_rival(self, text: bytes, *, is_key: bool) -> bool:
        """Whether a member that starts with this text could still turn out to be a repeat."""
        if not self.size or not text:
            return self.size > 0
        if is_key or not is_compound(text):
            return self.has_prefix(unescaped(text))
        if self._rivalled is None or len(self._rivalled) > _MOST_REMEMBERED:
            self._rivalled = {}
        if (found := self._rivalled.get(text)) is None:
            found = self._rivalled[text] = self._has_compound_rival(unescaped(text))
        return found

    def _has_compound_rival(self, text: bytes) -> bool:
        if any(member.text.startswith(text) for member in self.recent):
            return True
        whole, last_path, unfinished = flattened(text)
        rivals = [member.paths() for member in self.older.members + self.recent]
        for path, atom in whole.items():
            rivals = [paths for paths in rivals if paths.get(path) == atom]
        if not unfinished:
            return len(rivals) > 0
        atoms = [paths[last_path] for paths in rivals if last_path in paths]
        if numbers.starts_as_number(unfinished):
            return numbers.may_equal(unfinished, sorted(atoms))
        return any(atom.startswith(unfinished) for atom in atoms)

    def _recent_atoms(self) -> list[bytes]:
        if self._atoms is None:
            self._atoms = sorted({atom for member in self.recent for atom in member.atoms()})
        return self._atoms


NOTHING_SEEN: Final = SeenSet(_Index((), frozenset(), []), (), 0)
