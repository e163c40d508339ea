"""Special tokens in a constraint. Each stands for one private character that nothing else can produce."""

import re
from collections.abc import Collection
from functools import lru_cache

from ..language import charset
from ..language.automata import intersect
from ..language.nodes import ANYTHING, EMPTY, Chars, Node, Text, chars, repeat, seq, text, with_leaves
from ..vocabulary import FIRST_MARKER, Vocabulary

_ORDINARY = charset.intersect(charset.ALL, ((0, FIRST_MARKER - 1),))


class MarkerNeededError(Exception):
    """The constraint names a special token, and must be read again with markers."""


def ordinary(leaf: Node) -> Node:
    if type(leaf) is Chars:
        return chars(charset.intersect(leaf.members, _ORDINARY))
    return EMPTY if type(leaf) is Text and any(ord(c) >= FIRST_MARKER for c in leaf.data.decode()) else leaf


def containing(parts: Node) -> Node:
    return seq(ANYTHING, parts, ANYTHING)


class Markers:
    def __init__(self, vocabulary: Vocabulary, *, enabled: bool) -> None:
        self.vocabulary, self.enabled = vocabulary, enabled
        self._names = re.compile("|".join(map(re.escape, sorted(vocabulary.markers, key=len, reverse=True))) or "(?!)")

    def marked(self, string: str) -> str:
        if not self.enabled and self._names.search(string):
            raise MarkerNeededError
        return self._names.sub(lambda name: self.vocabulary.markers[name[0]], string)

    def literal(self, string: str) -> Node:
        return EMPTY if self.enabled and ordinary(text(string)) is EMPTY else text(self.marked(string))

    def free(self, node: Node) -> Node:
        """A regular expression whose text holds no special token."""
        return with_leaves(node, ordinary) if self.enabled else node

    def text_without(self, unwanted: Node, wanted: Node = ANYTHING) -> Node:
        return self.free(intersect([wanted], [containing(unwanted)]))

    def with_special(self, names: Collection[str] | None) -> Node:
        """Any text, in which these special tokens may come too. None stands for all of them."""
        markers = self.vocabulary.markers
        wanted = markers.values() if names is None else [markers[name] for name in names if name in markers]
        if wanted and not self.enabled:
            raise MarkerNeededError
        return repeat(chars(charset.union(_ORDINARY, charset.of("".join(wanted))))) if self.enabled else ANYTHING

    def leaf(self, leaf: Node) -> Node:
        """For a regex or a grammar in a tag, whose literals may name special tokens."""
        return self.literal(leaf.data.decode()) if type(leaf) is Text else self.free(leaf)


markers_of = lru_cache(maxsize=4)(Markers)
