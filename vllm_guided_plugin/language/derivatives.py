"""What is left of a regular expression after a byte (Brzozowski derivatives over UTF-8)."""

from typing import Final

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
    And,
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
_UTF8: Final = {1: (0xC0, (0x80, 0x7FF)), 2: (0xE0, (0x800, 0xFFFF)), 3: (0xF0, (0x10000, 0x10FFFF))}
# Sets of bytes are integers, with one bit for each.
BIT: Final = [1 << byte for byte in range(256)]
_CONTINUATIONS: Final = (1 << 0xC0) - (1 << 0x80)
_LEADS: Final = (1 << 0xF5) - (1 << 0xC2)
# A count that is higher than this is taken down once for each run of characters, and not for each character.
_HIGH_COUNT: Final = 100


def byte_set(data: bytes) -> int:
    members = 0
    for byte in data:
        members |= BIT[byte]
    return members


def first_bytes(node: Node) -> int:
    """The set of every byte that the node's texts can start with, and perhaps of some more."""
    if node.first < 0:
        found = 0
        if type(node) is Text:
            found = byte_set(node.data[:1])
        elif type(node) is Excerpt:
            found = byte_set(bytes(node.first_bytes()))
        elif type(node) is Chars:
            for low, high in charset.intersect(node.members, charset.ASCII):
                found |= (2 << high) - BIT[low]
            found = _CONTINUATIONS if node.pending else found | _LEADS * (node.members[-1][1] > 0x7F)
        elif type(node) is And:
            found = -1
            for part in node.parts[: node.split]:
                found &= first_bytes(part)
        else:
            for part in leading_parts(node):
                found |= first_bytes(part)
        node.first = found
    return node.first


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
    elif type(node) is Alt:
        rests = [derive(part, byte) for part in node.parts if first_bytes(part) & BIT[byte]]
        result = rests[0] if len(rests) == 1 else alt(*rests)
    elif type(node) is Chars:
        result = _derive_chars(node, byte)
    elif type(node) is Repeat:
        rest = derive(node.parts[0], byte)
        result = rest if rest is EMPTY else seq(rest, node.after(1))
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
    members = charset.window(members, digit << 6 * pending, 1 << 6 * pending)
    return chars(members, pending) if pending or not members else EPSILON


def after(node: Node, data: bytes) -> Node:
    """The derivative by a text. Literals and long counts are taken in one piece, to make fewer expressions."""
    if type(node) is And and len(data) > 1:
        return node.rebuilt([after(part, data) for part in node.parts])
    index = 0
    while index < len(data) and node is not EMPTY:
        first = node.parts[0] if type(node) is Seq else node
        if type(first) is Repeat and (first.high or 0) > _HIGH_COUNT and (count := _run(node, first, data, index)):
            node, index = (
                seq(first.after(count), *node.parts[1:]) if first is not node else first.after(count),
                index + count,
            )
        elif (following := node.next.get(data[index])) is None and type(first) is Text:
            piece = data[index : index + max(1, len(first.data))]
            if not first.data.startswith(piece):
                return EMPTY
            node, index = seq(text(first.data[len(piece) :]), *node.parts[1:]), index + len(piece)
        else:
            node, index = following or derive(node, data[index]), index + 1
    return node


def _run(node: Node, loop: Repeat, data: bytes, start: int) -> int:
    """How many bytes from `start` on are each one whole repetition of the node's first part, and nothing else."""
    if node is not loop and node.parts[1].nullable:
        return 0
    leaving, end = 0 if node is loop else first_bytes(node.parts[1]), start
    last = min(len(data), start + (loop.high or 0))
    while end < last and not leaving & BIT[data[end]] and derive(loop.parts[0], data[end]) is EPSILON:
        end += 1
    return end - start


def holds(node: Node, data: bytes) -> bool:
    """Whether `data` is one of the expression's texts."""
    if type(node) is And:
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


def leading_parts(node: Node) -> tuple[Node, ...]:
    """The parts that the node's first byte can belong to."""
    if type(node) is Seq:
        for index, part in enumerate(node.parts):
            if not part.nullable:
                return node.parts[: index + 1]
    return node.parts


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
