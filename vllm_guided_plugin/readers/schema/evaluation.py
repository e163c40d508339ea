"""`unevaluatedProperties` and `unevaluatedItems`, as a choice between the sets of subschemas that hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

from ...language.automata import intersect
from ...language.nodes import ANYTHING, Node
from ...limits import MOST_EVALUATED_SUBSETS
from ...plan import Note
from .formulas import TRUE, All, AnyOf, AtLeast, Atom, Conjunction, Formula, joined
from .shapes import Arrays, Keys, Objects


@dataclass(eq=False)
class Evaluated:
    """What one schema looks at. Each of `inner` counts too, if its conditions hold."""

    names: list[str] = field(default_factory=list)
    patterns: list[Node] = field(default_factory=list)
    prefix: int = 0
    contains: list[Formula] = field(default_factory=list)
    everything: set[str] = field(default_factory=set)
    inner: list[tuple[Conjunction, "Evaluated"]] = field(default_factory=list)

    def touches(self, kind: str) -> bool:
        own = (self.names or self.patterns) if kind == "object" else (self.prefix or self.contains)
        return bool(own) or kind in self.everything or f"unevaluated {kind}" in self.everything


def unevaluated(kind: str, top: Evaluated, rest: Formula, place: str) -> Formula:
    """More subschemas that hold can only evaluate more, so a union over the subsets is exact."""
    by_condition: dict[Conjunction, list[Evaluated]] = {(): [top]}
    for condition, source in _reachable(top):
        if source.touches(kind):
            by_condition.setdefault(condition, []).append(source)
    always = by_condition.pop(())
    options: list[Formula] = []
    for size in range(len(by_condition) + 1):
        for conditions in combinations(by_condition, size):
            if len(options) == MOST_EVALUATED_SUBSETS:
                loss = Note(place, "only some combinations of subschemas count as evaluating")
                return AtLeast(AnyOf(options), loss, loss)
            sources = always + [source for condition in conditions for source in by_condition[condition]]
            options.append(All([*joined(*conditions), _others(kind, top, sources, rest)]))
    return AnyOf(options)


def _reachable(top: Evaluated) -> Iterator[tuple[Conjunction, Evaluated]]:
    pending: list[tuple[Conjunction, Evaluated]] = [((), top)]
    seen = set(pending)
    for outer, source in pending:
        for condition, inner in source.inner:
            if (found := (joined(outer, condition), inner)) not in seen:
                seen.add(found)
                pending.append(found)
                yield found


def _others(kind: str, top: Evaluated, sources: list[Evaluated], rest: Formula) -> Formula:
    if any(kind in s.everything or (s is not top and f"unevaluated {kind}" in s.everything) for s in sources):
        return Atom(Objects(opens=True)) if kind == "object" else TRUE
    if kind == "array":
        skipped = max(source.prefix for source in sources)
        return Atom(Arrays(((),) * skipped, (AnyOf([rest, *(f for s in sources for f in s.contains)]),)))
    pattern = intersect([ANYTHING], [pattern for source in sources for pattern in source.patterns])
    keys = Keys(pattern, frozenset(name for source in sources for name in source.names))
    return Atom(Objects(rules=((keys, (rest,)),), opens=True))
