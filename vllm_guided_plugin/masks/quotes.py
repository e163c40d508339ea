"""The tokens that go on with an excerpt which stands in many places of its source, found for all places at once."""

from functools import lru_cache

import numpy as np
import numpy.typing as npt

from ..bitmasks import from_flags
from ..language.derivatives import BIT, byte_set, derive, first_bytes
from ..language.excerpts import Excerpt
from ..language.nodes import Alt, Node, Seq, seq
from ..language.suffixes import SuffixArray
from ..vocabulary import Vocabulary
from .terminals import bottom_up
from .trie import NOWHERE, Flags, TokenTrie, all_tokens

# Up to this many places, it is quicker to follow each through the trie.
_FEW_PLACES = 8


def holds_excerpt(node: Node) -> bool:
    return bottom_up(node, _holds_excerpt)


def _holds_excerpt(node: Node, parts: list[bool]) -> bool:
    return type(node) is Excerpt or any(parts)


def alternatives(terminal: Node) -> list[Node]:
    """The terminal as a choice between sequences, of which none starts with a choice that holds an excerpt."""
    first, *rest = terminal.parts if type(terminal) is Seq else (terminal,)
    if type(first) is not Alt or not holds_excerpt(first):
        return [terminal]
    return [each for option in first.parts for each in alternatives(seq(option, *rest))]


def common_start(terminal: Node) -> Excerpt | None:
    """The excerpt that the terminal starts with, if that stands in many places."""
    first = terminal.parts[0] if type(terminal) is Seq else terminal
    return first if type(first) is Excerpt and not first.escape and first.high - first.low > _FEW_PLACES else None


def verbatim_tokens(excerpt: Excerpt, vocabulary: Vocabulary) -> Flags:
    """Those that go on with the excerpt just as the source has it, without an escape."""
    of, trie = excerpt.of, all_tokens(vocabulary)
    places = np.asarray(of.starts)[excerpt.low : excerpt.high] + excerpt.length
    flags = trie.flags_on_the_way(_farthest_nodes(of.source, trie).take(places)) & ~_holding(
        vocabulary, byte_set(bytes(of.barred))
    )
    if of.most is not None and (room := of.most - excerpt.characters) < vocabulary.longest:
        flags &= _characters_begun(vocabulary) <= room
    return flags


def warm(excerpt: Node, vocabulary: Vocabulary) -> None:
    """Do the work on a new source that would otherwise hold up a step."""
    if type(excerpt) is Excerpt:
        verbatim_tokens(excerpt, vocabulary)
        for byte in excerpt.first_bytes():
            first_bytes(derive(excerpt, byte))


def holding(vocabulary: Vocabulary, members: int) -> bytes:
    """The mask of the tokens that have one of this set of bytes."""
    return from_flags(_holding(vocabulary, members))


@lru_cache(maxsize=32)
def _holding(vocabulary: Vocabulary, members: int) -> Flags:
    return _count_in_tokens(vocabulary, np.array([members & bit != 0 for bit in BIT])) > 0


@lru_cache(maxsize=16)
def trie_of_those_holding(vocabulary: Vocabulary, members: int) -> TokenTrie:
    return TokenTrie(vocabulary, _holding(vocabulary, members))


@lru_cache(maxsize=8)
def _characters_begun(vocabulary: Vocabulary) -> npt.NDArray[np.int16]:
    return _count_in_tokens(vocabulary, np.arange(256) & 0xC0 != 0x80)


def _count_in_tokens(vocabulary: Vocabulary, is_counted: Flags) -> npt.NDArray[np.int16]:
    sums = np.append(0, np.cumsum(is_counted[np.frombuffer(b"".join(vocabulary.tokens), np.uint8)]))
    ends = np.cumsum(vocabulary.lengths)
    return np.asarray(sums[ends] - sums[ends - vocabulary.lengths], np.int16)


def _farthest_nodes(source: SuffixArray, trie: TokenTrie) -> npt.NDArray[np.int32]:
    """For each offset in the source, how far into the trie the text from there on leads."""
    if trie not in source.memo:
        farthest = np.zeros(len(source.data), np.int32)
        # In this order the look-ups of each level are sorted too, which makes them several times quicker.
        starts = np.append(source.starts(1), np.flatnonzero(source.bytes & 0xC0 == 0x80))
        nodes, depth = np.zeros(len(starts), np.int32), 0
        while len(starts):
            nodes = trie.children_by(nodes, source.bytes.take(starts + depth, mode="clip"))
            starts, nodes, depth = starts[nodes != NOWHERE], nodes[nodes != NOWHERE], depth + 1
            farthest[starts] = nodes
        source.memo[trie] = farthest
    return source.memo[trie]
