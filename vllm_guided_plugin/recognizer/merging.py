"""Merges parses that do the same thing for different callers, or nested unions would multiply them at each level.

Under `Add | Mul`, the text `{"left": {"left": {` can be read in eight ways. But the innermost object is only an `Add`
or a `Mul`, whatever it is inside. So parses that agree on their innermost object become one, over a junction: a choice
of stacks, each under a numbered `Branch`, with a ledger and a memory that hold one of theirs for each number.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..language.arena import current_arena
from ..language.nodes import Node, Scope
from .branches import Branch, branch
from .ledgers import Account, Accounts, Ledger, Standing
from .memory import END_SCOPE, Memories, Memory, Seen
from .parses import Head, Parse, Stack, Stage
from .stacks import Stacks


class _Frame(NamedTuple):
    """What a parse has to do in its innermost roster or scope, and what it has done there."""

    head: Head
    # From the top of its stack.
    nodes: tuple[Node, ...]
    standing: Standing | None
    members: tuple[Scope, Seen, bytes | None] | None


class _Caller(NamedTuple):
    """What is left of a parse without its frame."""

    stack: Stack
    ledger: Ledger
    memory: Memory | None


class Merger:
    def __init__(self, stacks: Stacks, accounts: Accounts, memories: Memories) -> None:
        self.stacks, self.accounts, self.memories = stacks, accounts, memories

    def merged(self, parses: Iterable[Parse]) -> list[Parse]:
        """Parses that take the same texts as these, and are seldom more than the ways to read the innermost object."""
        current_arena().deadline.check()
        stacks: dict[tuple[Head, Ledger, Memory | None], set[Stack]] = {}
        for head, stack, ledger, memory in self._by_frame(_without_outdone(parses)):
            stacks.setdefault((head, ledger, memory), set()).add(stack)
        factored = self.stacks.factored
        return [Parse(head, factored(each), ledger, memory) for (head, ledger, memory), each in stacks.items()]

    def _by_frame(self, parses: Iterable[Parse]) -> Iterator[Parse]:
        frames: dict[_Frame, dict[_Caller, Parse]] = {}
        for parse in parses:
            if isinstance(parse.ledger, Account) and (parts := _split(parse)):
                frames.setdefault(parts[0], {})[parts[1]] = parse
            else:
                yield parse
        for frame, callers in frames.items():
            if len({(ledger, memory) for _, ledger, memory in callers}) == 1:
                yield from callers.values()
            else:
                yield self._joined(frame, self._junction(callers))

    def _junction(self, callers: Iterable[_Caller]) -> _Caller:
        # In the order of their stacks, so that junctions which differ only in ledgers have one outline.
        ways = sorted({way for caller in callers for way in self._ways_out(caller)}, key=lambda way: id(way.stack))
        return _Caller(
            self.stacks.either({self.stacks.pushed(branch(number), way.stack) for number, way in enumerate(ways)}),
            self.accounts.junction(tuple([way.ledger for way in ways])),
            self.memories.junction(tuple([way.memory for way in ways])),
        )

    def _ways_out(self, caller: _Caller) -> Iterator[_Caller]:
        """The callers that it stands for if it is a junction itself, so that junctions do not pile up."""
        for stack in caller.stack.options:
            if type(stack.node) is Branch:
                memory, _ = self.memories.after(caller.memory, (stack.node,))
                yield _Caller(stack.below[0], caller.ledger.after(stack.node), memory)
            else:
                yield caller._replace(stack=stack)

    def _joined(self, frame: _Frame, caller: _Caller) -> Parse:
        stack, ledger, memory = caller
        for node in reversed(frame.nodes):
            stack = self.stacks.pushed(node, stack)
        if frame.standing is not None:
            ledger = self.accounts.of(frame.standing.roster, frame.standing.progress, ledger)
        if frame.members is not None:
            memory = Memory.inside(memory, *frame.members)
        return Parse(frame.head, stack, ledger, memory)


def _without_outdone(parses: Iterable[Parse]) -> Iterator[Parse]:
    """A value can count towards a roster's clauses or not. A reading in which it meets fewer has nothing to add."""
    rivals: dict[object, dict[int, Parse]] = {}
    for parse in parses:
        head, stack, ledger, memory = parse
        if type(ledger) is Account and ledger.standing is not None and ledger.standing.roster.demands.clauses:
            alike = head, stack, memory, ledger.outer, ledger.standing.used_up
            rivals.setdefault(alike, {})[ledger.standing.clauses_met] = parse
        else:
            yield parse
    for by_met in rivals.values():
        yield from (parse for met, parse in by_met.items() if not any([met & more == met != more for more in by_met]))


def _split(parse: Parse) -> tuple[_Frame, _Caller] | None:
    """None if the parse is in no roster or scope, or if its stack branches before that ends."""
    head, stack, ledger, memory = parse
    nodes: list[Node] = []
    standing = members = None
    # A roster with free keys is directly inside their scope.
    while members is None and (standing is None or stack.node is END_SCOPE):
        if (node := stack.node) is None or type(node) is Branch:
            return None
        if type(node) is Stage:
            assert isinstance(ledger, Account)
            standing, ledger = ledger.standing, ledger.outer
        elif node is END_SCOPE:
            if memory is None:
                return None
            members, memory = (memory.scope, memory.seen, memory.text), memory.outer
        nodes.append(node)
        stack = stack.below[0]
    return _Frame(head, tuple(nodes), standing, members), _Caller(stack, ledger, memory)
