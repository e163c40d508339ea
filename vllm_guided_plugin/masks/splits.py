"""How a terminal splits tokens: the data that masks are put together from."""

from typing import Any, Final, final

import numpy as np

from ..bitmasks import from_flags, set_bits, to_flags
from ..language.derivatives import byte_set
from ..memory import Cached
from .kernel import Steps, first_steps
from .trie import Nodes, TokenTrie

# More tokens than this are kept as a dense mask.
MOST_LISTED: Final = 100
# Up to this many nodes of the trie, a loop is quicker than numpy.
FEW_NODES: Final = 200


@final
class TokenSet:
    """A few `tokens`, or else a dense `mask`. If it `is_shared`, unions with it are worth keeping for other plans."""

    __slots__ = ("is_shared", "mask", "tokens")

    def __init__(self, tokens: list[int], mask: bytes = b"") -> None:
        self.tokens, self.mask = tokens, mask
        self.is_shared = False


def token_set(tokens: list[int], trie: TokenTrie) -> TokenSet:
    if len(tokens) <= MOST_LISTED:
        return TokenSet(tokens)
    mask = bytearray(trie.mask_bytes)
    set_bits(mask, tokens)
    return TokenSet([], bytes(mask))


@final
class Remainders(Cached):
    """What is left of the context-dependent tokens after some terminals: all that is below these nodes of a trie."""

    __slots__ = ("_labels", "_steps", "after", "array", "count", "ended", "few", "next_bytes", "trie")

    def __init__(self, trie: TokenTrie, few: list[int], array: Nodes | None = None) -> None:
        """The nodes are `few`, or else in the sorted `array`."""
        self.trie, self.few, self.array = trie, few, array
        self.count = len(few) if array is None else len(array)
        self._steps: Steps | None = None
        self._labels: Any = None
        # The tokens of which nothing is left, and the set of the bytes that the others go on with.
        self.ended: TokenSet
        if array is None:
            self.ended = token_set([token for node in few for token in trie.tokens(node)], trie)
            labels = b"".join([trie.next_bytes(node) for node in few])
        else:
            self.ended = TokenSet([], from_flags(trie.flags(array)))
            children = trie.children(array)
            self._steps, self._labels = first_steps(children), trie.labels.take(children)
            labels = np.flatnonzero(np.bincount(self._labels)).astype(np.uint8).tobytes()
        self.ended.is_shared = True
        self.next_bytes = byte_set(labels)
        # A memo of the nodes one byte further on.
        self.after: dict[int, list[int]] = {}

    def steps(self, wanted: int) -> Steps:
        """The first ones of a walk that can start with this set of bytes, and perhaps more."""
        if self._steps is None:
            self._steps = first_steps(self.trie.children(np.array(self.few, np.int32)))
        if self._labels is None:
            return self._steps
        return self._steps[to_flags(wanted.to_bytes(32, "little"), 256).take(self._labels)]

    def includes(self, other: "Remainders") -> bool:
        """Whether all of the other's nodes are among its own. Where it has few, that is not looked into."""
        if self.array is None or other.count > self.count:
            return False
        nodes = other.few if other.array is None else other.array
        return bool((self.array.take(np.searchsorted(self.array, nodes), mode="clip") == nodes).all())

    def nodes_after(self, byte: int) -> list[int]:
        if (found := self.after.get(byte)) is None:
            if self.array is None:
                found = [child for node in self.few if (child := self.trie.child(node, byte)) >= 0]
            else:
                children = self.trie.children_by(self.array, byte)
                found = children[children >= 0].tolist()
            self.after[byte] = found
        return found


@final
class StringEndings(Cached):
    """The texts that finish a free string, by their first byte, each with the trie's nodes at its end."""

    __slots__ = ("by_first_byte", "without")

    def __init__(self) -> None:
        self.by_first_byte: dict[int, dict[bytes, list[int]]] = {}
        # A memo of the string's split without some of the texts.
        self.without: dict[tuple[bytes, ...], Split] = {}


@final
class Split:
    """The context-independent tokens, which stop `inside` a terminal, and what is left `beyond` it of the others."""

    __slots__ = ("beyond", "endings", "inside", "plentiful")

    def __init__(self, inside: TokenSet, beyond: Remainders | None) -> None:
        self.inside, self.beyond = inside, beyond
        self.endings: StringEndings | None = None
        # A memo of the tokens inside after which the terminal has many values.
        self.plentiful: TokenSet | None = None


@final
class SplitTable(Cached):
    """One terminal's splits, by the tokens that reach it. A terminal with a quote has one for each way to go on."""

    __slots__ = ("splits",)

    def __init__(self) -> None:
        self.splits: dict[Remainders, list[Split]] = {}
