"""How tokens go through a JSON string, by the characters that they add. One walk then serves every length."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ..bitmasks import from_flags
from ..language.derivatives import derive
from ..language.nodes import EMPTY, EPSILON, Node
from ..vocabulary import Vocabulary
from .terminals import first_bytes
from .trie import NOWHERE, TokenTrie

QUOTE = ord('"')


class Ending(NamedTuple):
    """A way to the string's end: its text with the closing quote, its number of characters, and the point there."""

    text: bytes
    characters: int
    point: int


class StringWalk(NamedTuple):
    # The tokens that stop before the closing quote, by the number of characters that they begin.
    inside: dict[int, frozenset[int]]
    all_inside: frozenset[int]
    endings: list[Ending]


def walk_string(character: Node, trie: TokenTrie, points: Iterable[int]) -> StringWalk | None:
    """From points that are between two characters. None if it is unclear where a character ends."""
    inside, endings = defaultdict[int, set[int]](set), []
    pending = [(EPSILON, point, 0, b"") for point in points]
    for node, parent, count, text in pending:
        if node is EPSILON:
            if (end := trie.child(parent, QUOTE)) != NOWHERE:
                endings.append(Ending(text + b'"', count, end))
            node, count = character, count + 1
        elif node.nullable:
            return None
        for byte in first_bytes(node).intersection(trie.next_bytes(parent)):
            if (rest := node.next.get(byte) or derive(node, byte)) is not EMPTY:
                inside[count].update(trie.tokens(point := trie.child(parent, byte)))
                pending.append((rest, point, count, b"%b%c" % (text, byte)))
    by_count = {count: frozenset(tokens) for count, tokens in inside.items() if tokens}
    return StringWalk(by_count, frozenset[int]().union(*by_count.values()), endings)


@lru_cache(maxsize=256)
def plain_up_to(vocabulary: Vocabulary, characters: int) -> npt.NDArray[np.uint8]:
    """The mask of the `plain` tokens that are no longer than this."""
    return np.frombuffer(from_flags(_plain_lengths(vocabulary) <= characters), np.uint8)


@lru_cache(maxsize=8)
def _plain_lengths(vocabulary: Vocabulary) -> npt.NDArray[np.int32]:
    """In characters. Other tokens count as longer than any."""
    tokens, too_long = zip(vocabulary.tokens, vocabulary.plain, strict=True), vocabulary.longest + 1
    return np.array([len(token.decode()) if is_plain else too_long for token, is_plain in tokens], np.int32)
