"""`enum` and `const` as formulas."""

from math import isfinite
from typing import Any

from ...errors import ConstraintError
from .formulas import FALSE, All, AnyOf, Atom, Conjunction, Formula, Types
from .shapes import Arrays, Booleans, Keys, Numbers, Objects, Shape, Strings


def one_of_values(values: list[Any], place: str) -> Formula:
    numbers = tuple(value for value in values if type(value) in (int, float))
    if not all(type(number) is int or isfinite(number) for number in numbers):
        raise ConstraintError("malformed", "JSON has no infinite numbers and no NaN", place)
    shapes: list[Shape] = [Shape()] if any(value is None for value in values) else []
    if booleans := frozenset(value for value in values if type(value) is bool):
        shapes.append(Booleans(booleans))
    if numbers:
        shapes.append(Numbers(values=numbers))
    if strings := tuple(value for value in values if type(value) is str):
        shapes.append(Strings(values=strings))
    for value in values:
        if isinstance(value, list):
            items = tuple((one_of_values([item], place),) for item in value)
            shapes.append(Arrays(items, least=len(items), most=len(items)))
        elif isinstance(value, dict):
            properties: dict[str, Conjunction] = {name: (one_of_values([item], place),) for name, item in value.items()}
            no_others = ((Keys(but=frozenset(value)), (FALSE,)),)
            shapes.append(Objects(properties, no_others, required=tuple(value), declared=tuple(value), closes=True))
    options: list[Formula] = [All([Types(frozenset([shape.kind])), Atom(shape)]) for shape in shapes]
    return options[0] if len(options) == 1 else AnyOf(options, place=place)
