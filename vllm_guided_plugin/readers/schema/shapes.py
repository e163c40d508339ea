"""Sets of JSON values of one kind. `meet` intersects two, or gives None; `complement` gives a union."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from math import ceil, floor, gcd, lcm
from typing import Any, NamedTuple

from ...language.automata import intersect, longest
from ...language.derivatives import matches
from ...language.nodes import ANY_CHAR, ANYTHING, EMPTY, Chars, Node, Repeat, repeat, words
from .formulas import FALSE, Conjunction, Shape, joined, opposite


def _lowest(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else min(left, right)


def _common(left: tuple[Any, ...] | None, right: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    if left is None or right is None:
        return right if left is None else left
    wanted = set(right)
    return tuple(value for value in left if value in wanted)


def exact(number: float) -> Fraction:
    """The decimal that the schema's author wrote, not the binary fraction nearest to it."""
    return Fraction(repr(number))


@dataclass(frozen=True)
class Booleans(Shape):
    kind = "boolean"
    values: frozenset[bool] = frozenset([False, True])

    def meet(self, other: "Booleans") -> "Booleans | None":
        return Booleans(common) if (common := self.values & other.values) else None

    def complement(self) -> list["Booleans"]:
        return [Booleans(rest)] if (rest := Booleans().values - self.values) else []


class Bound(NamedTuple):
    value: Fraction
    exclusive: bool


@dataclass(frozen=True)
class Numbers(Shape):
    kind = "number"
    low: Bound | None = None
    high: Bound | None = None
    step: Fraction | None = None
    integer: bool = False
    not_steps: tuple[Fraction, ...] = ()
    values: tuple[float, ...] | None = None
    excluded: tuple[float, ...] = ()

    def meet(self, other: "Numbers") -> "Numbers | None":
        steps = [step for step in (self.step, other.step) if step]
        met = Numbers(
            max(filter(None, (self.low, other.low)), default=None),
            min(filter(None, (self.high, other.high)), key=lambda b: (b.value, not b.exclusive), default=None),
            Fraction(lcm(*(s.numerator for s in steps)), gcd(*(s.denominator for s in steps))) if steps else None,
            self.integer or other.integer,
            self.not_steps + other.not_steps,
            _common(self.values, other.values),
            self.excluded + other.excluded,
        )
        if met.values is not None:
            values = tuple(filter(met.holds, met.values))
            return Numbers(integer=met.integer, values=values) if values else None
        step = met.step
        if step and any(step % unwanted == 0 for unwanted in met.not_steps):
            return None
        if met.low and met.high:
            first, last = (met.low.value, met.high.value)
            if first > last or (first == last and (met.low.exclusive or met.high.exclusive)):
                return None
            if step and ceil(first / step) > floor(last / step):
                return None
        return met

    def holds(self, number: float) -> bool:
        value, low, high = exact(number), self.low, self.high
        return not (
            (low and (value <= low.value if low.exclusive else value < low.value))
            or (high and (value >= high.value if high.exclusive else value > high.value))
            or (self.step and value % self.step)
            or any(value % step == 0 for step in self.not_steps)
            or number in self.excluded
        )

    def complement(self) -> list["Numbers"]:
        return [
            *([Numbers(high=Bound(self.low.value, not self.low.exclusive))] if self.low else []),
            *([Numbers(low=Bound(self.high.value, not self.high.exclusive))] if self.high else []),
            *([Numbers(not_steps=(self.step,))] if self.step else []),
            *([Numbers(excluded=self.values)] if self.values is not None else []),
        ]


class WholePattern(NamedTuple):
    """A pattern that is meant for all of a string: the strings that hold a match, and those that are one."""

    searched: Node
    whole: Node
    place: str


@dataclass(frozen=True)
class Strings(Shape):
    """`whole_patterns` are a convention, as closing is for objects: they play no part in a negation or a proof."""

    kind = "string"
    wanted: tuple[Node, ...] = ()
    unwanted: tuple[Node, ...] = ()
    least: int = 0
    most: int | None = None
    values: tuple[str, ...] | None = None
    mentions_space: bool = False
    whole_patterns: tuple[WholePattern, ...] = ()
    # The place of the keyword that makes it a quote. Its other fields, and its `language`, know nothing of that.
    quoted_at: str | None = None

    def meet(self, other: "Strings") -> "Strings | None":
        met = Strings(
            self.wanted + other.wanted,
            self.unwanted + other.unwanted,
            max(self.least, other.least),
            _lowest(self.most, other.most),
            _common(self.values, other.values),
            self.mentions_space or other.mentions_space,
            self.whole_patterns + other.whole_patterns,
            self.quoted_at or other.quoted_at,
        )
        if met.values is not None:
            values = tuple(filter(met.holds, met.values))
            return Strings(values=values, quoted_at=met.quoted_at) if values else None
        return None if met.most is not None and met.least > met.most else met

    def holds(self, value: str) -> bool:
        return (
            self.least <= len(value) <= _lowest(self.most, len(value))
            and all(matches(node, value) for node in self.wanted)
            and not any(matches(node, value) for node in self.unwanted)
        )

    def complement(self) -> list["Strings"]:
        return [
            *(Strings(unwanted=(node,), mentions_space=self.mentions_space) for node in self.wanted),
            *([Strings(most=self.least - 1)] if self.least else []),
            *([Strings(least=self.most + 1)] if self.most is not None else []),
            *([Strings(unwanted=(words(self.values),))] if self.values is not None else []),
        ]

    @cached_property
    def matched_whole(self) -> "Strings | None":
        """The strings that the `whole_patterns` match whole. None if it has no such pattern, or that leaves none."""
        if not self.whole_patterns:
            return None
        whole = {pattern.searched: pattern.whole for pattern in self.whole_patterns}
        shape = replace(self, wanted=tuple(whole.get(node, node) for node in self.wanted), whole_patterns=())
        return None if shape.language is EMPTY else shape

    @cached_property
    def language(self) -> Node:
        """The decoded strings."""
        if self.values is not None:
            return words(self.values)
        wanted, least, most = list(self.wanted), self.least, self.most
        if most is not None and any(longest(node) <= most for node in wanted):
            most = None
        if least == 1 and not all(node.nullable for node in wanted):
            least = 0
        for index, node in enumerate(wanted):
            if type(node) is Repeat and type(node.parts[0]) is Chars:
                wanted[index] = repeat(node.parts[0], max(node.low, least), _lowest(node.high, most))
                least, most = 0, None
        return intersect([*wanted, repeat(ANY_CHAR, least, most)], self.unwanted)


class Contains(NamedTuple):
    """Between `least` and `most` of the items from `start` on meet `item`."""

    item: Conjunction
    least: int = 1
    most: int | None = None
    start: int = 0


@dataclass(frozen=True, eq=False)
class Arrays(Shape):
    kind = "array"
    __eq__, __hash__ = object.__eq__, object.__hash__
    prefix: tuple[Conjunction, ...] = ()
    rest: Conjunction = ()
    least: int = 0
    most: int | None = None
    contains: tuple[Contains, ...] = ()
    unique: bool = False

    def item(self, index: int) -> Conjunction:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def meet(self, other: "Arrays") -> "Arrays | None":
        length = max(len(self.prefix), len(other.prefix))
        met = Arrays(
            tuple(joined(self.item(index), other.item(index)) for index in range(length)),
            joined(self.rest, other.rest),
            max(self.least, other.least),
            _lowest(self.most, other.most),
            tuple(dict.fromkeys(self.contains + other.contains)),
            self.unique or other.unique,
        )
        return None if met.most is not None and met.least > met.most else met

    def complement(self) -> list["Arrays"]:
        """Leaves out arrays with a repeated item, which the reader accounts for."""
        found = [
            Arrays(prefix=((),) * index + (opposite(item),), least=index + 1) for index, item in enumerate(self.prefix)
        ]
        if self.rest == (FALSE,):
            found.append(Arrays(least=len(self.prefix) + 1))
        elif self.rest:
            found.append(Arrays(contains=(Contains(opposite(self.rest), start=len(self.prefix)),)))
        for count in self.contains:
            if count.least == 1 and count.start == 0:
                found.append(Arrays(rest=opposite(count.item)))
            elif count.least:
                found.append(Arrays(contains=(count._replace(least=0, most=count.least - 1),)))
            if count.most is not None:
                found.append(Arrays(contains=(count._replace(least=count.most + 1, most=None),)))
        found += [Arrays(most=self.least - 1)] if self.least else []
        return found + ([Arrays(least=self.most + 1)] if self.most is not None else [])


class Keys(NamedTuple):
    """The keys in `pattern`, except some names. `explicit` marks an entry of `patternProperties`."""

    pattern: Node = ANYTHING
    but: frozenset[str] = frozenset()
    explicit: bool = False

    def include(self, name: str) -> bool:
        return name not in self.but and (self.pattern is ANYTHING or matches(self.pattern, name))


class Option(NamedTuple):
    """One way to meet a clause: the key is absent (`value` is None), or it or one of the `Keys` has such a value."""

    key: str | Keys
    value: Conjunction | None


Clause = tuple[Option, ...]


class Rival(NamedTuple):
    """A clause that is only there to fail another branch of the `oneOf` at `place`."""

    clause: Clause
    place: str


@dataclass(frozen=True, eq=False)
class Objects(Shape):
    """`declared` orders the keys. `closes` and `opens` say if properties were declared, and other keys mentioned.

    Clauses keep choices between keys inside one shape, where a union of shapes would grow exponentially.
    """

    kind = "object"
    __eq__, __hash__ = object.__eq__, object.__hash__
    properties: dict[str, Conjunction] = field(default_factory=dict)
    rules: tuple[tuple[Keys, Conjunction], ...] = ()
    required: tuple[str, ...] = ()
    clauses: tuple[Clause, ...] = ()
    least: int = 0
    most: int | None = None
    declared: tuple[str, ...] = ()
    invited: tuple[str, ...] = ()
    closes: bool = False
    opens: bool = False
    # Gemini's `propertyOrdering`, which fixes the order of all declared keys.
    ordering: tuple[str, ...] = ()
    rivals: tuple[Rival, ...] = ()

    @property
    def is_closed(self) -> bool:
        """Unless the request allows extra keys."""
        return self.closes and not self.opens

    @property
    def known_keys(self) -> tuple[str, ...]:
        """The names that it keeps when it is closed."""
        return tuple(dict.fromkeys(self.declared + self.required + self.invited))

    def value(self, name: str) -> Conjunction:
        own = self.properties.get(name, ())
        ruled = [value for keys, value in self.rules if keys.include(name)]
        return joined(own, *ruled) if ruled else own

    def meet(self, other: "Objects") -> "Objects | None":
        properties = self.properties or other.properties
        if self.properties and other.properties:
            properties = self.properties | other.properties
            for name in self.properties.keys() & other.properties.keys():
                properties[name] = joined(self.properties[name], other.properties[name])
        met = Objects(
            properties,
            _distinct(self.rules, other.rules),
            _distinct(self.required, other.required),
            _distinct(self.clauses, other.clauses),
            max(self.least, other.least),
            _lowest(self.most, other.most),
            _distinct(self.declared, other.declared),
            _distinct(self.invited, other.invited),
            self.closes or other.closes,
            self.opens or other.opens,
            self.ordering or other.ordering,
            _distinct(self.rivals, other.rivals),
        )
        return None if met.most is not None and max(met.least, len(met.required)) > met.most else met

    def complement(self) -> list["Objects"]:
        options = [
            *(Option(name, None) for name in self.required),
            *(Option(name, opposite(value)) for name, value in self.properties.items() if value),
            *(Option(keys, opposite(value)) for keys, value in self.rules if value),
        ]
        return [
            *([Objects(clauses=(tuple(options),))] if options else []),
            *([Objects(most=self.least - 1)] if self.least else []),
            *([Objects(least=self.most + 1)] if self.most is not None else []),
        ]

    def as_clause(self) -> Clause | None:
        """The options, if the shape says no more than that one of them holds."""
        if self.rules or self.least or self.most is not None or self.closes or self.opens or self.declared:
            return None
        if not self.properties and not self.required and len(self.clauses) == 1:
            return self.clauses[0]
        if not self.properties and not self.clauses and len(self.required) == 1:
            return (Option(self.required[0], ()),)
        return None

    def without_rivals(self) -> "Objects":
        against = {rival.clause for rival in self.rivals}
        return replace(self, clauses=tuple(clause for clause in self.clauses if clause not in against), rivals=())

    def without_junk(self) -> "Objects":
        """Without the option to fail a rival branch by giving one of that branch's own keys a wrong value."""
        if not self.rivals:
            return self
        known, plain = self.known_keys, self.without_rivals()

        def is_junk(option: Option) -> bool:
            key = option.key
            return bool(option.value) and isinstance(key, str) and key not in known and not self.value(key)

        natural = [tuple(option for option in rival.clause if not is_junk(option)) for rival in self.rivals]
        return replace(plain, clauses=(*plain.clauses, *natural))

    def unclosed(self) -> "Objects":
        return replace(self, closes=False, opens=False)


def _distinct(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(left + right)) if left and right else left or right


EVERY: dict[str, Shape] = {shape.kind: shape() for shape in (Shape, Booleans, Numbers, Strings, Arrays, Objects)}
