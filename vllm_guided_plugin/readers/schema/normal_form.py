"""A formula, for one kind of value, as a union of shapes.

Negation is pushed down to the atoms first, so dropping shapes from any union only ever narrows. A union that has
lost some says so, and is then never taken as proof that something is impossible.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ...errors import ConstraintError
from ...language.automata import TooComplexError, intersect
from ...language.nodes import ANYTHING, EMPTY, alt
from ...language.reading import Reading
from ...limits import MOST_SHAPES
from ...plan import Note
from . import formats
from .clauses import as_one_shape
from .formulas import (
    AS_MEANT,
    FALSE,
    KINDS,
    All,
    AnyOf,
    AtLeast,
    Atom,
    Condition,
    Conjunction,
    Format,
    Formula,
    KeyNames,
    MatchedWhole,
    Not,
    OneOf,
    Overflow,
    Tag,
    Types,
    Unenforceable,
    joined,
    negated,
)
from .quotes import refuse_quote
from .shapes import EVERY, Arrays, Keys, Objects, Option, Rival, Shape, Strings

_ONLY_NAMED = "only the discriminator tells these branches apart, so a validator that ignores it finds two that hold"
WHOLE_PATTERN = "the pattern spells out a value, so it is matched whole; write ^...$, or put .* at both ends"


class Union(NamedTuple):
    shapes: tuple[Shape, ...] = ()
    losses: tuple[Note, ...] = ()

    @property
    def has_overflowed(self) -> bool:
        return any(isinstance(loss, Overflow) for loss in self.losses)


class Essence(NamedTuple):
    """What a conjunction says. Those that differ only in annotations, or in the references to a keyword, have one."""

    # The kinds that are not plainly ruled out, which spares most schemas five of six passes.
    kinds: tuple[str, ...]
    # All that is not a `type` or a further conjunction.
    keywords: tuple[Formula, ...]


class NormalForm:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._unions: dict[tuple[Conjunction, str], Union] = {}
        self._impossible: dict[Conjunction, bool] = {}
        self._essences: dict[Conjunction, Essence] = {}
        self._kinds: dict[Formula, frozenset[str]] = {}
        self._expanding: set[tuple[Conjunction, str]] = set()

    def essence(self, conjunction: Conjunction) -> Essence:
        if (known := self._essences.get(conjunction)) is not None:
            return known
        allowed = _ALL_KINDS.intersection(*map(self._kinds_of, conjunction))
        keywords, seen, pending = [], set(), list(conjunction[::-1])
        while pending:
            if type(part := pending.pop()) is not Types and part not in seen:
                seen.add(part)
                if type(part) is All:
                    pending += part.parts[::-1]
                else:
                    keywords.append(part)
        essence = self._essences[conjunction] = Essence(_in_order(allowed), tuple(keywords))
        return essence

    def kinds(self, conjunction: Conjunction) -> tuple[str, ...]:
        return self.essence(conjunction).kinds

    def _kinds_of(self, formula: Formula) -> frozenset[str]:
        if type(formula) is Types:
            return formula.kinds
        if not isinstance(formula, (All, AnyOf, OneOf)):
            return _ALL_KINDS
        if (kinds := self._kinds.get(formula)) is None:
            self._kinds[formula] = _LOOPS
            if _LOOPS in (parts := list(map(self._kinds_of, formula.parts))):
                raise _loop(formula)
            combined = _ALL_KINDS.intersection if type(formula) is All else frozenset[str]().union
            kinds = self._kinds[formula] = combined(*parts)
        return kinds

    def union(self, conjunction: Conjunction, kind: str) -> Union:
        key = conjunction, kind
        if (found := self._unions.get(key)) is None:
            found = self._restricted(_EVERYTHING[kind], conjunction, kind)
            if kind == "object" and found.losses and found.has_overflowed:
                # Not from the start, since a closed object then has the keys of branches that it does not take.
                merged = self._restricted(_EVERYTHING[kind], conjunction, kind, merges=True)
                found = found if merged.has_overflowed else merged
            self._unions[key] = found
        return found

    def is_impossible(self, conjunction: Conjunction) -> bool:
        """True only on proof. A schema that is being asked about already counts as possible."""
        kinds, keywords = self.essence(conjunction)
        if not keywords:
            return not kinds
        if conjunction not in self._impossible:
            self._impossible[conjunction] = False
            outer, self._expanding = self._expanding, set()
            self._impossible[conjunction] = not any(self.union(conjunction, kind) != ((), ()) for kind in kinds)
            self._expanding = outer
        return self._impossible[conjunction]

    def forbids(self, conjunction: Conjunction) -> bool:
        """Whether it is impossible on purpose, as `false` and `not: {}` are."""
        return any(part is FALSE or isinstance(part, Not) for part in self.essence(conjunction).keywords)

    def unconditional(self, conjunction: Conjunction, kind: str) -> Shape:
        """What the keywords that always apply say together, even if that is impossible."""
        shape = EVERY[kind]
        for part in self.essence(conjunction).keywords:
            if isinstance(part, Atom) and part.shape.kind == kind:
                shape = shape.meet(part.shape) or shape
        return shape

    def _restricted(self, union: Union, parts: Conjunction, kind: str, *, merges: bool = False) -> Union:
        """Negations come last, when the most is known and many turn out to exclude nothing.

        If it `merges`, the branches of each choice between objects become the clauses of one.
        """
        kinds, keywords = self.essence(parts)
        if kind not in kinds:
            return Union((), union.losses)
        if kind == "string" and len(keywords) > 1 and formats.share_no_string(self._formats(parts)):
            return Union()
        for part in sorted(keywords, key=lambda part: _TURNS.get(type(part), 0)) if len(keywords) > 1 else keywords:
            if not union.shapes:
                break
            if isinstance(part, OneOf):
                union = self._exactly_one(union, part, kind)
            elif isinstance(part, Not):
                union = self._without(union, part, kind)
            elif not isinstance(part, Atom) or part.shape.kind == kind:
                shapes, losses = self._alone(part, kind)
                union = self._product(
                    union, Union(as_one_shape(shapes) if merges else shapes, losses), kind, part.place
                )
        return union

    def _exactly_one(self, union: Union, choice: OneOf, kind: str) -> Union:
        tags = dict(zip(choice.parts, choice.tags, strict=False)) if kind == "object" else {}
        branches = [part for part in choice.parts if kind in self._kinds_of(part)]
        results = []
        for index, branch in enumerate(branches):
            chosen = self._product(union, self._nested((branch,), kind), kind, choice.place)
            named = self._named(chosen, tag) if (tag := tags.get(branch)) else None
            chosen = named or chosen
            for other in branches[:index] + branches[index + 1 :]:
                if not chosen.shapes:
                    break
                apart = self._apart(chosen, branch, other, kind, choice.place)
                if named and tags[other] and not any(map(self._is_natural, apart.shapes)):
                    self.reading.warn(choice.place, _ONLY_NAMED)
                    apart = Union(chosen.shapes, (*chosen.losses, AS_MEANT))
                chosen = apart
            results.append(chosen)
        return _united(results or [Union((), union.losses)], kind)

    def _named(self, union: Union, tag: Tag) -> Union | None:
        """The objects that a discriminator gives to their branch. None if the branch rules out its own name."""
        misnamed = (negated(tag.names),)
        if all(
            isinstance(shape, Objects)
            and tag.key in shape.required
            and self.is_impossible(joined(shape.value(tag.key), misnamed))
            for shape in union.shapes
        ):
            return union
        tagged = Objects({tag.key: (tag.names,)}, required=(tag.key,))
        named = self._product(union, Union((tagged,), (AS_MEANT,)), "object", tag.names.place)
        return named if named.shapes else None

    def _apart(self, chosen: Union, branch: Formula, other: Formula, kind: str, place: str) -> Union:
        """The values of one branch of a `oneOf` that fail another."""
        if kind == "string" and (ours := self._formats((branch,))) and (theirs := self._formats((other,))):
            if formats.share_no_string(ours + theirs):
                return chosen
            possible = intersect(map(formats.superset, theirs))
            if all(intersect([s.language, possible]) is EMPTY for s in chosen.shapes if isinstance(s, Strings)):
                return chosen
            unlike = self._product(chosen, Union((Strings(unwanted=(possible,)),)), kind, place)
            return _united([unlike, self._restricted(chosen, (negated(other),), kind)], kind)
        apart = self._restricted(chosen, (negated(other),), kind)
        if kind != "object" or apart.shapes == chosen.shapes:
            return apart
        earlier = {clause for shape in chosen.shapes if isinstance(shape, Objects) for clause in shape.clauses}
        shapes = [
            replace(shape, rivals=(*shape.rivals, *(Rival(c, place) for c in shape.clauses if c not in earlier)))
            for shape in apart.shapes
            if isinstance(shape, Objects)
        ]
        return Union(tuple(shapes), apart.losses)

    def _is_natural(self, shape: Shape) -> bool:
        assert isinstance(shape, Objects)
        return all(any(self.can_hold(shape, option) for option in clause) for clause in shape.without_junk().clauses)

    def _formats(self, conjunction: Conjunction) -> list[str]:
        """Those that always apply."""
        return [part.name for part in self.essence(conjunction).keywords if isinstance(part, Format)]

    def _without(self, union: Union, exclusion: Not, kind: str) -> Union:
        overlapping = union.shapes
        if kind in ("array", "object"):
            excluded = self._nested((exclusion.part,), kind)
            if not excluded.losses:
                overlapping = tuple(s for s in union.shapes if any(self.met(s, other) for other in excluded.shapes))
        if not overlapping:
            return union
        rest = self._product(Union(overlapping), self._alone(exclusion, kind), kind, exclusion.place)
        return _united([Union(tuple(s for s in union.shapes if s not in overlapping), union.losses), rest], kind)

    def _nested(self, conjunction: Conjunction, kind: str) -> Union:
        """`union`, for a subschema that applies to the same value."""
        key = conjunction, kind
        if key in self._expanding:
            raise _loop(conjunction[0])
        self._expanding.add(key)
        found = self.union(conjunction, kind)
        self._expanding.discard(key)
        return found

    def _alone(self, formula: Formula, kind: str) -> Union:
        """The union of a formula that is neither a conjunction nor a `oneOf`."""
        everything = _EVERYTHING[kind]
        if isinstance(formula, Atom):
            return Union((formula.shape,))
        if isinstance(formula, AnyOf):
            return _united([self._nested((part,), kind) for part in formula.parts], kind)
        if isinstance(formula, AtLeast):
            inner = self._nested((formula.inner,), kind)
            return inner if inner == everything else Union(inner.shapes, (*inner.losses, formula.inner_loss))
        if isinstance(formula, Condition):
            shapes, losses = self._nested((formula.part,), kind)
            return Union(tuple(s.unclosed() if isinstance(s, Objects) else s for s in shapes), losses)
        if isinstance(formula, KeyNames):
            return self._key_names(formula.part, every_key=True) if kind == "object" else everything
        if isinstance(formula, Unenforceable):
            if kind == formula.kind:
                self.reading.cannot_enforce(formula.error)
            return everything
        assert isinstance(formula, Not)
        key = ((formula, formula), kind)
        if key not in self._unions:
            self._unions[key] = self._complement(formula.part, kind)
        return self._unions[key]

    def _complement(self, formula: Formula, kind: str) -> Union:
        if isinstance(formula, Atom):
            return Union(tuple(formula.shape.complement()) if formula.shape.kind == kind else ())
        if isinstance(formula, Types):
            return Union(() if kind in formula.kinds else (EVERY[kind],))
        if isinstance(formula, All):
            if kind not in self._kinds_of(formula):
                return _EVERYTHING[kind]
            return _united([self._nested((negated(part),), kind) for part in formula.parts], kind)
        if isinstance(formula, AnyOf):
            return self._nested(tuple(map(negated, formula.parts)), kind)
        if isinstance(formula, OneOf):
            parts = formula.parts
            pairs = [(Condition(a), Condition(b)) for index, a in enumerate(parts) for b in parts[:index]]
            return _united([self._nested(option, kind) for option in (tuple(map(negated, parts)), *pairs)], kind)
        if isinstance(formula, AtLeast):
            always = self._nested((formula.inner,), kind) == _EVERYTHING[kind]
            return Union((), () if always else (formula.outer_loss,))
        if isinstance(formula, Condition):
            return self._nested((negated(formula.part),), kind)
        if isinstance(formula, KeyNames):
            return self._key_names(negated(formula.part), every_key=False) if kind == "object" else Union()
        assert isinstance(formula, Unenforceable)
        return self._alone(formula, kind) if kind == formula.kind else Union()

    def _key_names(self, formula: Formula, *, every_key: bool) -> Union:
        outer, self._expanding = self._expanding, set()
        shapes, losses = self.union((formula,), "string")
        self._expanding = outer
        strings = [shape for shape in shapes if isinstance(shape, Strings)]
        for shape in strings:
            refuse_quote(shape, "a key cannot be a quote", self.reading)
        if every_key:
            losses += tuple(
                MatchedWhole(p.place, WHOLE_PATTERN) for s in strings if s.matched_whole for p in s.whole_patterns
            )
            strings = [shape.matched_whole or shape for shape in strings]
        names = alt(*(shape.language for shape in strings))
        if every_key:
            return Union((Objects(rules=((Keys(intersect([ANYTHING], [names])), (FALSE,)),), opens=True),), losses)
        return Union((Objects(clauses=((Option(Keys(names), ()),),)),) if names is not EMPTY else (), losses)

    def _product(self, left: Union, right: Union, kind: str, place: str) -> Union:
        losses = tuple(dict.fromkeys(left.losses + right.losses)) if right.losses else left.losses
        if right.shapes == (EVERY[kind],):
            return Union(left.shapes, losses)
        if len(left.shapes) == len(right.shapes) == 1:
            return Union((shape,) if (shape := self.met(left.shapes[0], right.shapes[0])) else (), losses)
        most = max(MOST_SHAPES, len(left.shapes), len(right.shapes))
        found: dict[Shape, None] = {}
        for ours in left.shapes:
            for theirs in right.shapes:
                if len(found) == most:
                    return Union(
                        tuple(found), (*losses, Overflow(place, f"only the first {most} combinations are kept"))
                    )
                if shape := self.met(ours, theirs):
                    found[shape] = None
        return Union(tuple(found), losses)

    def met(self, left: Shape, right: Shape) -> Shape | None:
        shape = right if left is EVERY[left.kind] else left.meet(right)
        if isinstance(shape, Strings) and shape.values is None:
            try:
                return None if shape.language is EMPTY else shape
            except TooComplexError:
                return shape
        if isinstance(shape, Arrays):
            needed = [shape.item(index) for index in range(min(shape.least, len(shape.prefix) + 1))]
            needed += [joined(shape.rest, count.item) for count in shape.contains if count.least and not shape.prefix]
            return None if any(map(self.is_impossible, needed)) else shape
        if isinstance(shape, Objects):
            if any(self.is_impossible(shape.value(name)) for name in shape.required):
                return None
            if not all(any(self.can_hold(shape, option) for option in clause) for clause in shape.clauses):
                return None
        return shape

    def can_hold(self, shape: Objects, option: Option) -> bool:
        if option.value is None:
            return option.key not in shape.required
        return not isinstance(option.key, str) or not self.is_impossible(joined(shape.value(option.key), option.value))


_ALL_KINDS = frozenset(KINDS)
_LOOPS = frozenset(["a schema that is still being looked at"])
_EVERYTHING = {kind: Union((shape,)) for kind, shape in EVERY.items()}
_TURNS: dict[type, int] = {OneOf: 1, Not: 2}


@cache
def _in_order(kinds: frozenset[str]) -> tuple[str, ...]:
    return tuple([kind for kind in KINDS if kind in kinds])


def _loop(formula: Formula) -> ConstraintError:
    return ConstraintError("malformed", "the schema refers to itself without moving into the value", formula.place)


def _united(unions: list[Union], kind: str) -> Union:
    shapes = dict.fromkeys(shape for union in unions for shape in union.shapes)
    if EVERY[kind] in shapes:
        return _EVERYTHING[kind]
    losses = tuple(dict.fromkeys(loss for union in unions for loss in union.losses))
    choices = [shape for shape in shapes if isinstance(shape, Objects) and shape.as_clause()]
    if len(choices) > 1:
        clause = tuple(dict.fromkeys(option for shape in choices for option in shape.as_clause() or ()))
        invited = tuple(name for shape in choices for name in shape.required + shape.invited)
        merged = Objects(clauses=(clause,), invited=invited)
        return Union((merged, *(shape for shape in shapes if shape not in choices)), losses)
    return Union(tuple(shapes), losses)
