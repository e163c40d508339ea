"""Which keys an object may have, and what is still owed by its clauses."""

from dataclasses import replace
from typing import NamedTuple

from ...language.automata import TooComplexError, intersect, texts
from ...language.derivatives import matches
from ...language.nodes import ANYTHING, EMPTY, And, Node, alt, and_, text, words
from ...limits import MOST_KEY_REGIONS
from .formulas import FALSE, Conjunction, joined, opposite
from .normal_form import NormalForm
from .shapes import Clause, Keys, Objects, Option

_FEW_KEYS, _MOST_LISTED = 8, 1000
# Up to this many names, a prefix tree costs more to make and to load than it saves.
_FEW_NAMES = 16


class Region(NamedTuple):
    """Unnamed keys that all fall under the same rules. `within` holds the key sets that clauses ask about."""

    keys: Node
    value: Conjunction
    within: frozenset[Keys] = frozenset()
    explicit: bool = False


class Layout(NamedTuple):
    """The keys of a shape: `names`, the declared ones first, and `regions` of other keys."""

    shape: Objects
    names: tuple[str, ...]
    regions: tuple[Region, ...]


def layout(shape: Objects, normal_form: NormalForm, *, closed: bool) -> Layout | None:
    """A `closed` object has only the keys that it declares, requires or matches by `patternProperties`."""
    mentioned = [option.key for clause in shape.clauses for option in clause]
    key_sets = [key for key in mentioned if isinstance(key, Keys)]
    for keys in key_sets:
        # A few keys could all be used up before one has the value that a clause wants, so they count as names.
        mentioned += texts(keys.pattern, _FEW_KEYS) or ()
    excepted = sorted({name for keys in (*key_sets, *(keys for keys, _ in shape.rules)) for name in keys.but})
    owed = dict.fromkeys([*shape.required, *(key for key in mentioned if isinstance(key, str))])
    ordering = [name for name in shape.ordering if name in shape.declared]
    names = dict.fromkeys([*ordering, *shape.declared, *owed, *shape.invited, *shape.properties, *excepted])
    welcome = set(shape.known_keys if closed else ())

    def is_possible(name: str) -> bool:
        if closed and name not in welcome and not any(k.explicit and k.include(name) for k, _ in shape.rules):
            return False
        return shape.value(name) != (FALSE,)

    possible = dict.fromkeys(filter(is_possible, names))
    if not all(name in possible for name in shape.required):
        return None
    regions = []
    for region in _regions(shape, key_sets, list(names)):
        if closed and not region.explicit:
            continue
        # Keys that can run out are counted exactly only as names.
        if few := texts(region.keys, max(_FEW_KEYS, min(shape.least, _MOST_LISTED))):
            possible |= dict.fromkeys(few)
        else:
            regions.append(region)
    if shape.clauses:
        shape = replace(shape, clauses=_open_clauses(shape, normal_form, possible, regions))
    return Layout(shape, tuple(possible), tuple(regions)) if all(shape.clauses) else None


def _regions(shape: Objects, key_sets: list[Keys], names: list[str]) -> list[Region]:
    regions = [Region(ANYTHING, ())]
    # Rules that forbid come first, since what they remove needs no further splitting.
    rules = sorted(shape.rules, key=lambda rule: rule[1] != (FALSE,))
    for keys, value in [*rules, *((keys, None) for keys in dict.fromkeys(key_sets))]:
        split = []
        for region in regions:
            if (inside := intersect([region.keys, keys.pattern])) is EMPTY:
                split.append(region)
                continue
            if value != (FALSE,):
                within = region.within | {keys} if value is None else region.within
                explicit = region.explicit or (keys.explicit and value is not None)
                split.append(Region(inside, joined(region.value, value or ()), within, explicit))
            if (outside := intersect([region.keys], [keys.pattern])) is not EMPTY:
                split.append(region._replace(keys=outside))
        if len(regions := split) > MOST_KEY_REGIONS:
            raise TooComplexError
    regions = [region._replace(keys=_unnamed(region.keys, names)) for region in regions]
    return [region for region in regions if region.keys is not EMPTY]


def _unnamed(keys: Node, names: list[str]) -> Node:
    """Without the names, and with no exclusion that excludes nothing: each one costs the engine in every mask."""
    if keys is ANYTHING:
        return and_([keys], [words(names) if len(names) > _FEW_NAMES else alt(*map(text, names))])
    wanted, unwanted = (keys.parts[: keys.split], keys.parts[keys.split :]) if type(keys) is And else ((keys,), ())
    needed = [part for part in unwanted if intersect([*wanted, part]) is not EMPTY]
    return intersect(wanted, [*needed, words(name for name in names if matches(keys, name))])


def _open_clauses(
    shape: Objects, normal_form: NormalForm, possible: dict[str, None], regions: list[Region]
) -> tuple[Clause, ...]:
    """The clauses that do not hold by themselves, with only the options that can."""
    required, remaining = set(shape.required), []
    for clause in shape.clauses:
        options: list[Option] = []
        for key, value in clause:
            if isinstance(key, Keys):
                options += [Option(name, value) for name in possible if key.include(name)]
                options += [Option(key, value)] * any(key in region.within for region in regions)
            else:
                options.append(Option(key, value))
        kept: list[Option] = []
        for option in dict.fromkeys(options):
            key, value = option
            if isinstance(key, Keys):
                kept.append(option)
            elif value is None:
                if key not in possible or normal_form.is_impossible(shape.value(key)):
                    break
                kept += [option] * (key not in required)
            elif key in possible and normal_form.can_hold(shape, option):
                if value and normal_form.is_impossible(joined(shape.value(key), opposite(value))):
                    option = Option(key, ())
                if key in required and not option.value:
                    break
                kept.append(option)
        else:
            if not any(value == () and Option(key, None) in kept for key, value in kept):
                remaining.append(tuple(dict.fromkeys(kept)))
    return tuple(dict.fromkeys(remaining))
