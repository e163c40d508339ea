"""Expressions as one line of text, read back a rule at a time so that a large plan is quick to start.

Each node is a record: a letter for its kind and then numbers, which for most kinds are those of its parts' records.
The first records may be a prelude, which many plans have in common, and which is written and read only once.
"""

import json
import weakref
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from json.encoder import encode_basestring_ascii
from sys import getsizeof
from typing import Final, NamedTuple

from mypy_extensions import mypyc_attr

from . import nodes
from .arena import current_arena
from .charset import CharSet
from .demands import Clause, Demands
from .nodes import Alt, And, Chars, Lexeme, Member, Node, Quote, QuoteSpelling, Repeat, Rule, Scope, Seq, Text, walk
from .unordered import Entry, Punctuation, UnorderedGroup

_SEPARATOR: Final = "\x1e"
_COMPACT: Final = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_LETTERS: Final[dict[type, str]] = {Seq: "s", Alt: "a", Lexeme: "l", Member: "m"}


class Prelude(NamedTuple):
    """Some records, each with its separator, the numbers of their nodes, and those nodes that are regular."""

    text: str
    numbers: dict[Node, str]
    terminals: set[Node]


NO_PRELUDE = Prelude("", {}, set())


def prelude_for(root: Node) -> Prelude:
    numbers = {node: str(number) for number, node in enumerate(walk(root, relaxed=False))}
    return Prelude(_records(list(numbers), numbers), numbers, {node for node in numbers if node.regular})


def dumps(root: Node, prelude: Prelude = NO_PRELUDE, walked: list[Node] | None = None) -> str:
    """The text ends with the root's number and the prelude's length. `walked` is the root's `walk`, if it is known."""
    numbers = prelude.numbers.copy()
    order = [node for node in (walk(root, relaxed=False) if walked is None else walked) if node not in numbers]
    for node in order:
        numbers[node] = str(len(numbers))
    return f"{prelude.text}{_records(order, numbers)}{numbers[root]} {len(prelude.text)}"


def _records(order: list[Node], numbers: dict[Node, str]) -> str:
    records = []
    for node in order:
        if type(node) is Text or type(node) is Chars:
            records.append(node.memo.get(_leaf_record) or _leaf_record(node))
            continue
        below = " ".join([numbers[part] for part in node.parts])
        if (letter := _LETTERS.get(type(node))) is not None:
            records.append(f"{letter};{below}")
        elif type(node) is Rule:
            records.append(f"r{numbers[node.body]} {node.least} {node.is_opaque:d};")
        elif type(node) is Repeat:
            records.append(f"*{node.low} {-1 if node.high is None else node.high};{below}")
        elif type(node) is And:
            records.append(f"&{node.split};{below}")
        elif type(node) is Scope:
            records.append(f"o{node.keyed:d} {node.room};{below}")
        elif type(node) is Quote:
            least, most, delimiter, is_one_line = node.spelling
            markup = dumps(node.markup)
            records.append(f"q{json.dumps([markup, least, most, delimiter.decode(), is_one_line])};{below}")
        else:
            assert type(node) is UnorderedGroup
            records.append(f"k{_group_head(node)};{below}")
    return _SEPARATOR.join([*records, ""])


def _leaf_record(node: Text | Chars) -> str:
    if isinstance(node, Text):
        record = encode_basestring_ascii(node.data.decode())
    else:
        record = f"c{' '.join([f'{low} {high}' for low, high in node.members])};"
    node.memo[_leaf_record] = record
    return record


def loads(dumped: str, prelude: Mapping[int, Node] | None = None, bind: Callable[[Quote], Node] | None = None) -> Node:
    """A rule's body is read when it is first used. Use the result only inside the arena that is current now.

    With the nodes that `load_prelude` gave for its prelude, that is not read again. `bind` gives what each quote is
    read as, and without it a quote is any string of its lengths.
    """
    current_arena().loaders.append(loader := _Loader(dumped))
    loader.loaded.update(prelude or {})
    for number, record in enumerate(loader.records if bind else ()):
        if bind and record[0] == "q":
            markup, least, most, delimiter, is_one_line = json.loads(record[1:].rpartition(";")[0])
            spelling = QuoteSpelling(least, most, delimiter.encode(), is_one_line)
            loader.loaded[number] = bind(Quote(nodes.EMPTY, loads(markup), spelling))
    return _load(loader, int(loader.records[-1].split()[0]))


def prelude_of(dumped: str) -> str:
    """The prelude of a dumped language. A plan in an engine's own dialect has no language, and so no prelude."""
    return dumped and dumped[: int(dumped[dumped.rfind(" ") :])]


def load_prelude(text: str) -> dict[int, Node]:
    """All of its nodes, by their numbers."""
    current_arena().loaders.append(loader := _Loader(text))
    return {number: _load(loader, number) for number in range(len(loader.records) - 1)}


@mypyc_attr(weakrefs=True)
class _Loader:
    """Rules refer to it weakly, so that a recursive language is no cycle, and is freed without the collector."""

    def __init__(self, dumped: str) -> None:
        self.records = dumped.split(_SEPARATOR)
        self.loaded: dict[int, Node] = {}
        self._records_size: int = getsizeof(self.records) + getsizeof(dumped) + len(self.records) * getsizeof("")

    def size(self) -> int:
        """In bytes, without the nodes."""
        return self._records_size + getsizeof(self.loaded)


def _load_body(reference: "weakref.ref[_Loader]", number: int) -> Node:
    loader = reference()
    assert loader is not None
    return _load(loader, number)


def _load(loader: _Loader, wanted: int) -> Node:
    records, loaded = loader.records, loader.loaded
    if (found := loaded.get(wanted)) is not None:
        return found
    branches: dict[int, tuple[str, list[int]]] = {}
    pending = [wanted]
    for number in pending:
        if number in loaded or number in branches:
            continue
        record = records[number]
        if record[0] == '"':
            loaded[number] = nodes.text(json.loads(record) if "\\" in record else record[1:-1])
        elif record[0] == "c":
            loaded[number] = nodes.chars(_members(record))
        elif record[0] == "r":
            body, least, is_opaque = record[1:-1].split()
            rule = Rule(partial(_load_body, weakref.ref(loader), int(body)), is_opaque=is_opaque == "1")
            rule.least = int(least)
            loaded.setdefault(number, _owned(rule))
        else:
            head, _, below = record.rpartition(";")
            branches[number] = head, (parts := list(map(int, below.split())))
            pending += parts
    # Only a rule can have a higher number than a node that uses it.
    for number in sorted(branches):
        head, parts = branches[number]
        loaded[number] = _branch(head, [loaded[part] for part in parts])
    return loaded[wanted]


def _group_head(group: UnorderedGroup) -> str:
    """Sets of entries are in hexadecimal, since Python reads no very long decimal."""
    demands = group.demands
    masks = [demands.required, demands.ordered, demands.last, demands.free, demands.fillers]
    clauses = [[clause.met_by, *clause.or_absent] for clause in demands.clauses]
    sets = [list(map(hex, each)) for each in (masks, demands.variants, *clauses)]
    spellings = [[spelling.decode() for spelling in entry.spellings] for entry in group.entries]
    return _COMPACT.encode([spellings, demands.least, demands.most, *sets])


def _unordered(head: str, parts: list[Node]) -> Node:
    spellings, least, most, *sets = json.loads(head)
    (required, ordered, last, free, fillers), variants, *clauses = [[int(mask, 16) for mask in each] for each in sets]
    conditions = tuple(Clause(met_by, tuple(absent)) for met_by, *absent in clauses)
    demands = Demands(required, ordered, last, free, fillers, tuple(variants), conditions, least, most)
    split = len(Punctuation._fields)
    entries = [Entry(tuple(map(str.encode, each)), body) for each, body in zip(spellings, parts[split:], strict=True)]
    return UnorderedGroup(Punctuation(*parts[:split]), tuple(entries), demands)


def _owned(node: Node) -> Node:
    """A node that is equal to no other, counted with those of the current arena."""
    return nodes.interned(node, node)


@lru_cache(maxsize=1024)
def _members(record: str) -> CharSet:
    values = list(map(int, record[1:-1].split()))
    return tuple(zip(values[::2], values[1::2], strict=True))


def _branch(head: str, parts: list[Node]) -> Node:
    match head:
        case "s":
            return nodes.seq(*parts)
        case "a":
            return nodes.alt(*parts)
        case "l":
            return nodes.lexeme(parts[0])
        case "m":
            return nodes.member(parts[0])
    if head[0] == "q":
        return parts[0]
    if head[0] == "k":
        return _owned(_unordered(head[1:], parts))
    values = list(map(int, head[1:].split()))
    if head[0] == "*":
        return nodes.repeat(parts[0], values[0], None if values[1] < 0 else values[1])
    if head[0] == "&":
        return nodes.and_(parts[: values[0]], parts[values[0] :])
    return nodes.scope(parts[0], values[1], keyed=bool(values[0]))
