"""A walk of the token trie with a terminal's own derivatives. Where few tokens enter, it is quicker than a table."""

from typing import final

from ..language.automata import is_empty
from ..language.derivatives import BIT, derive, first_bytes
from ..language.nodes import Node
from .splits import Remainders
from .trie import TokenTrie


@final
class DirectWalk:
    """It takes `steps_left` steps at most, and goes `most_bytes` into the terminal."""

    def __init__(self, terminal: Node, remainders: Remainders, steps: int, most_bytes: int) -> None:
        self.steps_left = steps if remainders.array is None else -1
        # The tokens that stop inside, what is left of the terminal after each, and the trie's nodes where it can end.
        self.tokens: list[int] = []
        self.rests: list[Node] = []
        self.ends: list[int] = []
        for node in remainders.few:
            self._below(terminal, remainders.trie, node, most_bytes)

    def is_whole(self) -> bool:
        return self.steps_left >= 0

    def _below(self, terminal: Node, trie: TokenTrie, node: int, most_bytes: int) -> None:
        wanted, first = first_bytes(terminal), trie.first_child(node)
        for index, byte in enumerate(trie.next_bytes(node)):
            if not wanted & BIT[byte]:
                continue
            self.steps_left -= 1
            if self.steps_left < 0:
                return
            if is_empty(rest := derive(terminal, byte)):
                continue
            if rest.nullable:
                self.ends.append(first + index)
            if first_bytes(rest):
                for token in trie.tokens(first + index):
                    self.tokens.append(token)
                    self.rests.append(rest)
                if most_bytes > 1:
                    self._below(rest, trie, first + index, most_bytes - 1)
