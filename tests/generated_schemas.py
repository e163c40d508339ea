"""Hypothesis strategies for small schemas, and for values that often meet them."""

import re

from hypothesis import strategies as st

KEYS = st.sampled_from(["a", "b", "ab"])
SCALARS = st.sampled_from([None, True, False, 0, 1, 2, -3, 6, 1.5, -0.25, "", "a", "b", "ab", 'a"\n'])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2), max_leaves=4
)
COUNTS, BOUNDS = st.integers(0, 3), st.sampled_from([-1, 0, 1, 1.5, 2, 10])
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
PATTERNS = st.sampled_from(["^a", "b$", "^[ab]$", "a", "^(?!ab)"])


def schemas(depth):
    if not depth:
        leaves = [True, False, {"type": "integer"}, {"type": "string"}, {"enum": [1, "a"]}, {"minimum": 1}]
        return st.sampled_from([*leaves, {"required": ["a"]}, {"type": "boolean"}, {"$ref": "#/$defs/list"}])
    inner = schemas(depth - 1) | schemas(0)
    several, by_key = st.lists(inner, min_size=1, max_size=3), st.dictionaries(KEYS, inner, min_size=1, max_size=2)
    keywords = {
        "type": TYPES | st.lists(TYPES, min_size=1, max_size=2, unique=True),
        "enum": st.lists(VALUES, min_size=1, max_size=3),
        "multipleOf": st.sampled_from([2, 3, 0.5, 0.25]),
        "pattern": PATTERNS,
        "uniqueItems": st.just(True),
        "required": st.lists(KEYS, min_size=1, max_size=2, unique=True),
        "patternProperties": st.dictionaries(PATTERNS, inner, min_size=1, max_size=2),
        "propertyNames": st.sampled_from([{"maxLength": 1}, {"enum": ["a", "b"]}, {"pattern": "^a"}]),
        "dependentRequired": st.dictionaries(KEYS, st.lists(KEYS, max_size=1), max_size=2),
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], BOUNDS),
        **{end + what: COUNTS for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")},
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
        **dict.fromkeys(["properties", "dependentSchemas"], by_key),
        **dict.fromkeys(["not", "if", "then", "else", "items", "contains", "additionalProperties"], inner),
        **dict.fromkeys(["unevaluatedProperties", "unevaluatedItems"], inner),
    }
    families = ["", "", "Items|items|ontains|Of", "roperti|equired|dependent|Of|not", "^if|then|else|roperti|equired"]

    def of_family(family):
        names = st.sampled_from([name for name in keywords if re.search(family, name)])
        chosen = st.lists(names, min_size=1, max_size=4, unique=True)
        return chosen.flatmap(lambda names: st.fixed_dictionaries({name: keywords[name] for name in names}))

    return st.one_of(*map(of_family, families))


DEFS = {"$defs": {"list": {"type": ["array", "null"], "items": {"$ref": "#/$defs/list"}}}}
SCHEMAS = schemas(2).map(lambda schema: schema | DEFS)
