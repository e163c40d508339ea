r"""Counted repeats, rewritten so that a text has one count.

In `(\w+\s?){1,200}`, a word of five letters may be one repetition or five. Every engine keeps all those readings, and
slows down with each letter. The rewrites here have the same texts, and always take the fewest repetitions.
"""

from itertools import takewhile

from . import charset
from .automata import first_chars, non_empty
from .nodes import EPSILON, Chars, Node, Repeat, Seq, alt, optional, repeat, seq


def counted(body: Node, low: int, high: int | None) -> Node:
    """The same texts as `repeat`."""
    if type(body) is Seq and body.regular and low <= 1 and high is not None and high > 1:
        solid = [index for index, part in enumerate(body.parts) if not part.nullable]
        if len(solid) == 1 and type(run := body.parts[solid[0]]) is Repeat and run.low == 1:
            before, after = seq(*body.parts[: solid[0]]), seq(*body.parts[solid[0] + 1 :])
            if found := _runs(before, run, after, high):
                return found if low else optional(found)
    return repeat(body, low, high)


def item_first(node: Node) -> Node:
    """The same texts, with each list of the form `(item separator)* item` written as `item (separator item)*`.

    In the first form, any item may be the last. Beside a `maxLength`, llguidance then searches the whole length for a
    way to end, at every new state.
    """
    if item_first not in node.memo:
        parts = [item_first(part) for part in node.parts]
        for index, loop in enumerate(parts if type(node) is Seq else ()):
            if type(loop) is Repeat and type(body := loop.parts[0]) is Seq:
                pairs = zip(body.parts[:-1], parts[index + 1 :], strict=False)
                if item := [ours for ours, _ in takewhile(lambda pair: pair[0] is pair[1], pairs)]:
                    rotated = repeat(seq(*body.parts[len(item) :], *item), loop.low, loop.high)
                    parts[index : index + 1 + len(item)] = *item, rotated
        node.memo[item_first] = node.rebuilt(parts)
    return node.memo[item_first]


def _runs(before: Node, run: Repeat, after: Node, most: int) -> Node | None:
    """From one to `most` of `before run after`, where only the run cannot be empty."""
    if run.high is None:
        # Two runs with nothing between them are one run.
        return seq(before, run, repeat(seq(non_empty(seq(after, before)), run), 0, most - 1), after)
    unit = run.parts[0]
    if type(unit) is Chars and before is EPSILON and not charset.intersect(unit.members, first_chars(after)):
        # A run that nothing ends goes on until it is full.
        whole = alt(seq(run, non_empty(after)), repeat(unit, run.high, run.high))
        return seq(repeat(whole, 0, most - 1), run, after)
    return None
