"""Whether a member that is being written can run out of ways to differ from the earlier ones.

It cannot while it may still write a terminal that has more values than an output has members, such as a free string or
an integer. A member without that way out is called scarce.
"""

from typing import Final

from ..language import charset
from ..language.automata import is_empty, is_endless_string
from ..language.demands import entries_in
from ..language.derivatives import edges, heads
from ..language.excerpts import Excerpt
from ..language.nodes import Node
from ..language.unordered import UnorderedGroup
from . import numbers
from .branches import Branch
from .objects import ObjectState
from .parses import LexerState, Parse, Stack, Stage
from .scopes import END_MEMBER

# No context holds as many members.
_MANY_VALUES: Final = 1_000_000
# Past these, a node is taken to have few values, which only means that more tokens are tried.
_MOST_CHARACTERS: Final = 24
_MOST_NODES: Final = 200
# Other characters may be whitespace, or escapes, which spell one value in many ways.
_TELLING: Final = charset.union(((0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A)))
_BACKSLASH: Final = charset.of("\\")


def has_many_values(lexer_state: LexerState) -> bool:
    """For the rest of a terminal, or for any node of the grammar. False if in doubt."""
    if not isinstance(lexer_state, Node):
        return False
    found: bool | None = lexer_state.memo.get(has_many_values)
    if found is None:
        found = _terminal_has_many(lexer_state) if lexer_state.regular else _can_reach_many(lexer_state)
        lexer_state.memo[has_many_values] = found
    return found


def _terminal_has_many(node: Node) -> bool:
    """By one path through it, which takes the largest class of letters and digits at each step."""
    values = 1
    for _ in range(_MOST_CHARACTERS):
        if values >= _MANY_VALUES or is_endless_string(node):
            return True
        if type(node.parts[0] if node.parts else node) is Excerpt:
            break
        widest, following = -1, None
        for members, rest in [] if () in heads(node) else edges(node):
            size = charset.size(charset.intersect(members, _TELLING))
            if size > widest and members != _BACKSLASH and not is_empty(rest):
                widest, following = size, rest
        if following is None:
            break
        values, node = values * max(1, widest), following
    return False


def _can_reach_many(root: Node) -> bool:
    pending, visited = [root], {root}
    while pending and len(visited) < _MOST_NODES:
        if (node := pending.pop()).regular:
            if has_many_values(node):
                return True
            continue
        below = (
            _bodies(node, node.demands.still_possible(node.start()))
            if type(node) is UnorderedGroup
            else node.children()
        )
        pending += [child for child in below if child not in visited]
        visited.update(below)
    return False


def _bodies(group: UnorderedGroup, entries: int) -> tuple[Node, ...]:
    return tuple([group.entries[number].body for number in entries_in(entries)])


def is_scarce(stack: Stack, objects: ObjectState) -> bool:
    """Whether a member is open, and the innermost one is scarce once the terminal above the stack has ended."""
    while stack.is_in_member:
        node = stack.node
        if node is None or node is END_MEMBER or type(node) is Branch:
            return True
        if type(node) is Stage:
            group = node.group
            for number in entries_in(group.demands.still_possible(objects.progress)):
                if has_many_values(group.entries[number].body):
                    return False
            objects = objects.outer or objects
        elif has_many_values(node):
            break
        stack = stack.below[0]
    return False


def may_repeat(parse: Parse) -> bool:
    """Whether the parse is in a scarce member, and what it is writing could still turn out to be a repeat."""
    scopes = parse.scopes
    if scopes is None or not (scopes.frame.is_writing and scopes.frame.has_seen):
        return False
    if has_many_values(parse.lexer_state) and not numbers.ends_in_long_fraction(scopes.text):
        return False
    return is_scarce(parse.stack, parse.objects) and len(scopes.at_risk()) > 0
