"""Expressions that denote sets of texts.

Build them with the functions below, which simplify and intern (hash-consing): within an arena, equal expressions are
usually one object, so they compare by identity and share their memos. `regular` expressions are what engines call
terminals. The rest make up the grammar above: `Rule`, `Lexeme`, `Scope`, `Member`, `UnorderedGroup` and what holds one.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from os.path import commonprefix
from typing import Any, ClassVar, Final, NamedTuple, final

from ..compiled import let_other_threads_run
from ..limits import DEEPEST_EXPRESSION
from ..memory import Cached
from . import charset
from .arena import current_arena
from .charset import CharSet

_NODES_BETWEEN_PAUSES: Final = 128


class Node(Cached):
    """An expression over `parts`. Raises `RecursionError` if it would be too deep to follow."""

    __slots__ = (
        "boolean",
        "depth",
        "finite",
        "first",
        "least",
        "memo",
        "next",
        "nullable",
        "parts",
        "reach",
        "regular",
    )

    def __init__(self, parts: tuple["Node", ...], least: int, *, nullable: bool = False, regular: bool = True) -> None:
        boolean, finite, depth, reach = False, True, 0, 0
        for part in parts:
            regular = regular and part.regular
            boolean, finite = boolean or part.boolean, finite and part.finite
            depth, reach = max(depth, part.depth), max(reach, part.reach)
        if depth >= DEEPEST_EXPRESSION:
            raise RecursionError
        self.parts: tuple[Node, ...] = parts
        # Whether it holds the empty text, and a lower bound on its length in bytes.
        self.nullable: bool = nullable
        self.least: int = least
        self.regular: bool = regular
        # Whether an `And` is inside, and whether every `Repeat` inside has a greatest count.
        self.boolean: bool = boolean
        self.finite: bool = finite
        self.depth: int = depth + 1
        # The fewest bytes that it takes to use up its largest count.
        self.reach: int = reach
        # Memos: the bytes that it can start with, its derivatives by byte, and any other function of it.
        self.first: int = -1
        self.next: dict[int, Node] = {}
        self.memo: dict[object, Any] = {}

    def forget(self) -> None:
        self.next.clear()
        self.memo.clear()

    def children(self) -> tuple["Node", ...]:
        """Its parts, or the one expression that it stands for."""
        return self.parts

    def rebuilt(self, parts: list["Node"]) -> "Node":
        """The same kind of expression over other parts."""
        return self


@final
class Text(Node):
    """Literal UTF-8. A derivative may start in the middle of a character."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        Node.__init__(self, (), len(data), nullable=not data)
        self.data = data


@final
class Chars(Node):
    """One character of a set or, in a derivative, the last `pending` bytes of one."""

    __slots__ = ("members", "pending")

    def __init__(self, members: CharSet, pending: int) -> None:
        Node.__init__(self, (), pending or 1)
        self.members, self.pending = members, pending


@final
class Seq(Node):
    __slots__ = ()

    def __init__(self, parts: tuple[Node, ...]) -> None:
        nullable, least = True, 0
        for part in parts:
            nullable, least = nullable and part.nullable, least + part.least
        Node.__init__(self, parts, least, nullable=nullable)

    def rebuilt(self, parts: list[Node]) -> Node:
        return seq(*parts)


@final
class Alt(Node):
    __slots__ = ()

    def __init__(self, parts: tuple[Node, ...]) -> None:
        nullable, least = False, parts[0].least if parts else 0
        for part in parts:
            nullable, least = nullable or part.nullable, min(least, part.least)
        Node.__init__(self, parts, least, nullable=nullable)

    def rebuilt(self, parts: list[Node]) -> Node:
        return alt(*parts)


@final
class Repeat(Node):
    __slots__ = ("high", "low")

    def __init__(self, body: Node, low: int, high: int | None) -> None:
        Node.__init__(self, (body,), low * body.least, nullable=low == 0)
        self.low, self.high, self.finite = low, high, self.finite and high is not None
        self.reach = max(self.reach, (high or low) * max(1, body.least))

    def rebuilt(self, parts: list[Node]) -> Node:
        return repeat(parts[0], self.low, self.high)

    def after(self, count: int) -> Node:
        """What is left after that many repetitions."""
        return repeat(self.parts[0], max(self.low - count, 0), None if self.high is None else self.high - count)


@final
class And(Node):
    """Texts in all of the first `split` parts and in none of the others."""

    __slots__ = ("split",)

    def __init__(self, wanted: tuple[Node, ...], unwanted: tuple[Node, ...]) -> None:
        nullable, least = not any(part.nullable for part in unwanted), 0
        for part in wanted:
            nullable, least = nullable and part.nullable, max(least, part.least)
        Node.__init__(self, wanted + unwanted, least, nullable=nullable)
        self.split, self.boolean = len(wanted), True

    def rebuilt(self, parts: list[Node]) -> Node:
        return and_(parts[: self.split], parts[self.split :])


class QuoteSpelling(NamedTuple):
    """A quote's length in characters, and how it is written: between delimiters with escapes, or raw without."""

    least: int
    most: int | None
    delimiter: bytes
    is_one_line: bool


@final
class Quote(Node):
    """A piece of a source that is not known yet, which holds no `markup`. Until it is, its one part stands in."""

    __slots__ = ("markup", "spelling")

    def __init__(self, relaxed: Node, markup: Node, spelling: QuoteSpelling) -> None:
        Node.__init__(self, (relaxed,), relaxed.least)
        self.markup, self.spelling = markup, spelling


@final
class Lexeme(Node):
    """Keeps a regular expression from fusing with its neighbours into one terminal."""

    __slots__ = ()

    def __init__(self, body: Node) -> None:
        Node.__init__(self, (body,), body.least, regular=False)

    def rebuilt(self, parts: list[Node]) -> Node:
        return lexeme(parts[0])


@final
class Scope(Node):
    """A JSON object (`keyed`) or array whose `Member`s must all differ. At least `room` different ones exist.

    An array's room is `ENDLESS` if its items are strings that can always be made longer.
    """

    ENDLESS: ClassVar[int] = 1 << 30
    __slots__ = ("keyed", "room")

    def __init__(self, body: Node, room: int, *, keyed: bool) -> None:
        Node.__init__(self, (body,), body.least, regular=False)
        self.keyed, self.room = keyed, room

    def rebuilt(self, parts: list[Node]) -> Node:
        return scope(parts[0], self.room, keyed=self.keyed)


@final
class Member(Node):
    """A key or an item of the nearest `Scope`, with the comma that commits the output to it."""

    __slots__ = ()

    def __init__(self, body: Node) -> None:
        Node.__init__(self, (body,), body.least, regular=False)

    def rebuilt(self, parts: list[Node]) -> Node:
        return member(parts[0])


@final
class Rule(Node):
    """A nonterminal, whose body may be set later or looked up.

    `is_opaque` promises that a greedy lexer splits it rightly, and that it shows where it ends, as a JSON value does.
    """

    __slots__ = ("_body", "is_opaque")

    def __init__(self, body: Node | Callable[[], Node] | None = None, *, is_opaque: bool = False) -> None:
        Node.__init__(self, (), body.least if isinstance(body, Node) else 0, regular=False)
        self._body, self.is_opaque = body, is_opaque

    @property
    def body(self) -> Node:
        assert self._body is not None
        return self._body if isinstance(self._body, Node) else self._body()

    @body.setter
    def body(self, body: Node) -> None:
        self._body, self.least = body, body.least

    def children(self) -> tuple[Node, ...]:
        return (self.body,)


EMPTY: Final[Node] = Alt(())
EPSILON: Final[Node] = Text(b"")


def known(key: object) -> Node | None:
    """The current arena's node under `key`."""
    arena = current_arena()
    found: Node | None = arena.nodes.get(key)
    return arena.inherited.get(key) if found is None else found


def interned(key: object, node: Node) -> Node:
    """A new node, which the current arena keeps under `key`."""
    nodes = current_arena().nodes
    if not len(nodes) % _NODES_BETWEEN_PAUSES:
        let_other_threads_run()
    kept: Node = nodes.setdefault(key, node)
    return kept


def text(data: bytes | str) -> Node:
    if isinstance(data, str):
        try:
            data = data.encode()
        except UnicodeEncodeError:
            return EMPTY
    return known(data) or interned(data, Text(data)) if data else EPSILON


def chars(members: CharSet, pending: int = 0) -> Node:
    if not members:
        return EMPTY
    return known(key := (Chars, members, pending)) or interned(key, Chars(members, pending))


def seq(*items: Node) -> Node:
    parts: list[Node] = []
    for item in items:
        if item is EMPTY:
            return EMPTY
        if item is EPSILON:
            continue
        more = item.parts if type(item) is Seq else (item,)
        first, last = more[0], parts[-1] if parts else EMPTY
        if type(first) is Text and type(last) is Text:
            parts[-1], more = text(last.data + first.data), more[1:]
        parts.extend(more)
    if len(parts) < 2:
        return parts[0] if parts else EPSILON
    key = tuple(parts)
    return known(key) or interned(key, Seq(key))


def alt(*items: Node) -> Node:
    unique: dict[Node, None] = {}
    for item in items:
        if type(item) is Alt:
            for part in item.parts:
                unique[part] = None
        else:
            unique[item] = None
    if len(unique) < 2:
        return next(iter(unique), EMPTY)
    classes = [part for part in unique if type(part) is Chars and not part.pending]
    if len(classes) > 1:
        merged = chars(charset.union(*(part.members for part in classes)))
        return alt(merged, *(part for part in unique if type(part) is not Chars or part.pending))
    return known(key := frozenset(unique)) or interned(key, Alt(tuple(unique)))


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
    return known(key := (body, low, high)) or interned(key, Repeat(body, low, high))


def optional(body: Node) -> Node:
    return repeat(body, 0, 1)


def and_(wanted: Iterable[Node], unwanted: Iterable[Node] = ()) -> Node:
    """The result may denote nothing without being `EMPTY`; `automata.intersect` finds out."""
    inside: dict[Node, None] = {}
    outside = {item: None for item in unwanted if item is not EMPTY}
    for item in wanted:
        if type(item) is And:
            inside.update(dict.fromkeys(item.parts[: item.split]))
            outside.update(dict.fromkeys(item.parts[item.split :]))
        else:
            inside[item] = None
    if EMPTY in inside or ANYTHING in outside or any(part in inside for part in outside):
        return EMPTY
    # Once a text has come to hold what it must not, the exclusion's derivative has any rest as one of its options.
    options = [option for part in outside if part.nullable and type(part) is Alt for option in part.parts]
    if options and any(option is ANYTHING or option in inside for option in options):
        return EMPTY
    if len(inside) > 1:
        inside.pop(ANYTHING, None)
    if len(inside) == 1 and not outside:
        return next(iter(inside))
    key = (And, frozenset(inside), frozenset(outside))
    node = known(key) or interned(key, And(tuple(inside) or (ANYTHING,), tuple(outside)))
    if EPSILON in inside:
        return EPSILON if node.nullable else EMPTY
    return node if inside or outside else ANYTHING


def lexeme(body: Node) -> Node:
    if body is EMPTY or body is EPSILON or not body.regular:
        return body
    return known(key := (Lexeme, body)) or interned(key, Lexeme(body))


def scope(body: Node, room: int, *, keyed: bool) -> Node:
    key = Scope, body, keyed, room
    return body if body is EMPTY else known(key) or interned(key, Scope(body, room, keyed=keyed))


def member(body: Node) -> Node:
    return body if body is EMPTY else known(key := (Member, body)) or interned(key, Member(body))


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


def walk(root: Node, *, into_regular: bool = True, relaxed: bool = True, but: Iterable[Node] = ()) -> Iterator[Node]:
    """Each reachable node once, after its parts. A rule comes after its body too, unless it is recursive.

    Below an unordered group is the `relaxed` grammar that engines get, or else its parts. The walk goes around `but`.
    """

    def below(node: Node) -> tuple[Node, ...]:
        if node.regular:
            return node.parts if into_regular else ()
        return node.children() if relaxed or type(node) is Rule else node.parts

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
                if not len(done) % _NODES_BETWEEN_PAUSES:
                    let_other_threads_run()
                yield node


ANY_CHAR: Final = chars(charset.ALL)
ANYTHING: Final = repeat(ANY_CHAR)
current_arena().make_permanent()
