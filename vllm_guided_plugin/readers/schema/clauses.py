"""A union of object shapes as one shape, by distributing it over their clauses (conjunctive normal form).

Twenty independent `if`s make a million shapes, but only some clauses each.
"""

from ...limits import MOST_CLAUSES, MOST_CLAUSES_TRIED
from .formulas import Shape, opposite
from .shapes import Clause, Objects, Option


def as_one_shape(shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """The same values, with the shapes that only speak of named keys made into one, unless that is too large."""
    simple = [shape for shape in shapes if isinstance(shape, Objects) and _is_simple(shape)]
    if len(simple) < 2:
        return shapes
    clauses: list[Clause] = [()]
    for shape in simple:
        either = [tuple(dict.fromkeys(ours + theirs)) for ours in clauses for theirs in _clauses_of(shape)]
        if len(either) > MOST_CLAUSES_TRIED or len(clauses := _needed(either)) > MOST_CLAUSES:
            return shapes
    merged = Objects(
        clauses=tuple(clauses),
        invited=tuple(dict.fromkeys(name for s in simple for name in (*s.declared, *s.required, *s.invited))),
        closes=all(shape.closes for shape in simple),
        opens=any(shape.opens for shape in simple),
    )
    return merged, *(shape for shape in shapes if shape not in simple)


def _is_simple(shape: Objects) -> bool:
    return not (shape.least or shape.most is not None or shape.rules or shape.ordering)


def _clauses_of(shape: Objects) -> list[Clause]:
    required = [(Option(name, shape.value(name)),) for name in shape.required]
    optional = [(name, value) for name, value in shape.properties.items() if value and name not in shape.required]
    return [*required, *((Option(name, None), Option(name, value)) for name, value in optional), *shape.clauses]


def _needed(clauses: list[Clause]) -> list[Clause]:
    """Without those that always hold, and those that a shorter one implies."""
    kept: dict[frozenset[Option], Clause] = {}
    for clause in sorted(clauses, key=len):
        options = frozenset(clause)
        if not _always_holds(options) and not any(shorter <= options for shorter in kept):
            kept[options] = clause
    return list(kept.values())


def _always_holds(options: frozenset[Option]) -> bool:
    """Whether some key may be absent, and may have any value."""
    return any(
        value is not None and Option(key, None) in options and (not value or Option(key, opposite(value)) in options)
        for key, value in options
    )
