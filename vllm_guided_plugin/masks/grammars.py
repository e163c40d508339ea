"""Masks for Lark and GBNF grammars, in which a token like `--------` can pass through a hundred terminals.

How tokens pass through one node of a stack does not depend on the nodes below it. So that is worked out once for each
node and each set of remainders, as a packrat parser does for each rule and each position (Ford, 2002).
"""

from collections.abc import Iterator
from typing import final

from ..language.arena import current_arena
from ..language.derivatives import first_bytes
from ..language.nodes import Node, Repeat, Seq
from ..memory import Cached
from ..plan import Traits
from ..recognizer.grammars import Begun, GrammarRecognizer
from ..recognizer.parses import BOTTOM, ParseState, Stack
from ..recognizer.recognizer import Recognizer
from .assembler import Assembler, Assembly, MaskUnion
from .splits import Remainders, TokenSet
from .tables import TokenTables
from .terminals import ALL_BYTES

# The remainders that have come to the top of each stack.
_Arrivals = dict[Stack, set[Remainders]]


def assembler_for(recognizer: Recognizer, tables: TokenTables, traits: Traits) -> Assembler:
    if isinstance(recognizer, GrammarRecognizer):
        return GrammarAssembler(recognizer, tables, traits)
    return Assembler(recognizer, tables, traits)


@final
class _Summary(Cached):
    """A `Split` for any node: the tokens that stop `inside` it, and what is left `beyond` it of the others."""

    __slots__ = ("beyond", "inside")

    def __init__(self, inside: TokenSet, beyond: list[Remainders]) -> None:
        self.inside, self.beyond = inside, beyond


@final
class GrammarAssembler(Assembler):
    """Its generators yield the work that they wait for, since a long token would take recursion too deep."""

    def __init__(self, recognizer: GrammarRecognizer, tables: TokenTables, traits: Traits) -> None:
        super().__init__(recognizer, tables, traits)
        self._grammar = recognizer
        self._summaries: dict[object, _Summary] = recognizer.tables.new()

    def assembled(self, state: ParseState) -> Assembly:
        whole, union = self.tables.whole, MaskUnion()
        begun = [(parse.lexer_state, parse.stack) for parse in state if isinstance(parse.lexer_state, Node)]
        arrivals = self._through_terminals(union, begun, whole)
        for terminal, stack in begun:
            if terminal.nullable:
                arrivals.setdefault(stack, set()).add(whole)
        pending = [self._down_the_stacks(union, arrivals, whole, None)]
        while pending:
            if (missing := next(pending[-1], None)) is None:
                pending.pop()
            else:
                pending.append(self._summarise(*missing))
        return Assembly(state, union.mask(self.tables))

    def _summarise(self, node: Node, tokens: Remainders) -> Iterator[tuple[Node, Remainders]]:
        """It waits only for its own parts and for what is further into the tokens, and so never for itself."""
        union, stacks, top = MaskUnion(), self._grammar.stacks, BOTTOM
        if type(node) is Seq:
            # Many sequences end in the same rule, whose first terminals are then looked for only once.
            for part in reversed(node.parts):
                top = stacks.pushed(part, top)
            arrivals = {top: {tokens}}
        else:
            begun = self._grammar.terminals(top := stacks.pushed(node, top), ALL_BYTES)
            arrivals = self._through_terminals(union, begun, tokens)
        yield from self._down_the_stacks(union, arrivals, tokens, top if _is_loop(node) else None)
        self._summaries[node, tokens] = _Summary(union.token_set(self.tables), list(arrivals.get(BOTTOM, ())))

    def _through_terminals(self, union: MaskUnion, begun: list[Begun], tokens: Remainders) -> _Arrivals:
        arrivals: _Arrivals = {}
        for terminal, stack in begun:
            for split in self.splits(terminal, tokens) if first_bytes(terminal) & tokens.next_bytes else []:
                union.add(split.inside)
                if split.beyond is not None:
                    union.add(split.beyond.ended)
                    if split.beyond.next_bytes:
                        arrivals.setdefault(stack, set()).add(split.beyond)
        return arrivals

    def _down_the_stacks(
        self, union: MaskUnion, arrivals: _Arrivals, entering: Remainders, loop: Stack | None
    ) -> Iterator[tuple[Node, Remainders]]:
        """The highest stack first, so that all the ways to a node are known before it is entered.

        If the tokens were `entering` a `loop`, those that come round to it again and were among them add nothing.
        """
        queue: list[Stack] = []
        deadline = current_arena().deadline
        for stack in arrivals:
            _insert(queue, stack)
        while queue:
            deadline.check()
            stack = queue.pop()
            arrived = going_on = arrivals[stack]
            if (node := stack.node) is not None:
                corner = self._grammar.corner(node)
                going_on = arrived.copy() if corner.nullable else set()
                for tokens in arrived:
                    if tokens.next_bytes & corner.first_bytes and not (stack is loop and entering.includes(tokens)):
                        key: object = node, tokens
                        if (summary := self._summaries.get(key)) is None:
                            yield node, tokens
                            summary = self._summaries[key]
                        union.add(summary.inside)
                        going_on.update(summary.beyond)
            for below in stack.below if going_on else ():
                if below in arrivals:
                    arrivals[below] |= going_on
                else:
                    arrivals[below] = going_on.copy()
                    _insert(queue, below)


def _is_loop(node: Node) -> bool:
    return type(node) is Repeat and node.low == 0 and node.high is None


def _insert(queue: list[Stack], stack: Stack) -> None:
    """`bisect.insort` by height. Most stacks go last, and compiled code would have to call a key through Python."""
    index = len(queue)
    while index and queue[index - 1].height > stack.height:
        index -= 1
    queue.insert(index, stack)
