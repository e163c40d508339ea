"""What has to be known about a terminal to split tokens at it. Each answer is memoised on the node."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2s
from typing import Final, NamedTuple, TypeVar, final

from ..language.charset import CharSet
from ..language.derivatives import BIT, after, derive, first_bytes, leading_parts
from ..language.excerpts import Excerpt
from ..language.nodes import ANY_CHAR, EMPTY, Alt, And, Chars, Node, Repeat, Seq, Text, and_, chars, repeat, seq, text
from ..memory import Cached
from ..recognizer.strings import is_free_string, is_in_free_string, is_quote

Result = TypeVar("Result")
ALL_BYTES: Final = (1 << 256) - 1
ASCII_BYTES: Final = (1 << 128) - 1
_QUOTE: Final = BIT[ord('"')]
_BACKSLASH: Final = BIT[ord("\\")]
_MOST_IN_LIGHT = 60
_MOST_LITERALS = 50_000


class Counted(NamedTuple):
    """The texts of `pattern` that are an `opening`, from `low` to `high` times a `character`, and a quote."""

    pattern: Node
    opening: Node
    character: Node
    low: int
    high: int | None
    # Whether the pattern asks for nothing more.
    is_any_run: bool = True


@final
class _Leaves:
    """What tells the first bytes of a node apart: the set of the first bytes of its literals, and its classes."""

    __slots__ = ("classes", "literal_bytes")

    def __init__(self, literal_bytes: int, classes: list["_Class"]) -> None:
        self.literal_bytes, self.classes = literal_bytes, classes


@final
class _Class(Cached):
    """A class of characters, byte by byte."""

    def __init__(self, members: CharSet, pending: int) -> None:
        leaf, alike = chars(members, pending), dict[Node, int]()
        rests = [derive(leaf, byte) if first_bytes(leaf) & BIT[byte] else EMPTY for byte in range(256)]
        for byte, rest in enumerate(rests):
            alike[rest] = alike.get(rest, 0) | BIT[byte]
        # For each byte, the set of those with the same derivative.
        self.alike = [alike[rest] for rest in rests]
        # The lead bytes of which it has every character, and those of which it has none.
        self.whole_leads = sum([BIT[byte] for byte in range(0xC2, 0xF5) if rests[byte] is derive(ANY_CHAR, byte)])
        self.absent_leads = alike.get(EMPTY, 0)


def bottom_up(root: Node, of_one: Callable[[Node, list[Result]], Result]) -> Result:
    """A function of a node and of its results for the node's parts, memoised. Terminals can be too deep to recurse."""
    pending = [root]
    while of_one not in root.memo:
        if missing := [part for part in pending[-1].parts if of_one not in part.memo]:
            pending += missing
        elif of_one not in (node := pending.pop()).memo:
            node.memo[of_one] = of_one(node, [part.memo[of_one] for part in node.parts])
    found: Result = root.memo[of_one]
    return found


def digest(node: Node) -> bytes:
    """The same for equal terminals, in whichever plans they are. The terminal holds no excerpt."""
    return bottom_up(node, _digest)


def _digest(node: Node, parts: list[bytes]) -> bytes:
    if type(node) is Chars:
        return _digest_of_class(node.members, node.pending)
    if type(node) is Text:
        return _hashed(b"'" + node.data)
    if type(node) is Alt:
        return _hashed(b"|" + b"".join(sorted(parts)))
    own = f"*{node.low},{node.high}" if type(node) is Repeat else f"&{node.split}" if type(node) is And else ""
    return _hashed(f"{own};".encode() + b"".join(parts))


@lru_cache(maxsize=2048)
def _digest_of_class(members: CharSet, pending: int) -> bytes:
    return _hashed(f"[{members}{pending}".encode())


def _hashed(written: bytes) -> bytes:
    return blake2s(written).digest()


def is_light(node: Node) -> bool:
    """Whether its digest is known, or takes next to no work."""
    unknown = [] if _digest in node.memo else [node]
    for each in unknown:
        if type(each) is Excerpt or len(unknown) > _MOST_IN_LIGHT:
            return False
        unknown += [part for part in each.parts if _digest not in part.memo]
    return True


def byte_class(node: Node, byte: int) -> int:
    """The set of some bytes that give the same derivative as this one."""
    leaves = _leaves(node)
    if leaves.literal_bytes & BIT[byte]:
        return BIT[byte]
    found = ALL_BYTES ^ leaves.literal_bytes
    for each in leaves.classes:
        found &= each.alike[byte]
    return found


def looping_leads(node: Node) -> int:
    """The set of some lead bytes, all of whose characters leave the node as it is."""
    leaves = _leaves(node)
    # Those whose characters no leaf tells from U+4E2D, which stands for them.
    found = first_bytes(ANY_CHAR) & ~ASCII_BYTES & ~leaves.literal_bytes
    for each in leaves.classes:
        found &= each.whole_leads if each.whole_leads & BIT[0xE4] else each.absent_leads
    return found if found & BIT[0xE4] and after(node, "\u4e2d".encode()) is node else 0


def _leaves(node: Node) -> _Leaves:
    found: _Leaves | None = node.memo.get(_leaves)
    if found is None:
        if type(node) is Chars:
            found = _Leaves(0, [_class_of(node.members, node.pending)])
        elif not node.parts:
            found = _Leaves(ALL_BYTES if type(node) is Excerpt else first_bytes(node), [])
        else:
            found = _Leaves(0, [])
            for part in leading_parts(node):
                inner = _leaves(part)
                found.literal_bytes |= inner.literal_bytes
                found.classes += [each for each in inner.classes if each not in found.classes]
        node.memo[_leaves] = found
    return found


@lru_cache(maxsize=2048)
def _class_of(members: CharSet, pending: int) -> _Class:
    return _Class(members, pending)


def literals(node: Node) -> list[bytes] | None:
    """The node's texts in order, if it is a list of them, as an enum is."""
    if type(node) is Text:
        return [node.data]
    if literals not in node.memo:
        try:
            texts = _literals(node) if type(node) in (Seq, Alt) else None
        except RecursionError:
            texts = None
        node.memo[literals] = texts
    found: list[bytes] | None = node.memo[literals]
    return found


def _literals(node: Node) -> list[bytes] | None:
    texts = [] if type(node) is Alt else [b""]
    for part in node.parts:
        if (more := literals(part)) is None:
            return None
        # A row of choices has far more texts than nodes.
        is_product = type(node) is Seq and len(texts) > 1 and len(more) > 1 and len(texts) * len(more) > 40
        if is_product or len(texts) + len(more) > _MOST_LITERALS:
            return None
        if type(node) is Alt:
            texts += more
        else:
            texts = [start + end for start in texts for end in more]
    return sorted(texts)


def counted(node: Node) -> Counted | None:
    """None unless it is a JSON string with a length, or the rest of one."""
    if type(node) is And:
        for index, part in enumerate(node.parts[: node.split] if node.split > 1 else ()):
            if (length := counted(part)) and _is_any_character(length.character):
                others = node.parts[:index] + node.parts[index + 1 : node.split]
                return length._replace(pattern=and_(others, node.parts[node.split :]), is_any_run=False)
    if type(node) is not Seq:
        return None
    *opening, loop, closing = node.parts
    if type(loop) is not Repeat or (loop.high is None and loop.low < 2) or not is_quote(closing):
        return None
    character = loop.parts[0]
    options = character.parts if type(character) is Alt else (character,)
    is_single = all([type(o) is Chars or first_bytes(o) == _BACKSLASH for o in options]) and character.finite
    if not is_single or _QUOTE & first_bytes(character) or any([type(part) not in (Text, Chars) for part in opening]):
        return None
    return Counted(seq(*opening, repeat(character), closing), seq(*opening), character, loop.low, loop.high)


def without_greatest_length(node: Node) -> Node:
    """A string with a length as one that may be longer, and any other terminal as it is."""
    if (string := counted(node)) is None:
        return node
    if type(node) is And:
        lengths = [
            part for part in node.parts[: node.split] if (own := counted(part)) and _is_any_character(own.character)
        ]
        return node.rebuilt([without_greatest_length(part) if part in lengths else part for part in node.parts])
    return seq(string.opening, repeat(string.character, string.low), node.parts[-1])


def _is_any_character(node: Node) -> bool:
    return is_in_free_string(seq(repeat(node), text(b'"')))


def is_free_key(node: Node) -> bool:
    """Whether it is a free string, or the rest of one, that only has to differ from some names."""
    return (
        type(node) is And
        and node.split == 1
        and is_free_string(node.parts[0])
        and all(part.finite for part in node.parts[1:])
    )


def has_text(node: Node, data: bytes) -> bool:
    """Like `derivatives.holds`, but quick to say no for a long list of names."""
    for byte in data:
        if not first_bytes(node) & BIT[byte] or (node := derive(node, byte)) is EMPTY:
            return False
    return node.nullable
