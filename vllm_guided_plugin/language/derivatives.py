"""What is left of a regular expression after a byte (Brzozowski derivatives over UTF-8)."""

from collections.abc import Iterator

from . import charset
from .arena import Arena
from .charset import CharSet
from .excerpts import Excerpt
from .nodes import (
    ANY_CHAR,
    ANYTHING,
    EMPTY,
    EPSILON,
    Alt,
    Both,
    Chars,
    Node,
    Quote,
    Repeat,
    Seq,
    Text,
    alt,
    chars,
    seq,
    text,
)

# For each count of continuation bytes: the first lead byte, and the code points that take that many.
_UTF8 = {1: (0xC0, (0x80, 0x7FF)), 2: (0xE0, (0x800, 0xFFFF)), 3: (0xF0, (0x10000, 0x10FFFF))}


def derive(node: Node, byte: int) -> Node:
    result = node.next.get(byte)
    if result is not None:
        return result
    if type(node) is Text:
        return text(node.data[1:]) if node.data and node.data[0] == byte else EMPTY
    if type(node) is Seq:
        result = EMPTY
        for index, part in enumerate(node.parts):
            if (rest := derive(part, byte)) is not EMPTY:
                rest = seq(rest, *node.parts[index + 1 :])
                result = rest if result is EMPTY else alt(result, rest)
            if not part.nullable:
                break
    elif type(node) is Chars:
        result = _derive_chars(node, byte)
    elif type(node) is Repeat:
        rest = derive(node.parts[0], byte)
        result = rest if rest is EMPTY else seq(rest, node.after_one())
    elif type(node) is Excerpt:
        result = node.derivative(byte)
    elif type(node) is Quote:
        result = derive(node.parts[0], byte)
    else:
        result = node.rebuilt([derive(part, byte) for part in node.parts])
    node.next[byte] = result
    return result


def _derive_chars(node: Chars, byte: int) -> Node:
    if node.pending:
        pending, digit, members = node.pending - 1, byte - 0x80, node.members
        if not 0 <= digit < 64:
            return EMPTY
    elif byte < 0x80:
        return EPSILON if charset.contains(node.members, byte) else EMPTY
    elif byte < 0xC0:
        return EMPTY
    else:
        pending = 1 + (byte >= 0xE0) + (byte >= 0xF0)
        lead, span = _UTF8[pending]
        digit, members = byte - lead, charset.intersect(node.members, (span,))
    members = charset.window(members, digit * 64**pending, 64**pending)
    return chars(members, pending) if pending or not members else EPSILON


def after(node: Node, data: bytes) -> Node:
    """Takes literal text in one piece, so that no expression is made for each byte of it."""
    if type(node) is Both and len(data) > 1:
        return node.rebuilt([after(part, data) for part in node.parts])
    index = 0
    while index < len(data) and node is not EMPTY:
        following = node.next.get(data[index])
        if following is None and type(first := node.parts[0] if type(node) is Seq else node) is Text:
            piece = data[index : index + max(1, len(first.data))]
            if not first.data.startswith(piece):
                return EMPTY
            node, index = seq(text(first.data[len(piece) :]), *node.parts[1:]), index + len(piece)
        else:
            node, index = following or derive(node, data[index]), index + 1
    return node


def holds(node: Node, data: bytes) -> bool:
    """Whether `data` is one of the expression's texts."""
    if type(node) is Both:
        return all([holds(part, data) == (index < node.split) for index, part in enumerate(node.parts)])
    return after(node, data).nullable


def matches(node: Node, string: str) -> bool:
    return holds(node, string.encode(errors="surrogatepass"))


def heads(node: Node) -> frozenset[CharSet]:
    """The character sets that the first step can tell apart. In mid-character this holds the empty set."""
    found: frozenset[CharSet] | None = node.memo.get(heads)
    if found is not None:
        return found
    if type(node) is Text:
        first = node.data[:4].decode(errors="ignore")[:1]
        mid_character = b"\x80" <= node.data[:1] < b"\xc0"
        found = frozenset([()] if mid_character else [((ord(first), ord(first)),)] if first else [])
    elif type(node) is Chars:
        found = frozenset([() if node.pending else node.members])
    elif type(node) is Excerpt:
        found = node.heads()
    else:
        found = frozenset().union(*map(heads, leading_parts(node)))
    node.memo[heads] = found
    return found


def leading_parts(node: Node) -> Iterator[Node]:
    for part in node.parts:
        yield part
        if type(node) not in (Alt, Both) and not part.nullable:
            return


def edges(node: Node) -> list[tuple[CharSet, Node]]:
    """The derivatives by whole characters, one for each class of them."""
    steps = [(members, after(node, chr(members[0][0]).encode())) for members in charset.partition(heads(node))]
    return [step for step in steps if step[1] is not EMPTY]


def moves(node: Node) -> list[tuple[bytes, Node]]:
    """One way to take each of the `edges`, or each byte that goes on with a character."""
    if () in heads(node):
        return [(bytes([byte]), rest) for byte in range(0x80, 0xC0) if (rest := derive(node, byte)) is not EMPTY]
    return [(chr(charset.example(members)).encode(), rest) for members, rest in edges(node)]


def _complete_permanent_nodes() -> None:
    """Every arena shares them, so none of their derivatives may belong to one."""
    with Arena() as arena:
        pending = [ANY_CHAR, ANYTHING]
        for node in pending:
            pending += {derive(node, byte) for byte in range(256)} - {EMPTY, EPSILON, *pending}
    arena.make_permanent()


_complete_permanent_nodes()
