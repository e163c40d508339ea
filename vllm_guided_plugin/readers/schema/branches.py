"""How the branches of a choice between objects bear on each other once objects are closed."""

from itertools import combinations

from ...limits import MOST_SHARED_KEYS
from .formulas import All, AnyOf, Conjunction
from .keys import layout
from .normal_form import NormalForm
from .shapes import Keys, Objects, Strings

OVERLAP = (
    "every natural answer to one of these branches meets another too; write anyOf, give each branch a required key "
    "of its own or a const, or add a discriminator"
)
# Up to this many branches, each pair that describes one inner object differently is a further branch.
_MOST_PAIRED = 4


def needs_junk(shape: Objects, normal_form: NormalForm) -> bool:
    """Whether this branch of a `oneOf` can only differ from the others by a key that it does not know."""
    return (
        bool(shape.rivals)
        and layout(shape.without_junk(), normal_form, closed=shape.is_closed) is None
        and layout(shape.without_rivals(), normal_form, closed=shape.is_closed) is not None
    )


def sharing_keys(shapes: list[Objects], normal_form: NormalForm) -> list[Objects] | None:
    """The branches, each closed one with the keys of the others that can hold beside it. None if they are too many."""
    if len(shapes) < 2 or not any(shape.is_closed for shape in shapes):
        return shapes
    tags = {shape: _tags(shape, normal_form) for shape in shapes}
    companions: dict[Objects, list[Objects]] = {shape: [] for shape in shapes}
    pairs, shared = [], 0
    for left, right in combinations(shapes, 2):
        if any(tags[left][name].isdisjoint(tags[right][name]) for name in tags[left].keys() & tags[right].keys()):
            continue
        if (left.is_closed or right.is_closed) and (met := normal_form.met(left, right)):
            companions[left].append(right)
            companions[right].append(left)
            if (shared := shared + len(set(left.known_keys) ^ set(right.known_keys))) > MOST_SHARED_KEYS:
                return None
            if len(shapes) <= _MOST_PAIRED and isinstance(met, Objects) and _differ_inside(left, right, normal_form):
                pairs.append(met)
    return [_inviting(shape, companions[shape], normal_form) for shape in shapes] + pairs


def _tags(shape: Objects, normal_form: NormalForm) -> dict[str, set[str]]:
    """The keys whose values are a list of strings, as those that tell a union's members apart are."""
    tags = {}
    for name, value in shape.properties.items():
        strings = normal_form.union(value, "string").shapes if normal_form.kinds(value) == ("string",) else ()
        if len(strings) == 1 and isinstance(strings[0], Strings) and strings[0].values:
            tags[name] = set(strings[0].values)
    return tags


def _inviting(shape: Objects, others: list[Objects], normal_form: NormalForm) -> Objects:
    """The shape with the others' keys, whose values keep to what the branch that knows them asks."""
    if not shape.is_closed or not others:
        return shape
    own, offered = frozenset(shape.known_keys), dict[str, dict[object, Conjunction]]()
    for other in others:
        for name in other.known_keys:
            if name not in own:
                offered.setdefault(name, {})[normal_form.essence(other.value(name))] = other.value(name)
    values = {name: _any_of(list(options.values()), normal_form) for name, options in offered.items()}
    patterns = [(keys, value) for other in others for keys, value in other.rules if keys.explicit and not shape.rules]
    rules = tuple((Keys(keys.pattern, own, explicit=True), value) for keys, value in patterns)
    return shape.meet(Objects(values, rules, invited=tuple(values))) or shape


def _any_of(options: list[Conjunction], normal_form: NormalForm) -> Conjunction:
    """Only the first if they hold further objects, since choices between those would never end in a recursion."""
    if len(options) == 1 or any({"array", "object"} & {*normal_form.kinds(value)} for value in options):
        return options[0]
    return (AnyOf([All(list(value)) for value in options]),)


def _differ_inside(left: Objects, right: Objects, normal_form: NormalForm) -> bool:
    """Whether both have a closed object under one key, and each of those has keys that the other lacks."""
    for name in left.properties.keys() & right.properties.keys():
        inner = [normal_form.unconditional(shape.value(name), "object") for shape in (left, right)]
        keys = [set(each.known_keys) for each in inner if isinstance(each, Objects) and each.is_closed]
        if len(keys) == 2 and keys[0] - keys[1] and keys[1] - keys[0]:
            return True
    return False
