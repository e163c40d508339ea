"""A claim is a condition that a clause puts on a key's value. This finds the sets of claims that one value can meet."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from .formulas import Conjunction, joined, opposite
from .normal_form import NormalForm
from .shapes import Arrays, Numbers, Objects, Strings

# Up to this many claims, every subset is tried. Up to the second number, the values are split by each claim in turn.
_FEW, _MOST_SPLIT = 4, 40


class Variant(NamedTuple):
    """Values, all of which meet the claims with these indexes."""

    value: Conjunction
    claims: tuple[int, ...]


def variants(value: Conjunction, claims: Sequence[Conjunction], normal_form: NormalForm) -> tuple[list[Variant], bool]:
    """Variants of the value, and whether one of them has each value with all the claims that it meets."""

    def meeting(chosen: tuple[int, ...]) -> Variant:
        return Variant(joined(value, *(claims[index] for index in chosen)) if chosen else value, chosen)

    count = len(claims)
    if _FEW < count <= _MOST_SPLIT and (cells := _split(value, claims, normal_form)) is not None:
        # What a value does not meet needs no saying, unless that leaves a short list.
        return [cell if _is_listed(cell.value, normal_form) else meeting(cell.claims) for cell in cells], True
    sizes = range(count + 1) if count <= _FEW else (0, 1, count)
    return [meeting(chosen) for size in sizes for chosen in combinations(range(count), size)], count <= _FEW


def _split(value: Conjunction, claims: Sequence[Conjunction], normal_form: NormalForm) -> list[Variant] | None:
    """The values, by exactly which claims they meet. None if the claims are too independent for that to be short."""
    cells = [Variant(value, ())]
    for index, claim in enumerate(claims):
        inside = [Variant(joined(cell.value, claim), (*cell.claims, index)) for cell in cells]
        outside = [Variant(joined(cell.value, opposite(claim)), cell.claims) for cell in cells]
        cells = [cell for cell in outside + inside if not normal_form.is_impossible(cell.value)]
        if len(cells) > len(claims) + 2:
            return None
    return cells


def _is_listed(value: Conjunction, normal_form: NormalForm) -> bool:
    unions = [normal_form.union(value, kind) for kind in normal_form.kinds(value)]
    return not any(union.losses for union in unions) and not any(
        isinstance(shape, Arrays | Objects) or (isinstance(shape, Strings | Numbers) and shape.values is None)
        for union in unions
        for shape in union.shapes
    )
