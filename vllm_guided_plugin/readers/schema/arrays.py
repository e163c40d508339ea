"""An array shape as a grammar."""

from collections.abc import Iterator
from itertools import product

from ...language.automata import TooComplexError, is_endless_string
from ...language.demands import Demands
from ...language.nodes import EMPTY, EPSILON, Lexeme, Node, Scope, alt, member, repeat, scope, seq
from ...language.unordered import Entry, unordered_group
from ...limits import MOST_ARRAY_STATES, MOST_ITEMS
from .context import Context
from .formulas import Conjunction, joined, opposite
from .quotes import demand_different_quotes
from .shapes import Arrays, Strings
from .variety import variety

# How many items have been written, and how many of them each `contains` has counted.
_State = tuple[int, tuple[int, ...]]


class ArrayGrammar:
    def __init__(self, shape: Arrays, context: Context, *, canonical: bool, place: str) -> None:
        self.shape, self.context, self.place = shape, context, place
        self.unique = shape.unique and (shape.most is None or shape.most > 1)
        self.canonical = canonical or self.unique
        self.brackets = context.style.brackets
        self.most = None if shape.most is None else min(shape.most, MOST_ITEMS)
        self.fixed = max([len(shape.prefix), *(count.start for count in shape.contains)])
        self.built: dict[_State, Node] = {}

    def build(self) -> Node:
        shape = self.shape
        if shape.least > MOST_ITEMS:
            raise TooComplexError
        if self.unique and not self._has_enough_values():
            return EMPTY
        if self.unique and (labels := self.labels()):
            return self._unordered(labels)
        start = 0, (0,) * len(shape.contains)
        if shape.contains and self.most is not None and self.most > (most := max(shape.least, self.fixed) + 100):
            self.context.reading.narrow(self.place, f"an array with `contains` is limited to {most} items")
            self.most = most
        empty = self.brackets.empty_closing if self._can_end(start) else EMPTY
        array = seq(self.brackets.opening, alt(self._next(start), empty))
        room = 0 if shape.prefix or shape.contains or not self.unique else variety(shape.rest, self.context)
        if (
            room
            and type(item := self.context.value(shape.rest, canonical=True)) is Lexeme
            and is_endless_string(item.parts[0])
        ):
            room = Scope.ENDLESS
        if self.unique and demand_different_quotes(array, shape.least, self.place, self.context.reading):
            room = min(room, shape.least)
        return scope(array, room, keyed=False) if self.unique else array

    def labels(self) -> list[str]:
        """The values of the items, if they are only strings from a list."""
        shape, normal_form = self.shape, self.context.normal_form
        if shape.prefix or shape.contains or self.context.value(shape.rest, canonical=True) is EMPTY:
            return []
        shapes = [each for kind in normal_form.kinds(shape.rest) for each in normal_form.union(shape.rest, kind).shapes]
        lists = [each.values for each in shapes if isinstance(each, Strings) and each.values is not None]
        return list(dict.fromkeys(value for values in lists for value in values)) if len(lists) == len(shapes) else []

    def _unordered(self, labels: list[str]) -> Node:
        """Unique items from a list are like keys without values."""
        entries = [Entry(spellings, EPSILON) for label in labels if (spellings := self.context.style.spellings(label))]
        return unordered_group(self.brackets, entries, Demands(least=self.shape.least, most=self.most))

    def _has_enough_values(self) -> bool:
        """Whether any choice of the earlier items leaves a value for each one that must follow."""
        shape, normal_form = self.shape, self.context.normal_form
        demands = [(shape.rest, shape.least)] if not shape.prefix else []
        for index in range(shape.least if shape.prefix else 0):
            item = shape.item(index)
            rivals = sum(not normal_form.is_impossible(joined(item, shape.item(i))) for i in range(index))
            demands.append((item, rivals + 1))
        for count in shape.contains:
            demands.append((joined(shape.rest, count.item), count.least))
            if count.most is not None:
                demands.append((joined(shape.rest, opposite(count.item)), shape.least - count.least))
        enough = all(needed <= 1 or variety(item, self.context, needed) >= needed for item, needed in demands)
        if not enough:
            self.context.reading.narrow(self.place, "there may be too few different values for the unique items")
        return enough

    def _item(self, conjunction: Conjunction) -> Node:
        value = self.context.value(conjunction, canonical=self.canonical)
        return member(value) if self.unique else value

    def _can_end(self, state: _State) -> bool:
        length, counts = state
        return length >= self.shape.least and all(
            n >= c.least for n, c in zip(counts, self.shape.contains, strict=True)
        )

    def _steps(self, state: _State) -> Iterator[tuple[Node, _State]]:
        length, counts = state
        choices: list[list[tuple[Conjunction, int]]] = []
        for seen, count in zip(counts, self.shape.contains, strict=True):
            if length < count.start or (count.most is None and seen >= count.least):
                choices.append([((), seen)])
            elif count.most is None:
                choices.append([((), seen), (count.item, seen + 1)])
            else:
                choices.append([(opposite(count.item), seen), *[(count.item, seen + 1)] * (seen < count.most)])
        # Once nothing depends on the length, it stops growing, and the state loops.
        following = length + 1 if self.most is not None or length < max(self.shape.least, self.fixed) else length
        for choice in product(*choices):
            item = self._item(joined(self.shape.item(length), *(claim for claim, _ in choice)))
            yield item, (following, tuple(seen for _, seen in choice))

    def _next(self, state: _State) -> Node:
        """One more item, and the rest of the array."""
        if state in self.built:
            return self.built[state]
        if len(self.built) > MOST_ARRAY_STATES + len(self.shape.prefix):
            raise TooComplexError
        self.built[state] = EMPTY
        length, counts = state
        comma, closing = self.brackets.comma, self.brackets.closing
        if length == self.most:
            return EMPTY
        if length >= self.fixed and all(
            count.most is None and seen >= count.least for seen, count in zip(counts, self.shape.contains, strict=True)
        ):
            item, most = self._item(self.shape.rest), None if self.most is None else self.most - length - 1
            node = seq(item, repeat(seq(comma, item), max(0, self.shape.least - length - 1), most), closing)
        else:
            loops, exits = [], []
            for item, following in self._steps(state):
                end = closing if self._can_end(following) else EMPTY
                if following == state:
                    loops.append(item)
                    exits.append(seq(item, end))
                elif item is not EMPTY:
                    exits.append(seq(item, alt(seq(comma, self._next(following)), end)))
            node = seq(repeat(seq(alt(*loops), comma)), alt(*exits))
        self.built[state] = self.context.rule(node)
        return self.built[state]
