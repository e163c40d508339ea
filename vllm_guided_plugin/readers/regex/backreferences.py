"""Backreferences, removed by writing the pattern out once for each value of the group."""

from collections.abc import Callable
from math import inf

from ...language import automata
from ...language.nodes import Node
from ...limits import MOST_BACKREFERENCE_COPIES, MOST_REFERENCED_CHARACTERS, MOST_REFERENCED_VALUES
from .syntax import Backreference, Choice, End, Group, Look, Loop, Start, Syntax, UnsupportedError, literal


def unrolled(tree: Syntax, language: Callable[[Syntax], Node], narrow: Callable[[int], None], most_kept: int) -> Syntax:
    """`narrow` is called with a backreference's offset if its group is limited to the `most_kept` shortest values."""
    references = {node.number: node.offset for node in tree.descendants() if isinstance(node, Backreference)}
    most = min(MOST_REFERENCED_VALUES, int(MOST_BACKREFERENCE_COPIES ** (1 / max(1, len(references)))))

    def has(node: Syntax, kind: type[Group | Backreference], number: int) -> int:
        return sum(isinstance(inner, kind) and inner.number == number for inner in node.descendants())

    def expand(node: Syntax, number: int, *, negated: bool) -> Syntax:
        """Copy the smallest part that holds the group and all references to it."""
        uses = has(node, Backreference, number)
        holders = [part for part in node.parts if has(part, Group, number)]
        if not uses or not holders:
            return node
        if sum(has(part, Backreference, number) for part in holders) == uses:
            negated = negated or (isinstance(node, Look) and node.negated)
            return node.over(*(expand(part, number, negated=negated) for part in node.parts))
        offset = references[number]
        group = _always_matched(node, number, offset)
        if any(isinstance(inner, Look | Start | End | Backreference) for inner in group.descendants()):
            raise UnsupportedError("a backreference to a group that holds an assertion is not supported", offset)
        values = automata.texts(language(group), most) if automata.longest(language(group)) < inf else None
        if values is None:
            if negated:
                raise UnsupportedError(f"a negated backreference's group has more than {most} values", offset)
            narrow(offset)
            values = automata.first_texts(language(group), min(most, most_kept), MOST_REFERENCED_CHARACTERS)
        return Choice(tuple(_with_value(node, number, value) for value in values))

    for number in sorted(references):
        tree = expand(tree, number, negated=False)
    for node in tree.descendants():
        if isinstance(node, Backreference):
            raise UnsupportedError("this backreference is not supported", node.offset)
    return tree


def _always_matched(node: Syntax, number: int, offset: int) -> Syntax:
    while not (isinstance(node, Group) and node.number == number):
        # A look-around keeps only the first value that it finds, and a loop only the last.
        if isinstance(node, Choice | Loop | Look):
            raise UnsupportedError("the referenced group must match exactly once, outside any look-around", offset)
        node = next(p for p in node.parts if any(isinstance(n, Group) and n.number == number for n in p.descendants()))
    return node


def _with_value(node: Syntax, number: int, value: str) -> Syntax:
    if isinstance(node, Group | Backreference) and node.number == number:
        return literal(value, node.fold if isinstance(node, Backreference) else None)
    return node.over(*(_with_value(part, number, value) for part in node.parts)) if node.parts else node
