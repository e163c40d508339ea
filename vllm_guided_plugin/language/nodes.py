"""Expressions that denote sets of texts.

Build them with the functions below, which simplify and intern (hash-consing): within an arena, equal expressions are
usually one object, so they compare by identity and share their memos. `regular` expressions are what engines call
terminals. The rest (`Rule`, `Lexeme`, `Scope`, `Member`, `Roster` and whatever holds one) make up the grammar above.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from os.path import commonprefix
from typing import Any, ClassVar, NamedTuple

from . import charset
from .arena import current_arena
from .charset import CharSet


class Node:
    """An expression over `parts`.

    `nullable` tells whether it holds the empty text, `least` is a lower bound on its length in bytes, and `boolean`
    whether a `Both` is inside. `next` memoises its derivatives by byte, and `memo` any other function of it.
    """

    __slots__ = ("boolean", "least", "memo", "next", "nullable", "parts", "regular")
    # Whether it stands for another expression, its `body`.
    has_body: ClassVar[bool] = False

    def __init__(self, parts: tuple["Node", ...], nullable: bool, least: int, regular: bool = True) -> None:
        boolean = False
        for part in parts:
            regular = regular and part.regular
            boolean = boolean or part.boolean
        self.parts: tuple[Node, ...] = parts
        self.nullable: bool = nullable
        self.least: int = least
        self.regular: bool = regular
        self.boolean: bool = boolean
        self.next: dict[int, Node] = {}
        self.memo: dict[object, Any] = {}

    def rebuilt(self, parts: list["Node"]) -> "Node":
        """The same kind of expression over other parts."""
        return self


class Text(Node):
    """Literal UTF-8. A derivative may start in the middle of a character."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        Node.__init__(self, (), not data, len(data))
        self.data = data


class Chars(Node):
    """One character of a set or, in a derivative, the last `pending` bytes of one."""

    __slots__ = ("members", "pending")

    def __init__(self, members: CharSet, pending: int) -> None:
        Node.__init__(self, (), False, pending or 1)
        self.members, self.pending = members, pending


class Seq(Node):
    __slots__ = ()

    def __init__(self, parts: tuple[Node, ...]) -> None:
        Node.__init__(self, parts, all([part.nullable for part in parts]), sum([part.least for part in parts]))

    def rebuilt(self, parts: list[Node]) -> Node:
        return seq(*parts)


class Alt(Node):
    __slots__ = ()

    def __init__(self, parts: tuple[Node, ...]) -> None:
        Node.__init__(self, parts, any([p.nullable for p in parts]), min([p.least for p in parts], default=0))

    def rebuilt(self, parts: list[Node]) -> Node:
        return alt(*parts)


class Repeat(Node):
    __slots__ = ("high", "low")

    def __init__(self, body: Node, low: int, high: int | None) -> None:
        Node.__init__(self, (body,), low == 0, low * body.least)
        self.low, self.high = low, high

    def rebuilt(self, parts: list[Node]) -> Node:
        return repeat(parts[0], self.low, self.high)

    def after_one(self) -> Node:
        return repeat(self.parts[0], max(self.low - 1, 0), None if self.high is None else self.high - 1)


class Both(Node):
    """Texts in all of the first `split` parts and in none of the others."""

    __slots__ = ("split",)

    def __init__(self, wanted: tuple[Node, ...], unwanted: tuple[Node, ...]) -> None:
        nullable = all(part.nullable for part in wanted) and not any(part.nullable for part in unwanted)
        Node.__init__(self, wanted + unwanted, nullable, max(part.least for part in wanted))
        self.split, self.boolean = len(wanted), True

    def rebuilt(self, parts: list[Node]) -> Node:
        return both(parts[: self.split], parts[self.split :])


class QuoteSpelling(NamedTuple):
    """A quote's length in characters, and how it is written: between delimiters with escapes, or raw without."""

    least: int
    most: int | None
    delimiter: bytes
    is_one_line: bool


class Quote(Node):
    """A piece of a source that is not known yet, which holds no `markup`. Until it is, its one part stands in."""

    __slots__ = ("markup", "spelling")

    def __init__(self, relaxed: Node, markup: Node, spelling: QuoteSpelling) -> None:
        Node.__init__(self, (relaxed,), False, relaxed.least)
        self.markup, self.spelling = markup, spelling


class Lexeme(Node):
    """Keeps a regular expression from fusing with its neighbours into one terminal."""

    __slots__ = ()

    def rebuilt(self, parts: list[Node]) -> Node:
        return lexeme(parts[0])


class Scope(Node):
    """A JSON object (`keyed`) or array whose `Member`s must all differ. At least `room` different ones exist.

    An array's room is `ENDLESS` if its items are strings that can always be made longer.
    """

    ENDLESS: ClassVar[int] = 1 << 30
    __slots__ = ("keyed", "room")

    def __init__(self, body: Node, keyed: bool, room: int) -> None:
        Node.__init__(self, (body,), False, body.least, False)
        self.keyed, self.room = keyed, room

    def rebuilt(self, parts: list[Node]) -> Node:
        return scope(parts[0], self.keyed, self.room)


class Member(Node):
    """A key or an item of the nearest `Scope`, with the comma that commits the output to it."""

    __slots__ = ()

    def rebuilt(self, parts: list[Node]) -> Node:
        return member(parts[0])


class Rule(Node):
    """A nonterminal, whose body may be set later or looked up.

    `is_opaque` promises that a greedy lexer splits it rightly, and that it shows where it ends, as a JSON value does.
    """

    __slots__ = ("_body", "is_opaque")
    has_body = True

    def __init__(self, body: Node | Callable[[], Node] | None = None, is_opaque: bool = False) -> None:
        Node.__init__(self, (), False, body.least if isinstance(body, Node) else 0, False)
        self._body, self.is_opaque = body, is_opaque

    @property
    def body(self) -> Node:
        assert self._body is not None
        return self._body if isinstance(self._body, Node) else self._body()

    @body.setter
    def body(self, body: Node) -> None:
        self._body, self.least = body, body.least


EMPTY: Node = Alt(())
EPSILON: Node = Text(b"")


def interned(key: object, kind: Callable[..., Node], *arguments: Any) -> Node:
    """The current arena's node under `key`, which is `kind(*arguments)` if it has none yet."""
    arena = current_arena()
    return arena.nodes.get(key) or arena.inherited.get(key) or arena.nodes.setdefault(key, kind(*arguments))


def text(data: bytes | str) -> Node:
    if isinstance(data, str):
        try:
            data = data.encode()
        except UnicodeEncodeError:
            return EMPTY
    return interned(data, Text, data) if data else EPSILON


def chars(members: CharSet, pending: int = 0) -> Node:
    if not members:
        return EMPTY
    return interned((Chars, members, pending), Chars, members, pending)


def seq(*items: Node) -> Node:
    parts: list[Node] = []
    for item in items:
        if item is EMPTY:
            return EMPTY
        if item is EPSILON:
            continue
        more = item.parts if type(item) is Seq else (item,)
        if type(first := more[0]) is Text and parts and type(last := parts[-1]) is Text:
            parts[-1:] = text(last.data + first.data), *more[1:]
        else:
            parts += more
    if len(parts) < 2:
        return parts[0] if parts else EPSILON
    key = tuple(parts)
    return interned(key, Seq, key)


def alt(*items: Node) -> Node:
    unique: dict[Node, None] = {}
    for item in items:
        if type(item) is Alt:
            unique.update(dict.fromkeys(item.parts))
        else:
            unique[item] = None
    if len(unique) < 2:
        return next(iter(unique), EMPTY)
    classes = [part for part in unique if type(part) is Chars and not part.pending]
    if len(classes) > 1:
        merged = chars(charset.union(*(part.members for part in classes)))
        return alt(merged, *(part for part in unique if type(part) is not Chars or part.pending))
    return interned(frozenset(unique), Alt, tuple(unique))


def repeat(body: Node, low: int = 0, high: int | None = None) -> Node:
    if high is not None and high < low:
        return EMPTY
    if high == 0 or body is EPSILON or (body is EMPTY and low == 0):
        return EPSILON
    if body is EMPTY or low == high == 1 or (high == 1 and body.nullable):
        return body
    if body.nullable:
        low = 0
    # Nested counts fuse when they leave no gap, which spares every engine an ambiguous count.
    if type(body) is Repeat and (body.low <= 1 or (low > 0 and body.high is None)):
        return repeat(body.parts[0], body.low * low, None if high is None or body.high is None else body.high * high)
    return interned((body, low, high), Repeat, body, low, high)


def optional(body: Node) -> Node:
    return repeat(body, 0, 1)


def both(wanted: Iterable[Node], unwanted: Iterable[Node] = ()) -> Node:
    """The result may denote nothing without being `EMPTY`; `automata.intersect` finds out."""
    inside: dict[Node, None] = {}
    outside = dict.fromkeys(unwanted)
    for item in wanted:
        if type(item) is Both:
            inside.update(dict.fromkeys(item.parts[: item.split]))
            outside.update(dict.fromkeys(item.parts[item.split :]))
        else:
            inside[item] = None
    outside.pop(EMPTY, None)
    if EMPTY in inside or ANYTHING in outside or not inside.keys().isdisjoint(outside):
        return EMPTY
    # Once a text has come to hold what it must not, the exclusion's derivative has any rest as one of its options.
    options = [option for part in outside if part.nullable and type(part) is Alt for option in part.parts]
    if options and (ANYTHING in options or not inside.keys().isdisjoint(options)):
        return EMPTY
    if len(inside) > 1:
        inside.pop(ANYTHING, None)
    if len(inside) == 1 and not outside:
        return next(iter(inside))
    key = (Both, frozenset(inside), frozenset(outside))
    node = interned(key, Both, tuple(inside) or (ANYTHING,), tuple(outside))
    if EPSILON in inside:
        return EPSILON if node.nullable else EMPTY
    return node if inside or outside else ANYTHING


def lexeme(body: Node) -> Node:
    if body is EMPTY or body is EPSILON or not body.regular:
        return body
    return interned((Lexeme, body), Lexeme, (body,), False, body.least, False)


def scope(body: Node, keyed: bool, room: int) -> Node:
    return body if body is EMPTY else interned((Scope, body, keyed, room), Scope, body, keyed, room)


def member(body: Node) -> Node:
    return body if body is EMPTY else interned((Member, body), Member, (body,), False, body.least, False)


def rule(body: Node) -> Node:
    """Name an expression, so that it is printed once and does not flatten into its users."""
    return body if body.regular or type(body) in (Rule, Lexeme) else Rule(body)


def words(options: Iterable[str]) -> Node:
    """Literal alternatives as a prefix tree, which keeps long lists cheap for every engine."""

    def tree(group: list[str], start: int, depth: int) -> Node:
        if len(group) == 1 or depth == 32:
            return alt(*(text(word[start:]) for word in group))
        end = len(commonprefix([group[0], group[-1]]))
        branches = [tree(list(same), end, depth + 1) for _, same in groupby(group, lambda word: word[end : end + 1])]
        return seq(text(group[0][start:end]), alt(*branches))

    distinct = sorted(set(options))
    return tree(distinct, 0, 0) if distinct else EMPTY


def with_leaves(node: Node, replace: Callable[[Node], Node]) -> Node:
    """A regular expression with each literal and character set replaced. Memoised on `replace`."""
    if replace not in node.memo:
        parts = [with_leaves(part, replace) for part in node.parts]
        node.memo[replace] = node.rebuilt(parts) if parts else replace(node)
    return node.memo[replace]


def walk(root: Node, into_regular: bool = True, relaxed: bool = True, but: Iterable[Node] = ()) -> Iterator[Node]:
    """Each reachable node once, after its parts. A rule comes after its body too, unless it is recursive.

    Below a roster are the `relaxed` grammar that engines get, or else its own parts. The walk goes around `but`.
    """

    def below(node: Node) -> tuple[Node, ...]:
        if node.regular:
            return node.parts if into_regular else ()
        return children(node) if relaxed or type(node) is Rule else node.parts

    done = set(but)
    entered: set[Node] = {root} if type(root) is Rule else set()
    stack = [(root, iter(below(root)))]
    while stack:
        node, pending = stack[-1]
        for child in pending:
            # Every cycle passes through a rule, so only rules need to be stopped at.
            if child not in done and child not in entered:
                if parts := child.parts if into_regular and child.regular else below(child):
                    if type(child) is Rule:
                        entered.add(child)
                    stack.append((child, iter(parts)))
                    break
                done.add(child)
                yield child
        else:
            stack.pop()
            if node not in done:
                done.add(node)
                yield node


def children(node: Node) -> tuple[Node, ...]:
    return (node.body,) if node.has_body else node.parts  # type: ignore[attr-defined]


ANY_CHAR = chars(charset.ALL)
ANYTHING = repeat(ANY_CHAR)
current_arena().make_permanent()
