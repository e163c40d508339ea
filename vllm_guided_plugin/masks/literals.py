"""How tokens go through a list of literal texts, such as an object's names or an enum: a joint walk of two tries."""

from typing import final

from ..language.derivatives import BIT
from ..recognizer.sorted_texts import first_from
from .splits import Remainders
from .trie import TokenTrie


@final
class Spelled:
    """The `tokens` that stop inside the texts, each with the range of those that it starts, and the ways beyond."""

    __slots__ = ("ends", "highs", "lows", "tokens")

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.lows: list[int] = []
        self.highs: list[int] = []
        # By the index of a text, the trie's nodes at its end.
        self.ends: dict[int, list[int]] = {}


def spell(texts: list[bytes], low: int, high: int, depth: int, remainders: Remainders) -> Spelled:
    """For the sorted texts from `low` to `high`, whose first `depth` bytes are the same and have been written."""
    found = Spelled()
    low = first_from(texts, low, high, depth, 0)
    while low < high:
        byte = texts[low][depth]
        end = first_from(texts, low + 1, high, depth, byte + 1)
        if remainders.next_bytes & BIT[byte]:
            for node in remainders.nodes_after(byte):
                _spell_from(texts, low, end, depth + 1, remainders.trie, node, found)
        low = end
    return found


def _spell_from(
    texts: list[bytes], low: int, high: int, depth: int, trie: TokenTrie, node: int, found: Spelled
) -> None:
    while low < high and len(texts[low]) == depth:
        found.ends.setdefault(low, []).append(node)
        low += 1
    if low < high:
        for token in trie.tokens(node):
            found.tokens.append(token)
            found.lows.append(low)
            found.highs.append(high)
    while low < high:
        byte = texts[low][depth]
        end = first_from(texts, low + 1, high, depth, byte + 1)
        if (child := trie.child(node, byte)) >= 0:
            _spell_from(texts, low, end, depth + 1, trie, child, found)
        low = end
