"""Generated schemas, against `jsonschema`."""

import itertools
import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Guided, is_valid, load_strictly

from vllm_guided_plugin import ConstraintError

pytestmark = pytest.mark.slow

ORDERS = ["required", "any", "schema"]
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


def spellings(value):
    """The value with its keys in every order."""
    if isinstance(value, dict):
        members = [[f"{json.dumps(key)}: {text}" for text in spellings(item)] for key, item in value.items()]
        orders = (itertools.product(*order) for order in itertools.permutations(members))
        return ["{" + ", ".join(chosen) + "}" for order in orders for chosen in order]
    if isinstance(value, list):
        return ["[" + ", ".join(chosen) + "]" for chosen in itertools.product(*map(spellings, value))]
    return [json.dumps(value)]


@pytest.mark.parametrize("order", ORDERS)
def test_the_masks_take_the_valid_values_and_no_others(order):
    outcomes = Counter()

    @given(SCHEMAS, st.lists(VALUES, min_size=25, max_size=25))
    def check(schema, values):
        try:
            guided = Guided("json", schema, extra_keys="allow", key_order=order)
        except ConstraintError as error:
            assert error.cause == "unsupported" or not any(is_valid(schema, value) for value in values), error
            outcomes["refused"] += 1
            return
        outcomes[guided.plan.fidelity] += 1
        for value in values:
            verdicts, valid = list(map(guided.accepts, spellings(value))), is_valid(schema, value)
            assert any(verdicts) <= valid, value
            if guided.plan.fidelity == "exact":
                assert (all(verdicts) if order == "any" else any(verdicts)) == valid, value

    check()
    assert outcomes["exact"] > 0.8 * outcomes.total()


@pytest.mark.parametrize("order", ORDERS)
def test_random_walks_end_in_valid_values_and_never_in_a_dead_end(order):
    outputs = []

    @given(SCHEMAS, st.sampled_from(["allow", "forbid"]), st.sampled_from(["auto", "auto", "guidance", "xgrammar"]))
    def check(schema, extra_keys, engine):
        try:
            guided = Guided("json", schema, decoding_backend=engine, extra_keys=extra_keys, key_order=order)
        except ConstraintError as error:
            assert error.cause in ("unsatisfiable", "unsupported"), error
            return
        for text in guided.outputs(6, limit=60):
            assert is_valid(schema, load_strictly(text)), text
            outputs.append(text)

    check()
    assert len(outputs) > 300
