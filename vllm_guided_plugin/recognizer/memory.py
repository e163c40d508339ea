"""A parse's memory: the free keys and unique items so far, in each object and array that is still open.

Members are compared by their atoms, which are the JSON strings, numbers and words that they are written with.
"""

import json
import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from ..language.arena import current_arena
from ..language.nodes import EPSILON, Node, Scope
from . import numbers
from .branches import Branch
from .spellings import Spellings

# What happens to a memory between terminals, besides the opening of a `Scope`.
END_SCOPE, END_MEMBER, START_MEMBER = (Node((), False, 0, False) for _ in range(3))
# The last atom in a text may be unfinished.
_ATOMS = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[-+.\w]++', re.S)
_PIECES = re.compile(_ATOMS.pattern + rb"|[\[\]{},]", re.S)
_WHOLE_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.S)
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u....|\\u(?![dD][89abAB])....|(\\(?:u[dD][89abAB].*|u.{0,3}|)\Z)|\\.", re.S)
_QUOTE = ord('"')
_MOST_RECENT = 16
_SHALLOW = 16
_MOST_REMEMBERED, _MOST_GROWN = 500, 200

# The keys and indexes that lead to an atom inside a member.
Path = tuple[bytes | int, ...]


@dataclass(eq=False, slots=True)
class Seen:
    """The finished members of one scope: their values, their atoms and, for arrays and objects, each atom by its path.

    One is made for every member that is tried, so all but the most recent values and atoms are shared and not copied.
    """

    older: frozenset[object]
    older_atoms: Spellings
    recent: tuple[object, ...]
    recent_atoms: Spellings
    compounds: tuple[dict[Path, bytes], ...]
    # Memos: the answers of `has_rival`, and the compounds that have each atom at each path, one bit for each.
    _rivalled: dict[bytes, bool] = field(default_factory=dict)
    _holders: dict[Path, dict[bytes, int]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.older) + len(self.recent)

    def plus(self, text: bytes, keyed: bool) -> "Seen | None":
        """None if the member is a repeat."""
        text = unescaped(text)
        value = text if keyed else _comparable(json.loads(text))
        if value in self.older or value in self.recent:
            return None
        atoms = {text} if keyed else {numbers.filed(a) if numbers.is_number(a) else a for a in _ATOMS.findall(text)}
        new = [atom for atom in atoms if atom not in self.older_atoms and atom not in self.recent_atoms]
        # Objects share most of their atoms, and the same `Spellings` keeps its memos.
        recent_atoms = Spellings(sorted(self.recent_atoms.ordered + new)) if new else self.recent_atoms
        compounds = (*self.compounds, _by_path(text)[0]) if text[:1] in b"[{" else self.compounds
        return Seen(self.older, self.older_atoms, (*self.recent, value), recent_atoms, compounds)

    def settled(self) -> "Seen":
        """The same members, with room for more recent ones."""
        atoms = Spellings(sorted(self.older_atoms.ordered + self.recent_atoms.ordered))
        return Seen(self.older.union(self.recent), atoms, (), _NO_ATOMS, self.compounds)

    def has_prefix(self, prefix: bytes) -> bool:
        """Whether an atom that starts in this way could turn out to be one of an earlier member."""
        recent, older = self.recent_atoms, self.older_atoms
        if recent.has_prefix(prefix) or older.has_prefix(prefix):
            return True
        return prefix[0] != _QUOTE and (numbers.may_equal(prefix, recent) or numbers.may_equal(prefix, older))

    @property
    def has_numbers(self) -> bool:
        return numbers.has_numbers(self.recent_atoms) or numbers.has_numbers(self.older_atoms)

    def has_rival(self, text: bytes) -> bool:
        """Whether a member that starts with this text could still turn out to be a repeat."""
        if not self.size:
            return False
        if (found := self._rivalled.get(text)) is None:
            if len(self._rivalled) > _MOST_REMEMBERED:
                self._rivalled.clear()
            found = self._rivalled[text] = self._has_rival(unescaped(text))
        return found

    def _has_rival(self, text: bytes) -> bool:
        # A key is one atom, even one without quotes that has spaces in it.
        if self.has_prefix(text):
            return True
        atoms = _ATOMS.findall(text)
        if text[:1] not in (b"[", b"{") or not all(map(self.has_prefix, atoms[-2:])):
            return all(map(self.has_prefix, atoms[-2:]))
        whole, last_path, unfinished = _by_path(text)
        rivals = -1
        for path, atom in whole.items():
            if not (rivals := rivals & self._at(path).get(atom, 0)):
                return False
        last = self._at(last_path).items() if unfinished else [(b"", rivals)]
        if numbers.is_number(unfinished):
            return any([rivals & holders and numbers.may_equal(unfinished, Spellings([n])) for n, holders in last])
        return any([rivals & holders and atom.startswith(unfinished) for atom, holders in last])

    def _at(self, path: Path) -> dict[bytes, int]:
        if (holders := self._holders.get(path)) is None:
            holders = self._holders[path] = {}
            for number, compound in enumerate(self.compounds):
                if (atom := compound.get(path)) is not None:
                    holders[atom] = holders.get(atom, 0) | 1 << number
        return holders


_NO_ATOMS = Spellings([])
_NOTHING_SEEN = Seen(frozenset(), _NO_ATOMS, (), _NO_ATOMS, ())


class Memory(NamedTuple):
    scope: Scope
    seen: Seen
    # The member being written, if any.
    text: bytes | None
    outer: "Memory | None"
    # Whether this or an outer scope has a member being written, and whether any has a finished one.
    is_writing: bool
    has_seen: bool

    @classmethod
    def inside(cls, outer: "Memory | None", scope: Scope, seen: Seen, text: bytes | None) -> "Memory":
        is_writing, has_seen = (outer.is_writing, outer.has_seen) if outer else (False, False)
        return cls(scope, seen, text, outer, is_writing or text is not None, has_seen or seen.size > 0)

    def written(self, data: bytes) -> "Memory":
        scope, seen, text, outer, _, has_seen = self
        if outer is not None and outer.is_writing:
            outer = outer.written(data)
        return Memory(scope, seen, None if text is None else text + data, outer, True, has_seen)

    def scopes(self, reach: float = math.inf) -> list["Memory"]:
        """The `reach` innermost ones, and on to the last with a member being written. Past a junction, all are in."""
        found = [self]
        while (outer := found[-1].outer) is not None and (len(found) < reach or outer.is_writing):
            found.append(outer)
        if type(junction := found[-1].scope) is _Junction:
            since = found.pop().text
            found += [m.written(since) if m.is_writing else m for m in junction.scopes] if since else junction.scopes
        return found

    def is_deeper_than(self, depth: int) -> bool:
        memory: Memory | None = self
        while memory is not None and depth:
            memory, depth = memory.outer, depth - 1
        return memory is not None

    def emptied(self) -> "Memory":
        """The same open scopes, as if they had no finished member."""
        scopes, memory = [], self
        while memory.outer is not None:
            scopes.append(memory)
            memory = memory.outer
        result = None
        for each in (memory, *reversed(scopes)):
            is_junction = type(each.scope) is _Junction
            result = each if is_junction else Memory.inside(result, each.scope, _NOTHING_SEEN, each.text)
        assert result is not None
        return result

    def at_risk(self) -> list["Memory"]:
        """The scopes whose unfinished member could still turn out to be a repeat."""
        scopes = self.scopes(1) if self.is_writing and self.has_seen else ()
        return [memory for memory in scopes if memory.text is not None and memory.seen.has_rival(memory.text)]


class _DeepMemory(Memory):
    """A memory that keeps its hash. A tuple's goes through all the outer ones each time, on the C stack."""

    def __init__(self, *_: object) -> None:
        self._hash = super().__hash__()

    def __hash__(self) -> int:
        return self._hash


class _Junction(Scope):
    """Stands for the memories of parses that were merged. Its own memory has the text that was written since."""

    __slots__ = ("branches", "scopes")

    def __init__(self, branches: tuple[Memory | None, ...]) -> None:
        super().__init__(EPSILON, True, 0)
        self.branches = branches
        inner = [memory for branch in branches if branch for memory in branch.scopes()]
        self.scopes = list(dict.fromkeys([Memory.inside(None, m.scope, m.seen, m.text) for m in inner]))


class Memories:
    """Moves memories on. Recent results are kept, so that parses which have seen the same members stay equal."""

    def __init__(self) -> None:
        self._grown: dict[tuple[Seen, bytes | None, bool], Seen | None] = {}
        self._junctions: dict[tuple[Memory | None, ...], Memory] = {}
        # A memo of `search.can_finish`.
        self.ways_out: dict[object, bytes] = {}

    def clear(self) -> None:
        self._grown, self._junctions, self.ways_out = {}, {}, {}

    def junction(self, branches: tuple[Memory | None, ...]) -> Memory | None:
        if not any(branches):
            return None
        if branches not in self._junctions:
            scope = _Junction(branches)
            is_writing, has_seen = any([m.is_writing for m in scope.scopes]), any([m.has_seen for m in scope.scopes])
            text = b"" if is_writing else None
            self._junctions[branches] = Memory(scope, _NOTHING_SEEN, text, None, is_writing, has_seen)
            current_arena().other_bytes += 600 + 150 * (len(branches) + len(scope.scopes))
        return self._junctions[branches]

    def after(self, memory: Memory | None, events: tuple[Node, ...]) -> tuple[Memory | None, bool]:
        """The memory after these events, and whether they finished a repeat."""
        for event in events:
            if type(event) is Scope:
                if memory is not None and memory.is_deeper_than(_SHALLOW):
                    memory = _DeepMemory(*memory)
                memory = Memory.inside(memory, event, _NOTHING_SEEN, None)
                continue
            if type(event) is Branch:
                memory = memory and _through(memory, event)
                continue
            assert memory is not None
            scope, seen, text, outer, _, has_seen = memory
            if event is END_SCOPE:
                memory = outer
            elif event is START_MEMBER:
                seen = (len(seen.recent) >= _MOST_RECENT and self._grow(seen, None, scope.keyed)) or seen
                memory = Memory(scope, seen, b"", outer, True, has_seen)
            elif grown := self._grow(seen, text, scope.keyed):
                memory = Memory(scope, grown, None, outer, outer is not None and outer.is_writing, True)
            else:
                return None, True
        return memory, False

    def _grow(self, seen: Seen, text: bytes | None, keyed: bool) -> Seen | None:
        if (key := (seen, text, keyed)) not in self._grown:
            if len(self._grown) > _MOST_GROWN:
                self._grown = {}
            self._grown[key] = seen.settled() if text is None else seen.plus(text, keyed)
        return self._grown[key]


def _through(junction: Memory, branch: Branch) -> Memory | None:
    assert type(junction.scope) is _Junction
    memory = junction.scope.branches[branch.number]
    return memory.written(junction.text) if memory and memory.is_writing and junction.text else memory


def unescaped(text: bytes) -> bytes:
    """With only the escapes that JSON needs, each in its shortest form, and without an unfinished one at its end."""

    def character(escape: re.Match[bytes]) -> bytes:
        if escape[1]:
            return b""
        if len(escape[0]) == 2:
            return b"/" if escape[0] == b"\\/" else escape[0]
        return json.dumps(json.loads(b'"%s"' % escape[0]), ensure_ascii=False)[1:-1].encode()

    return _ESCAPE.sub(character, text) if b"\\" in text else text


def first_atom(text: bytes) -> bytes:
    return _ATOMS.findall(text)[0]


def open_atom(text: bytes) -> bytes:
    """The string, number or word in which `text` ends unfinished, or nothing."""
    atoms = _ATOMS.findall(text)
    return atoms[-1] if atoms and text.endswith(atoms[-1]) and not _WHOLE_STRING.fullmatch(atoms[-1]) else b""


@lru_cache(maxsize=256)
def _by_path(text: bytes) -> tuple[dict[Path, bytes], Path, bytes]:
    """The whole atoms and brackets of an array or object by their paths, and the path and text of an unfinished one."""
    unfinished = open_atom(text)
    found: dict[Path, bytes] = {}
    # In an object, an empty step stands for a key that is still to come.
    path: list[bytes | int] = []
    for piece in _PIECES.findall(text.removesuffix(unfinished)):
        if piece in b"[{":
            found[*path,] = piece
            path.append(0 if piece == b"[" else b"")
        elif piece in b"]}":
            path.pop()
        elif piece == b",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else b""
        elif path[-1] == b"":
            path[-1] = piece
        else:
            found[*path,] = numbers.filed(b"%r" % float(piece)) if numbers.is_number(piece) else piece
    return found, tuple(path), b"" if path[-1:] == [b""] else unfinished


def _comparable(value: Any) -> object:
    """JSON's equality: 1 and 1.0 are the same, 1 and true are not, and the order of keys is nothing."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return repr(value).encode() if isinstance(value, bool) else value
