"""Whether the native engine can afford a plan's intersections. This runs in a helper process.

A walk of the vocabulary is bounded, but each of its states in an intersection takes a search for a way to finish. The
work of those is counted in nodes, on a seeded walk in an arena of its own, so that it is the same on every machine.
"""

import random

from cachetools import LRUCache, cached

from ..language import wire
from ..language.arena import Arena
from ..language.automata import TooComplexError, is_empty
from ..language.derivatives import moves
from ..language.nodes import And, Node
from ..limits import MOST_INTERSECTION_NODES, MOST_INTERSECTION_NODES_BESIDE_A_LENGTH
from ..masks.terminals import counted, digest

_STEPS = 16


def has_costly_intersection(order: list[Node]) -> bool:
    return any(_is_costly(node) for node in order if type(node) is And and _is_product(node))


def _is_product(node: Node) -> bool:
    """A length and a list of names add few states."""
    if string := counted(node):
        node = string.pattern
    return type(node) is And and (node.split > 1 or not all(part.finite for part in node.parts[1:]))


@cached(LRUCache(10_000), key=digest)
def _is_costly(node: Node) -> bool:
    dumped, rng = wire.dumps(node), random.Random(0)
    most = MOST_INTERSECTION_NODES_BESIDE_A_LENGTH if counted(node) else MOST_INTERSECTION_NODES
    with Arena() as arena:
        try:
            state = wire.loads(dumped)
            for _ in range(_STEPS):
                before = len(arena.nodes)
                following = [rest for _, rest in moves(state) if not is_empty(rest) and rest.boolean]
                if len(arena.nodes) - before > most:
                    return True
                state = rng.choice(following or [state])
            return False
        except TooComplexError:
            return True
        finally:
            arena.empty()
