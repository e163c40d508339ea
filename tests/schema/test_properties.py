"""Generated schemas, against `jsonschema`."""

import itertools
import json
from collections import Counter

import pytest
from generated_schemas import SCHEMAS, VALUES
from hypothesis import given
from hypothesis import strategies as st
from support import Guided, is_valid, load_strictly

from vllm_guided_plugin import ConstraintError

pytestmark = pytest.mark.slow

ORDERS = ["required", "any", "schema"]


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
