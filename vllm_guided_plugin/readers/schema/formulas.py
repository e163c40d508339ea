"""A schema as logic over JSON values, free of drafts and references. Formulas compare by identity."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

from ...errors import ConstraintError
from ...plan import Note

KINDS = ("null", "boolean", "number", "string", "array", "object")


@dataclass(frozen=True)
class Shape:
    """A set of JSON values of one kind. This one is null, and `shapes` has the others."""

    kind: ClassVar[str] = "null"

    def meet(self, other: Self) -> Self | None:
        return self

    def complement(self) -> list[Self]:
        return []


@dataclass(eq=False)
class Formula:
    place: str = field(default="", kw_only=True)
    negation: "Formula | None" = field(default=None, init=False, repr=False)


# What a value must meet: all of these. Shapes keep their children in this form, unexpanded, so recursion is free.
Conjunction = tuple[Formula, ...]


@dataclass(eq=False)
class All(Formula):
    parts: list[Formula]
    # For one schema object: the keyword that each part comes from.
    keywords: list[str] = field(default_factory=list)


@dataclass(eq=False)
class AnyOf(Formula):
    parts: list[Formula]


class Tag(NamedTuple):
    """The key of a discriminator, and the values by which it names one branch."""

    key: str
    names: Formula


@dataclass(eq=False)
class OneOf(Formula):
    parts: list[Formula]
    # One for each part, if there is a discriminator.
    tags: list[Tag | None] = field(default_factory=list)


@dataclass(eq=False)
class Not(Formula):
    part: Formula


@dataclass(eq=False)
class Types(Formula):
    kinds: frozenset[str]


@dataclass(eq=False)
class Atom(Formula):
    """A value of the shape's kind has that shape. Values of other kinds pass."""

    shape: Shape


@dataclass(eq=False)
class KeyNames(Formula):
    part: Formula


@dataclass(eq=False)
class Condition(Formula):
    """A test that picks a branch. The properties that it mentions do not close an object."""

    part: Formula


@dataclass(eq=False)
class AtLeast(Formula):
    """A formula that is sure to hold where `inner` does, and never sure to fail."""

    inner: Formula
    inner_loss: Note
    outer_loss: Note


@dataclass(eq=False)
class Format(AtLeast):
    """A string's `format`."""

    name: str


@dataclass(eq=False)
class Unenforceable(Formula):
    """Refuses the schema only if an output could reach it."""

    kind: str
    error: ConstraintError


# A loss that spoils proofs of impossibility, but that the schema's author would not call one.
AS_MEANT = Note("", "")


class Unresolved(Note):
    """The loss of all that needs a reference to another document."""


class Overflow(Note):
    """The loss of the alternatives past `MOST_SHAPES`."""


class MatchedWhole(Note):
    """A narrowing by the convention for patterns, which is never why no value is left."""


TRUE: Formula = All([])
FALSE: Formula = AnyOf([])
TRUE.negation, FALSE.negation = FALSE, TRUE


def negated(formula: Formula) -> Formula:
    if formula.negation is None:
        formula.negation = Not(formula, place=formula.place)
        formula.negation.negation = formula
    return formula.negation


def joined(*conjunctions: Conjunction) -> Conjunction:
    parts = {part: None for conjunction in conjunctions for part in conjunction if part is not TRUE}
    return (FALSE,) if FALSE in parts else tuple(parts)


def opposite(conjunction: Conjunction) -> Conjunction:
    return (negated(conjunction[0] if len(conjunction) == 1 else All(list(conjunction)) if conjunction else TRUE),)
