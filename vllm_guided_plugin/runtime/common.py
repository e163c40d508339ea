"""The nodes that all plans with one prelude share, so that none of them has to load or derive those again."""

from functools import lru_cache
from typing import Any, NamedTuple

from ..language import wire
from ..language.arena import Arena
from ..language.automata import uncounted
from ..language.derivatives import BIT, derive, first_bytes
from ..language.nodes import Node, walk
from ..recognizer.clamping import clamped, clamped_at_end, without_high_limits


class CommonNodes(NamedTuple):
    """Any thread may use them: their memos only ever gain values that are the same for all plans."""

    by_number: dict[int, Node]
    # For each plan's arena to inherit.
    by_key: dict[object, Any]
    # It keeps their rules loadable.
    arena: Arena


@lru_cache(maxsize=8)
def common_nodes(prelude: str, longest_token: int) -> CommonNodes:
    """With all that the recognizer can make of them. Otherwise their memos would keep nodes of evicted plans."""
    with Arena() as arena:
        by_number = wire.load_prelude(prelude)
        pending, reached = list(by_number.values()), set(by_number.values())
        for node in pending:
            if not node.regular:
                continue
            made = {clamped(node, longest_token), clamped_at_end(node), without_high_limits(node), uncounted(node)}
            made.update([derive(node, byte) for byte in range(256) if first_bytes(node) & BIT[byte]])
            for new in made - reached:
                pending += (fresh := [part for part in walk(new) if part not in reached])
                reached.update(fresh)
    return CommonNodes(by_number, arena.inherited | arena.nodes, arena)
