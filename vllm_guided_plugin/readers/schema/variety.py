"""A lower bound on how many different values a schema has, which tells when unique items can run out."""

from math import prod

from ...language.automata import count
from ...language.nodes import ANYTHING, EMPTY, alt, both, seq, text
from .context import Context
from .formulas import Conjunction
from .numbers import number_language
from .shapes import Arrays, Booleans, Numbers, Objects, Shape, Strings

PLENTY = 10_000


def variety(conjunction: Conjunction, context: Context, cap: int = PLENTY, depth: int = 3) -> int:
    if context.value(conjunction, True) is EMPTY:
        return 0
    total = 0
    for kind in context.normal_form.kinds(conjunction):
        shapes = context.normal_form.union(conjunction, kind).shapes
        if kind == "string":
            total += count(alt(*(shape.language for shape in shapes if isinstance(shape, Strings))), cap)
        elif kind == "number":
            spellings = alt(*(number_language(shape, True)[0] for shape in shapes if isinstance(shape, Numbers)))
            total += count(both([spellings], [seq(ANYTHING, text(".0"))]), cap)
        elif kind == "boolean":
            total += len({value for shape in shapes if isinstance(shape, Booleans) for value in shape.values})
        else:
            total += max((_of_shape(shape, context, cap, depth) for shape in shapes), default=0)
        if total >= cap:
            return cap
    return max(total, 1)


def _of_shape(shape: Shape, context: Context, cap: int, depth: int) -> int:
    def inner(conjunction: Conjunction) -> int:
        return variety(conjunction, context, cap, depth - 1)

    if isinstance(shape, Objects):
        if not depth or shape.clauses or shape.least or shape.most is not None:
            return 0
        if not shape.closes and not shape.rules:
            return cap if all(inner(shape.value(name)) for name in shape.required) else 0
        names = dict.fromkeys(shape.declared + shape.required)
        return prod(inner(shape.value(name)) + (name not in shape.required) for name in names)
    if isinstance(shape, Arrays):
        if not depth or shape.contains or (shape.unique and shape.least > 1):
            return 0
        if shape.most is None and not shape.prefix and not shape.unique and inner(shape.rest):
            return cap
        shortest = prod(inner(shape.item(index)) for index in range(min(shape.least, len(shape.prefix) + 14)))
        return shortest + (inner(shape.item(0)) if not shape.least and shape.most != 0 else 0)
    return 1
