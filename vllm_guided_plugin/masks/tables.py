"""The tables that all plans of one vocabulary share: each terminal's splits, and the unions of their tokens."""

from contextlib import suppress
from sys import getsizeof
from typing import Any, Final, final

import numpy as np

from ..bitmasks import allows, from_flags, set_bits
from ..language.automata import is_endless_string
from ..language.derivatives import BIT, byte_set, first_bytes
from ..language.nodes import Node, seq
from ..memory import footprint
from ..recognizer.scarcity import has_many_values
from ..recognizer.strings import is_free_string
from ..vocabulary import Vocabulary
from . import automaton, kernel
from .automaton import NEVER, AmbiguousCountError, Lengths
from .direct import DirectWalk
from .quotes import alternatives, common_start, holds_excerpt, trie_of_those_holding, verbatim_tokens
from .splits import FEW_NODES, MOST_LISTED, Remainders, Split, SplitTable, StringEndings, TokenSet, token_set
from .terminals import Counted, counted, digest, is_light
from .trie import ROOT, Nodes, TokenTrie, all_tokens

# Where only so many tokens enter a large terminal, to walk them is quicker than to find out whether that has been done.
_FEW_TOKENS: Final = 64
# A walk that takes more steps is done with a table.
_FEW_STEPS: Final = 100
# A union of more sets is a grammar's, and seldom comes again.
_MOST_IN_KEPT_UNION: Final = 100
# Beside a pattern, a least length is worked out by recursion, a level for each character.
_HIGHEST_LEAST_LENGTH: Final = 400
# Enough for the numbers of up to three digits. A token that goes further into a number may use up its precision.
_MOST_SORTED: Final = 2500
_FEW_BYTES: Final = 4
# Of the entries without a dense mask, one in this many is measured.
_STRIDE: Final = 7


@final
class TokenTables:
    """They keep to about `capacity` bytes, and belong to the scheduler's thread once they are made."""

    def __init__(self, vocabulary: Vocabulary, capacity: int) -> None:
        self.vocabulary, self._capacity, self.size = vocabulary, capacity, 0
        self._small_entries = 0
        self.trie = all_tokens(vocabulary)
        # Whole tokens, as they stand before any terminal.
        self.whole = Remainders(self.trie, [ROOT])
        self.nothing = bytes(self.trie.mask_bytes)
        self._remainders: dict[object, Remainders] = {}
        self._terminals: dict[bytes, SplitTable] = {}
        # A plan holds on to its tables, which may be from before the last start-over.
        self._filled: set[SplitTable] = set()
        self._lengths: dict[object, Lengths] = {}
        self._unions: dict[frozenset[TokenSet], bytes] = {}
        self._dense: dict[bytes, TokenSet] = {}
        # For the repeat guard.
        self.suspects: dict[object, Any] = {}

    def table_of(self, terminal: Node) -> SplitTable:
        if (table := self._terminals.get(key := digest(terminal))) is None:
            table = self._terminals[key] = SplitTable()
            self._count_small(table)
        return table

    def shared_splits(self, table: SplitTable, terminal: Node, remainders: Remainders) -> list[Split]:
        if (splits := table.splits.get(remainders)) is None:
            split = self._counted(terminal, remainders) or self._walk(terminal, remainders)
            if split.inside.mask:
                split.inside = self._interned(split.inside.mask)
            self._count_small(split)
            split.inside.is_shared = True
            splits = table.splits[remainders] = [split]
            self._filled.add(table)
        return splits

    def splits(self, terminal: Node, remainders: Remainders) -> list[Split]:
        """For any terminal. Those of a large one are shared only if they are much work."""
        if not is_light(terminal):
            if not _are_many(remainders, first_bytes(terminal)):
                return [self._walk(terminal, remainders)]
            if holds_excerpt(terminal):
                return [split for each in alternatives(terminal) for split in self._of_quote(each, remainders)]
        return self.shared_splits(self.table_of(terminal), terminal, remainders)

    def plentiful(self, split: Split, terminal: Node, remainders: Remainders) -> TokenSet:
        """Tokens inside the terminal after which it still has many values. Where that is much work, none are given."""
        if split.plentiful is None:
            split.plentiful = split.inside if is_endless_string(terminal) else TokenSet([])
            is_few = int.from_bytes(split.inside.mask).bit_count() <= _MOST_SORTED
            if split.plentiful is not split.inside and is_few and has_many_values(terminal):
                walk = DirectWalk(terminal, remainders, _MOST_SORTED, _FEW_BYTES)
                tokens = [token for index, token in enumerate(walk.tokens) if has_many_values(walk.rests[index])]
                split.plentiful = token_set(tokens, self.trie)
                split.plentiful.is_shared = split.inside.is_shared
                self.count(split.plentiful)
        return split.plentiful

    def remainders(self, trie: TokenTrie, nodes: list[int]) -> Remainders | None:
        if len(nodes) > FEW_NODES:
            return self._remainders_in(trie, np.array(nodes))
        if not nodes:
            return None
        key: object = trie, nodes[0] if len(nodes) == 1 else frozenset(nodes)
        if (found := self._remainders.get(key)) is None:
            found = Remainders(trie, list(set(nodes)))
            if found.ended.mask:
                self._grow(footprint(key) + footprint(found))
            else:
                self._count_small(found, key)
            self._remainders[key] = found
        return found

    def union(self, sets: list[TokenSet]) -> bytes:
        """The dense mask of some sets that are shared."""
        if (mask := self._unions.get(key := frozenset(sets))) is None:
            mask = united(self.nothing, list(key))
            if len(key) <= _MOST_IN_KEPT_UNION:
                self._grow(getsizeof(key))
                mask = self._unions[key] = self._interned(mask).mask
        return mask

    def _interned(self, mask: bytes) -> TokenSet:
        """Two in three dense masks are equal to an earlier one."""
        if (tokens := self._dense.get(mask)) is None:
            self._grow(getsizeof(mask))
            tokens = self._dense[mask] = TokenSet([], mask)
        return tokens

    def count(self, entry: object) -> None:
        """Count something that is about to go into the tables."""
        self._grow(footprint(entry))

    def _count_small(self, entry: object, key: object = None) -> None:
        self._small_entries += 1
        if not self._small_entries % _STRIDE:
            self._grow(_STRIDE * (footprint(entry) + footprint(key)))

    def _grow(self, size: int) -> None:
        if self.size > self._capacity:
            # What is common is soon learnt again, and what has been given out stays valid.
            while self._filled:
                self._filled.pop().splits.clear()
            self._remainders, self._terminals, self._lengths, self._unions, self.suspects = {}, {}, {}, {}, {}
            self._dense, self.size = {}, 0
        self.size += size

    def _remainders_in(self, trie: TokenTrie, nodes: Nodes) -> Remainders | None:
        if len(nodes) <= FEW_NODES:
            return self.remainders(trie, nodes.tolist())
        distinct = np.flatnonzero(trie.marked(nodes)).astype(np.int32)
        key: object = trie, distinct.tobytes()
        if (found := self._remainders.get(key)) is None:
            found = Remainders(trie, [], distinct)
            self._grow(footprint(key) + footprint(found))
            self._remainders[key] = found
        return found

    def _walk(self, terminal: Node, remainders: Remainders) -> Split:
        trie, needs_endings = remainders.trie, is_free_string(terminal)
        if (
            not (terminal.boolean or needs_endings)
            and (walk := DirectWalk(terminal, remainders, _FEW_STEPS, _FEW_STEPS)).is_whole()
        ):
            return Split(token_set(walk.tokens, trie), self.remainders(trie, walk.ends))
        mask, inside, ends = automaton.walk(terminal, remainders, MOST_LISTED + 1)
        if len(inside) > MOST_LISTED:
            tokens = TokenSet([], _with_twins(mask.tobytes(), trie))
        else:
            tokens = TokenSet([token for node in kernel.nodes_of(inside).tolist() for token in trie.tokens(node)])
        split = Split(tokens, self._remainders_in(trie, kernel.nodes_of(ends)))
        if needs_endings:
            endings = split.endings = StringEndings()
            for node, depth in zip(kernel.nodes_of(ends).tolist(), kernel.depths_of(ends).tolist(), strict=True):
                text = trie.last_bytes(node, depth)
                endings.by_first_byte.setdefault(text[0], {}).setdefault(text, []).append(node)
            self.count(endings)
        return split

    def _counted(self, terminal: Node, remainders: Remainders) -> Split | None:
        """For a string with a length. None for any other terminal."""
        with suppress(AmbiguousCountError):
            if (string := counted(terminal)) is not None and (string.is_any_run or string.low <= _HIGHEST_LEAST_LENGTH):
                needed, ends = self._lengths_of(string, remainders)
                high = min(NEVER - 1, NEVER if string.high is None else string.high)
                characters = kernel.characters_of(ends)
                if isinstance(needed, dict):
                    inside = token_set([token for token, count in needed.items() if count <= high], self.trie)
                elif np.count_nonzero(fits := needed <= high) > MOST_LISTED:
                    inside = TokenSet([], from_flags(fits))
                else:
                    inside = TokenSet(np.flatnonzero(fits).tolist())
                nodes = kernel.nodes_of(ends[(string.low <= characters) & (characters <= high)])
                return Split(inside, self._remainders_in(remainders.trie, nodes))
        return None

    def _lengths_of(self, string: Counted, remainders: Remainders) -> Lengths:
        if string.is_any_run:
            # Whatever is short enough can be made long enough.
            string = string._replace(low=0)
        key = digest(string.pattern), digest(string.opening), digest(string.character), string.low, remainders
        if (lengths := self._lengths.get(key)) is None:
            lengths = automaton.walk_counting(string, remainders)
            self.count(lengths)
            self._lengths[key] = lengths
        return lengths

    def _of_quote(self, terminal: Node, remainders: Remainders) -> list[Split]:
        if not holds_excerpt(terminal):
            return self.splits(terminal, remainders)
        if remainders is not self.whole or (excerpt := common_start(terminal)) is None:
            return [self._walk(terminal, remainders)]
        verbatim = TokenSet([], from_flags(verbatim_tokens(excerpt, self.vocabulary)))
        # Any other token has an escape, or leaves the excerpt.
        leaving = first_bytes(seq(*terminal.parts[1:])) | byte_set(b"\\" if excerpt.of.delimiter else b"")
        others = self.remainders(trie_of_those_holding(self.vocabulary, leaving), [ROOT])
        return [Split(verbatim, None), self._walk(terminal, others or remainders)]


def united(base: bytes, sets: list[TokenSet]) -> bytes:
    mask = bytearray(base)
    bits = np.frombuffer(mask, np.uint8)
    for each in sets:
        if each.mask:
            bits |= np.frombuffer(each.mask, np.uint8)
        set_bits(mask, each.tokens)
    return bytes(mask)


def _with_twins(mask: bytes, trie: TokenTrie) -> bytes:
    """A walk finds only one of the tokens that have the same bytes."""
    if not trie.twins:
        return mask
    whole = bytearray(mask)
    set_bits(whole, [twin for token, twins in trie.twins.items() if allows(mask, token) for twin in twins])
    return bytes(whole)


def _are_many(remainders: Remainders, entering: int) -> bool:
    """Whether more than a few of the remainders go on with one of this set of bytes."""
    trie, count = remainders.trie, 0
    for node in remainders.few:
        for byte in trie.next_bytes(node):
            if entering & BIT[byte] and (count := count + trie.sizes[trie.child(node, byte)]) > _FEW_TOKENS:
                return True
    return remainders.array is not None
