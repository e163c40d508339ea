"""What a guard remembers: the keys and unique items so far, in each object and array that is still open."""

import json
import re
from typing import Any, NamedTuple

from ..language.nodes import Scope
from .spellings import Spellings

# A JSON string, number or word, of which the last one in a text may be unfinished.
_ATOMS = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[-+.\w]++', re.S)
_WHOLE_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.S)
_MOST_RECENT = 16


class Seen:
    """The members of one scope: their values, and all the atoms that they were written with.

    The guard makes one for every member that it tries, so all but the most recent are shared and not copied.
    """

    __slots__ = ("count", "older", "older_atoms", "recent", "recent_atoms")

    def __init__(
        self, older: frozenset[object], older_atoms: Spellings, recent: tuple[object, ...], recent_atoms: Spellings
    ) -> None:
        self.older, self.older_atoms, self.recent, self.recent_atoms = older, older_atoms, recent, recent_atoms
        self.count = len(older) + len(recent)

    def plus(self, text: bytes, keyed: bool) -> "Seen | None":
        """None if the member is a repeat. Keys have one spelling each, so their bytes are their value."""
        value = text if keyed else _comparable(json.loads(text))
        if value in self.older or value in self.recent:
            return None
        if len(self.recent) == _MOST_RECENT:
            self.older_atoms = Spellings(sorted(self.older_atoms.ordered + self.recent_atoms.ordered))
            self.older, self.recent, self.recent_atoms = self.older.union(self.recent), (), _NO_ATOMS
        atoms = [text] if keyed else _ATOMS.findall(text)
        numbers = [atom.removesuffix(b".0") for atom in atoms if atom[-1:].isdigit()]
        recent_atoms = sorted({*self.recent_atoms.ordered, *atoms, *numbers, *(n + b".0" for n in numbers)})
        return Seen(self.older, self.older_atoms, (*self.recent, value), Spellings(recent_atoms))

    def has_prefix(self, prefix: bytes) -> bool:
        return self.recent_atoms.has_prefix(prefix) or self.older_atoms.has_prefix(prefix)


_NO_ATOMS = Spellings([])
NOTHING_SEEN = Seen(frozenset(), _NO_ATOMS, (), _NO_ATOMS)


class Memory(NamedTuple):
    """`text` is the member being written, if any.

    `writing` tells whether this or an outer scope has one, and `has_seen` whether any has a finished member.
    """

    scope: Scope
    seen: Seen
    text: bytes | None
    outer: "Memory | None"
    writing: bool
    has_seen: bool

    def written(self, data: bytes) -> "Memory":
        scope, seen, text, outer, _, has_seen = self
        if outer is not None and outer.writing:
            outer = outer.written(data)
        return Memory(scope, seen, None if text is None else text + data, outer, True, has_seen)

    def scopes(self) -> list["Memory"]:
        found = [self]
        while (outer := found[-1].outer) is not None:
            found.append(outer)
        return found

    def at_risk(self) -> list["Memory"]:
        """The scopes whose unfinished member could still turn out to be a repeat."""
        return [
            memory
            for memory in (self.scopes() if self.writing and self.has_seen else ())
            if memory.text is not None
            and memory.seen.count
            and all(map(memory.seen.has_prefix, _ATOMS.findall(memory.text)))
        ]


# The memory of a reading that has repeated a member. The engine cannot know, and goes on following it.
REPEATED = Memory(Scope.__new__(Scope), NOTHING_SEEN, None, None, False, True)


def first_atom(text: bytes) -> bytes:
    return _ATOMS.findall(text)[0]


def open_atom(text: bytes) -> bytes:
    """The string, number or word in which `text` ends unfinished, or nothing."""
    atoms = _ATOMS.findall(text)
    return atoms[-1] if atoms and text.endswith(atoms[-1]) and not _WHOLE_STRING.fullmatch(atoms[-1]) else b""


def _comparable(value: Any) -> object:
    """JSON's equality: 1 and 1.0 are the same, 1 and true are not, and the order of keys is nothing."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return repr(value).encode() if isinstance(value, bool) else value
