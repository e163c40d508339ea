"""Objects with more conditions than their combinations could be listed for."""

import json
import random

import pytest
from support import INTEGER, STRING, Guided, assert_conforms, is_valid

COUNT = 12
KINDS = [f"kind{n}" for n in range(COUNT)]


def form(conditions, **properties):
    return {"type": "object", "properties": properties, "allOf": list(conditions)}


def when(key, value, then, **more):
    return {"if": {"properties": {key: {"const": value}}, **more}, "then": then}


SCHEMAS = {
    "each tick asks for a field": form(
        (when(f"a{n}", True, {"required": [f"b{n}"]}, required=[f"a{n}"]) for n in range(COUNT)),
        **{f"a{n}": {"type": "boolean"} for n in range(COUNT)},
        **{f"b{n}": STRING for n in range(COUNT)},
    ),
    "with an else": form(
        when(f"a{n}", True, {"properties": {f"b{n}": STRING}}) | {"else": {"properties": {f"b{n}": INTEGER}}}
        for n in range(COUNT)
    ),
    "each field suits some kinds": {
        "type": "object",
        "properties": {"kind": {"enum": KINDS}},
        "dependentSchemas": {f"b{n}": {"properties": {"kind": {"enum": KINDS[n // 2 : n + 4]}}} for n in range(COUNT)},
    },
    "an optional kind picks a choice": form(
        when("kind", kind, {"anyOf": [{"properties": {f"b{n}": STRING}}, {"properties": {f"a{n}": {"const": True}}}]})
        for n, kind in enumerate(KINDS)
    ),
}


def filled_in(rng):
    value = {"kind": rng.choice(KINDS)} if rng.random() < 0.8 else {}
    for n in rng.sample(range(COUNT), rng.randint(0, 6)):
        value |= {f"a{n}": rng.random() < 0.5} if rng.random() < 0.8 else {}
        value |= {f"b{n}": rng.choice(["x", "x", "x", 1])} if rng.random() < 0.8 else {}
    return dict(rng.sample([*value.items()], len(value)))


@pytest.mark.parametrize("name", SCHEMAS)
@pytest.mark.slow
def test_the_masks_take_the_valid_values_and_no_others(name):
    schema, rng = SCHEMAS[name], random.Random(0)
    guided = Guided("json", schema, extra_keys="allow", key_order="any")
    assert guided.plan.fidelity == "exact"
    values = [filled_in(rng) for _ in range(120)]
    verdicts = [is_valid(schema, value) for value in values]
    assert [guided.accepts(json.dumps(value)) for value in values] == verdicts
    assert 5 < sum(verdicts) < 115


@pytest.mark.parametrize("name", SCHEMAS)
@pytest.mark.parametrize("key_order", ["required", "schema"])
def test_walks_meet_every_condition(name, key_order):
    guided = Guided("json", SCHEMAS[name], key_order=key_order, finish="close")
    assert_conforms(SCHEMAS[name], [guided.closed_output(seed, 120) for seed in range(4)])
