"""Merges parses that do the same thing for different callers, or nested unions would multiply them at each level.

Under `Add | Mul`, the text `{"left": {"left": {` can be read in eight ways. But the innermost object is only an `Add`
or a `Mul`, whatever it is inside. So parses that agree on their innermost object become one, over a merge node: a
choice of stacks, each under a numbered `Branch`, with an object state and scopes that hold one of theirs for each.
"""

from typing import NamedTuple, final

from ..language.arena import current_arena
from ..language.nodes import Node, Scope
from ..memory import Tables
from .branches import Branch, branch
from .objects import ObjectState, ObjectStates
from .parses import Parse, ParseState, Stage
from .scopes import END_SCOPE, Merge, OpenMember, OpenScopes, after_events, over_merge
from .stacks import Stacks


class _Innermost(NamedTuple):
    """A parse in two: what it has to do and has done in its innermost group or scope, and its `caller`."""

    # From the top of its stack.
    nodes: tuple[Node, ...]
    objects: ObjectState | None
    scope: Scope | None
    member: OpenMember | None
    caller: Parse


@final
class Merger:
    def __init__(self, stacks: Stacks, objects: ObjectStates, tables: Tables) -> None:
        self.stacks, self.objects = stacks, objects
        self._merges: dict[tuple[OpenScopes | None, ...], Merge] = tables.new()

    def merged(self, state: ParseState) -> list[Parse]:
        """Parses that take the same texts as these, and are seldom more than the ways to read the innermost object."""
        current_arena().deadline.check()
        alike: dict[object, list[Parse]] = {}
        for parse in self._by_innermost(_without_outdone(state)):
            alike.setdefault((parse.lexer_state, parse.objects, parse.scopes), []).append(parse)
        return [
            Parse(
                same[0].lexer_state,
                self.stacks.factored({parse.stack for parse in same}),
                same[0].objects,
                same[0].scopes,
            )
            for same in alike.values()
        ]

    def _by_innermost(self, parses: list[Parse]) -> list[Parse]:
        found: list[Parse] = []
        alike: dict[object, dict[Parse, _Innermost]] = {}
        for parse in parses:
            if (inner := _split(parse)) is None:
                found.append(parse)
            else:
                alike.setdefault(_key(parse, inner), {})[parse] = inner
        for same in alike.values():
            callers = [inner.caller for inner in same.values()]
            if len({(caller.objects, caller.scopes) for caller in callers}) == 1:
                found += same
            else:
                parse, inner = next(iter(same.items()))
                found.append(self._joined(parse, inner, callers))
        return found

    def _joined(self, parse: Parse, inner: _Innermost, callers: list[Parse]) -> Parse:
        # In the order of their stacks, so that merge nodes which differ only in object states have one stack.
        ways = sorted({way for caller in callers for way in self._ways_out(caller)}, key=lambda way: id(way.stack))
        stack = self.stacks.either({self.stacks.pushed(branch(number), way.stack) for number, way in enumerate(ways)})
        for node in inner.nodes[::-1]:
            stack = self.stacks.pushed(node, stack)
        objects = self.objects.merged(tuple([way.objects for way in ways]))
        if inner.objects is not None and inner.objects.group is not None:
            objects = self.objects.of(inner.objects.group, inner.objects.progress, objects)
        branches = tuple([way.scopes for way in ways])
        if branches not in self._merges and any(scopes is not None for scopes in branches):
            self._merges[branches] = Merge(branches)
        return Parse(
            parse.lexer_state, stack, objects, over_merge(self._merges.get(branches), inner.scope, inner.member)
        )

    def _ways_out(self, caller: Parse) -> list[Parse]:
        """The callers that it stands for if it is a merge node itself, so that those do not pile up."""
        return [
            Parse(None, stack.below[0], caller.objects.branches[node.number], after_events(caller.scopes, (node,)))
            if type(node := stack.node) is Branch
            else Parse(None, stack, caller.objects, caller.scopes)
            for stack in caller.stack.options()
        ]


def _without_outdone(state: ParseState) -> list[Parse]:
    """A value can count towards a group's clauses or not. A reading in which it meets fewer has nothing to add."""
    found: list[Parse] = []
    rivals: dict[object, dict[int, Parse]] = {}
    for parse in state:
        group, progress = parse.objects.group, parse.objects.progress
        if group is not None and group.demands.clauses:
            demands = group.demands
            alike = parse.lexer_state, parse.stack, parse.scopes, parse.objects.outer, group, demands.used_up(progress)
            rivals.setdefault(alike, {})[demands.clauses_met(progress)] = parse
        else:
            found.append(parse)
    for by_met in rivals.values():
        found += [parse for met, parse in by_met.items() if not any(met & more == met != more for more in by_met)]
    return found


def _key(parse: Parse, inner: _Innermost) -> object:
    """Equal for parses that differ only in their callers."""
    objects, member = inner.objects, inner.member
    progress = objects and (objects.group, objects.progress.open, objects.progress.written, objects.progress.total)
    return parse.lexer_state, inner.nodes, progress, member and over_merge(None, inner.scope, member)


def _split(parse: Parse) -> _Innermost | None:
    """None if the parse is in no group or scope, or if its stack branches before that ends."""
    stack, objects, scopes = parse.stack, parse.objects, parse.scopes
    nodes: list[Node] = []
    innermost: ObjectState | None = None
    scope: Scope | None = None
    member: OpenMember | None = None
    # A group with free keys is directly inside their scope.
    while scope is None and (innermost is None or stack.node is END_SCOPE):
        if (node := stack.node) is None or type(node) is Branch:
            return None
        if type(node) is Stage:
            innermost, objects = objects, objects.outer or objects
        elif node is END_SCOPE:
            if scopes is None or not isinstance(own := scopes.frame.scope, Scope):
                return None
            scope, member, scopes = own, scopes.members(1)[0], scopes.outer()
        nodes.append(node)
        stack = stack.below[0]
    return _Innermost(tuple(nodes), innermost, scope, member, Parse(None, stack, objects, scopes))
