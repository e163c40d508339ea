"""Numbers in every ordinary spelling, against `jsonschema`."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Guided, is_valid, load_strictly

from vllm_guided_plugin import ConstraintError

NUMBERS = st.sampled_from([-1000, -12.5, -1, -0.001, 0, 6.626e-34, 1e-7, 0.1, 1, 7, 99.99, 255, 2**31, 1e20])
VALUES = NUMBERS.filter(lambda n: n < 1e15) | st.integers(-300, 3000) | st.integers(-999, 999).map(lambda n: n / 100)


def respelled(value):
    """As Python, C, JavaScript, a price list and an engineer write it."""
    exact = Decimal(repr(value)).normalize()
    plain, digits = f"{exact:f}", len(exact.as_tuple().digits)
    texts = [json.dumps(value), plain, plain + ("0" if "." in plain else ".00"), f"{exact:e}", f"{exact:E}"]
    return [*texts, f"{value:.{max(digits - 1, 6)}e}", exact.to_eng_string()]


@pytest.mark.slow
@given(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["number", "integer"])},
        optional=dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], NUMBERS)
        | {"multipleOf": st.sampled_from([0.01, 0.25, 1e-05, 3, 7, 60, 1024, 2.5])},
    ),
    st.lists(VALUES, max_size=6),
)
def test_every_spelling_of_a_valid_number_is_allowed_and_no_other(schema, values):
    values = [int(value) if value % 1 == 0 else value for value in [*values, 1e-05, 3e-05]]
    try:
        guided = Guided("json", schema)
    except ConstraintError:
        assert not any(is_valid(schema, value) for value in values)
        return
    for value in values:
        for text in respelled(value):
            accepted, valid = guided.accepts(text), is_valid(schema, value)
            is_promised = guided.plan.fidelity == "exact" and (schema["type"] == "number" or text == str(value))
            assert accepted == valid if is_promised else accepted <= valid, text
    for text in guided.outputs(12, favourites="0099.e-"):
        assert is_valid(schema, load_strictly(text)), text


@pytest.mark.slow
@given(VALUES, VALUES, st.sampled_from(["[{}, {}]", '[{{"a": {}}}, {{"a": {}}}]']), st.randoms())
def test_unique_numbers_are_compared_by_value(first, second, template, rng):
    guided = Guided("json", {"type": "array", "items": {"type": ["number", "object"]}, "uniqueItems": True})
    for other in (first, second, -first):
        text = template.format(rng.choice(respelled(first)), rng.choice(respelled(other)))
        assert guided.accepts(text) == (first != other), text


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"items": {"type": "number"}, "uniqueItems": True}, "[1e-05, 3e-04, 19.90, -0.0]"),
        ({"exclusiveMinimum": 0}, "6.626e-34"),
        ({"exclusiveMaximum": 1}, "0.9999999999999999"),
        ({"enum": [0.5, 1000]}, "5e-1"),
        ({"type": "number", "multipleOf": 0.01}, "1.5e3"),
    ],
)
def test_a_right_value_is_not_changed(schema, text):
    assert Guided("json", schema).accepts(text)
