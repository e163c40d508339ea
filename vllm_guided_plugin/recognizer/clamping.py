"""Clamping: an expression as one token sees it, without its high counts.

No token reaches far, so two expressions that differ only beyond the longest one have the same mask. Taking them
for one is what lets a string with `maxLength: 4000` need a few masks and not 4,000.
"""

from functools import lru_cache

from ..language import charset
from ..language.automata import TooComplexError, alphabet, is_empty, reachable
from ..language.charset import CharSet
from ..language.derivatives import heads, moves
from ..language.nodes import ANYTHING, Alt, And, Chars, Node, Repeat, Seq, chars, repeat, seq
from .detours import farthest_ending
from .strings import is_free_string

_WIDEST = 8
_MUCH_ROOM = 24
_MOST_STATES = 400


def clamped(node: Node, longest_token: int) -> Node:
    """An expression whose texts start as the node's do, for as far as a token reaches."""
    if node.reach <= longest_token:
        return node
    found: Node | None = node.memo.get(longest_token)
    if found is None:
        found = node.memo[longest_token] = _clamped(node, longest_token)
    return found


def clamped_at_end(node: Node) -> Node:
    """The same for a terminal that nothing follows, whose texts may therefore end otherwise."""
    found: Node | None = node.memo.get(clamped_at_end)
    if found is None:
        found = node.memo[clamped_at_end] = _any_run(node)
    return found


def without_high_limits(node: Node) -> Node:
    """The expression without the greatest counts that leave much room, which all but never changes an ending."""
    if node.reach <= _MUCH_ROOM or type(node) is And:
        return node
    found: Node | None = node.memo.get(without_high_limits)
    if found is None:
        parts = [without_high_limits(part) for part in node.parts]
        is_high = type(node) is Repeat and node.high is not None and node.high - node.low > _MUCH_ROOM
        found = repeat(parts[0], node.low) if type(node) is Repeat and is_high else node.rebuilt(parts)
        node.memo[without_high_limits] = found
    return found


def _clamped(node: Node, longest_token: int) -> Node:
    if type(node) is And:
        return _clamped_intersection(node, longest_token)
    if type(node) is Repeat:
        body = node.parts[0]
        far = longest_token // max(1, body.least) + 2
        return repeat(body, min(node.low, far), None) if (node.high or node.low) > far else node
    if type(node) is Alt or (type(node) is Seq and len(node.parts) < _WIDEST):
        # An alternation inside a sequence is, as a rule, a list of words that has not been entered yet.
        parts = [
            part if type(part) is Alt and len(part.parts) >= _WIDEST else clamped(part, longest_token)
            for part in node.parts
        ]
        return node if parts == list(node.parts) else node.rebuilt(parts)
    return node


def _clamped_intersection(node: And, longest_token: int) -> Node:
    """The other parts may take many bytes to meet, so a greatest count is far only if it leaves room for that too."""
    counts = [[_highest(inner) for inner in _in_a_row(part)] for part in node.parts[: node.split]]
    far = [count for row in counts for count in row if count > longest_token]
    if not far:
        return node
    unbounded = [
        seq(*[_unbounded(inner, longest_token) for inner in _in_a_row(part)]) for part in node.parts[: node.split]
    ]
    patterns = [index for index, part in enumerate(unbounded) if not is_free_string(part)]
    if len(patterns) == 1 and node.split == len(node.parts) and not (pattern := node.parts[patterns[0]]).boolean:
        # A string's pattern beside its length, which takes no search. The pattern's own counts are judged apart.
        lengths = [max(row) for index, row in enumerate(counts) if index not in patterns and max(row)]
        if not lengths or min(lengths) > longest_token + farthest_ending(pattern):
            unbounded[patterns[0]] = clamped(pattern, longest_token)
            return node.rebuilt(unbounded)
    loose = node.rebuilt([*unbounded, *node.parts[node.split :]])
    return loose if min(far) > longest_token + _farthest_by_search(loose) else node


def _unbounded(node: Node, longest_token: int) -> Node:
    return repeat(node.parts[0], node.low) if type(node) is Repeat and _highest(node) > longest_token else node


def _in_a_row(node: Node) -> tuple[Node, ...]:
    return node.parts if type(node) is Seq else (node,)


def _highest(node: Node) -> int:
    return node.high or 0 if type(node) is Repeat else 0


def _farthest_by_search(node: Node) -> float:
    """The most moves that it takes to finish the expression, from anywhere in it that can be finished."""
    if _farthest_by_search not in node.memo:
        sources: dict[Node, list[Node]] = {node: []}
        try:
            for state, row in reachable(node, moves, _MOST_STATES):
                for _, following in row:
                    sources.setdefault(following, []).append(state)
        except TooComplexError:
            farthest = float("inf")
        else:
            done = level = {state for state in sources if state.nullable}
            farthest = 0.0
            while level := {source for state in level for source in sources[state]} - done:
                done, farthest = done | level, farthest + 1
        for state in sources:
            state.memo.setdefault(_farthest_by_search, farthest)
    return node.memo[_farthest_by_search]


def _any_run(node: Node) -> Node:
    """`C*`, if any run of the characters `C` can start the node and it has no others, as with `.*a.{20}`."""
    if not node.parts:
        return node
    absorbed = [members for part in (node.parts if type(node) is Alt else (node,)) if (members := _absorbed(part))]
    is_run = absorbed and _is_within(alphabet(node), absorbed[0]) and _starts_whole(node)
    return repeat(chars(absorbed[0])) if is_run else node


@lru_cache(maxsize=64)
def _is_within(inner: CharSet, outer: CharSet) -> bool:
    """Unicode's classes have hundreds of ranges, and each step of a count asks about the same two."""
    return not charset.subtract(inner, outer)


def _absorbed(node: Node) -> CharSet:
    """Characters that can be put in front of any of the node's texts, to give another."""
    found: CharSet | None = node.memo.get(_absorbed)
    if found is None:
        found = node.memo[_absorbed] = _absorbed_by_parts(node)
    return found


def _absorbed_by_parts(node: Node) -> CharSet:
    if type(node) is Repeat:
        body = node.parts[0]
        return body.members if node.high is None and type(body) is Chars else ()
    if type(node) is Seq:
        return _absorbed(node.parts[0])
    if node.parts and (type(node) is Alt or (type(node) is And and node.split == len(node.parts))):
        common = charset.ALL
        for part in node.parts:
            common = charset.intersect(common, _absorbed(part))
        return charset.ALL if ANYTHING in node.parts and type(node) is Alt else common
    return ()


def _starts_whole(node: Node) -> bool:
    """Whether it has a text, and is not in the middle of a character."""
    return () not in heads(node) and not is_empty(node)
