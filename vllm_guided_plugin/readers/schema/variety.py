"""A lower bound on how many different values a schema has, which tells when unique items can run out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from math import comb, prod

from ...language.automata import count
from ...language.nodes import EMPTY, alt
from .context import Context
from .formulas import FALSE, Conjunction, joined, opposite
from .keys import layout
from .numbers import shortest_spellings
from .shapes import Arrays, Booleans, Numbers, Objects, Option, Shape, Strings

PLENTY = 10_000
_DEPTH = 4
# The ways to meet an object's clauses, and the lengths of an array, that are counted.
_MOST_CASES, _MOST_LENGTHS = 64, 16

_Counter = Callable[[Conjunction], int]


def variety(conjunction: Conjunction, context: Context, cap: int = PLENTY, depth: int = _DEPTH) -> int:
    if context.value(conjunction, canonical=True) is EMPTY:
        return 0
    total = 0
    for kind in context.normal_form.kinds(conjunction):
        shapes = context.normal_form.union(conjunction, kind).shapes
        if kind == "string":
            total += count(alt(*(context.decoded(shape) for shape in shapes if isinstance(shape, Strings))), cap)
        elif kind == "number":
            total += count(alt(*(shortest_spellings(shape) for shape in shapes if isinstance(shape, Numbers))), cap)
        elif kind == "boolean":
            total += len({value for shape in shapes if isinstance(shape, Booleans) for value in shape.values})
        elif kind == "null":
            total += bool(shapes)
        elif depth:
            total += _of_union(shapes, context, cap, depth)
        if total >= cap:
            return cap
    return max(total, 1)


def _of_union(shapes: tuple[Shape, ...], context: Context, cap: int, depth: int) -> int:
    """Shapes add up only where no value is in two of them."""
    known: dict[Conjunction, int] = {}

    def inner(conjunction: Conjunction) -> int:
        if conjunction not in known:
            known[conjunction] = variety(conjunction, context, cap, depth - 1)
        return known[conjunction]

    apart: list[Shape] = []
    total = largest = 0
    for shape in shapes:
        size = _of_objects(shape, context, inner, cap) if isinstance(shape, Objects) else _of_arrays(shape, inner, cap)
        largest = max(largest, size)
        if size and not any(context.normal_form.met(shape, other) for other in apart):
            apart.append(shape)
            total += size
        if max(total, largest) >= cap:
            break
    return max(total, largest)


def _of_objects(shape: Objects, context: Context, inner: _Counter, cap: int) -> int:
    is_closed = shape.is_closed and not context.style.extra_keys
    if (keys := layout(shape.without_junk(), context.normal_form, closed=is_closed)) is None:
        return 0
    # Each free key is taken to have one value.
    free = sum(count(region.keys, cap) for region in keys.regions if inner(region.value))
    total = 0
    for case in islice(_cases(keys.shape), _MOST_CASES):
        # How many objects there are with each number of optional keys.
        most = min(case.least + _MOST_LENGTHS, _MOST_LENGTHS + free + len(keys.names))
        by_size = [min(cap, comb(free, size)) for size in range(most + 1)]
        for name in keys.names:
            if name not in case.required and (values := inner(case.value(name))):
                by_size = [min(cap, n + values * fewer) for n, fewer in zip(by_size, [0, *by_size], strict=False)]
        sizes = slice(max(0, case.least - len(case.required)), case.most and case.most - len(case.required) + 1)
        optional = sum(by_size[:1] if case.most == 0 else by_size[sizes])
        if (total := total + optional * prod(inner(case.value(name)) for name in case.required)) >= cap:
            return cap
    return total


def _cases(shape: Objects) -> Iterator[Objects]:
    """Parts of the shape that have no clauses and share no object. What only a free key can meet is left out."""
    if not shape.clauses:
        yield shape
        return
    others: Objects | None = replace(shape, clauses=shape.clauses[1:])
    for key, value in shape.clauses[0]:
        if others is not None and isinstance(key, str):
            if case := _meeting(others, Option(key, value)):
                yield from _cases(case)
            if value and (case := _meeting(others, Option(key, opposite(value)))):
                later = shape.clauses[0][shape.clauses[0].index(Option(key, value)) + 1 :]
                yield from _cases(replace(case, clauses=(later, *case.clauses)))
            others = _meeting(others, Option(key, () if value is None else None))


def _meeting(shape: Objects, option: Option) -> Objects | None:
    key, value = str(option.key), option.value
    met = shape.meet(Objects({key: (FALSE,)}) if value is None else Objects({key: value}, required=(key,)))
    return None if met is None or (key in met.required and joined(met.value(key)) == (FALSE,)) else met


def _of_arrays(shape: Shape, inner: _Counter, cap: int) -> int:
    assert isinstance(shape, Arrays)
    if len(shape.contains) > 1 or any(wanted.most is not None or shape.prefix for wanted in shape.contains):
        return 0
    # The items that `contains` asks for are taken to come first.
    first = [joined(shape.rest, wanted.item) for wanted in shape.contains for _ in range(min(wanted.least, cap))]
    least = max(shape.least, len(first))
    if shape.most is None and not shape.prefix and not shape.unique and inner(shape.rest) and all(map(inner, first)):
        return cap
    longest = least + _MOST_LENGTHS if shape.most is None else min(shape.most, least + _MOST_LENGTHS)
    total, of_length = int(not least), 1
    for index in range(min(longest, cap)):
        values = inner(first[index] if index < len(first) else shape.item(index))
        of_length = min(cap, of_length * max(0, values - index * shape.unique))
        total += of_length * (index + 1 >= least)
    return total
