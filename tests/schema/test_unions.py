"""Unions whose branches look alike, so that an output can be read in many ways at once."""

import json
import random

import pytest
from support import INTEGER, STRING, Guided, assert_conforms, is_valid, load_strictly, record, tekken_vocabulary

from vllm_guided_plugin import ConstraintError

EXPRESSION = {"$ref": "#/$defs/expression"}


def expressions(operators, keyword="anyOf"):
    """Each operator has a key of its own, which is a free key to the others."""
    branches = [
        {
            "type": "object",
            "properties": {"a": EXPRESSION, "b": EXPRESSION, "op": {"const": number}, f"k{number}": STRING},
            "required": ["a", "op"],
        }
        for number in range(operators)
    ]
    return {"$defs": {"expression": {keyword: [INTEGER, *branches]}}}


def tree(depth, operators, rng, flaws=0.0):
    """The operator comes after the operand. With `flaws`, some objects go wrong only after their operand."""
    if not depth:
        return rng.randrange(3)
    operator = rng.randrange(operators)
    value = {"a": tree(depth - 1, operators, rng, flaws), f"k{operator}": "x", "op": operator}
    if rng.random() < flaws:
        value = rng.choice([value | {f"k{operator}": 1}, value | {"op": (operator + 1) % operators}, {"a": value["a"]}])
    return value


def most_parses(guided, text):
    matcher, most = guided.open(), 0
    for token in guided.tokens(text):
        assert matcher.advance(token), matcher.error
        most = max(most, len(matcher.position.state))
    return most


@pytest.mark.parametrize("key_order", ["required", "any"])
@pytest.mark.parametrize("extra_keys", ["allow", "forbid"])
@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
@pytest.mark.slow
def test_nested_values_are_judged_as_jsonschema_does(keyword, extra_keys, key_order):
    schema, rng = expressions(3, keyword) | EXPRESSION, random.Random(0)
    guided = Guided("json", schema, extra_keys=extra_keys, key_order=key_order)
    if extra_keys == "forbid":
        for branch in schema["$defs"]["expression"][keyword][1:]:
            branch["additionalProperties"] = False
    values = [tree(rng.randint(1, 7), 3, rng, flaws=0.1) for _ in range(40)]
    verdicts = [is_valid(schema, value) for value in values]
    assert [guided.accepts(json.dumps(value)) for value in values] == verdicts
    assert 5 < sum(verdicts) < 35


def test_the_ways_to_read_an_output_do_not_grow_with_its_depth():
    guided = Guided("json", expressions(5) | EXPRESSION, extra_keys="allow", key_order="any")
    shallow, deep = (most_parses(guided, json.dumps(tree(depth, 5, random.Random(0)))) for depth in (4, 40))
    assert deep <= shallow < 200


def test_nor_with_each_value_that_tells_the_branches_of_a_one_of_apart():
    schema = {"oneOf": [{"properties": {f"k{n}": STRING}, "required": [f"k{n}"]} for n in range(14)]}
    value = {f"k{n}": 1 for n in range(13)} | {"k13": "x"}
    assert is_valid(schema, value)
    guided = Guided("json", schema, extra_keys="allow", key_order="any")
    assert most_parses(guided, json.dumps(value)) < 300
    assert guided.accepts(json.dumps(value))
    assert not guided.accepts(json.dumps(value | {"k5": "x"}))


def test_a_free_key_is_remembered_past_a_deep_value():
    guided = Guided("json", expressions(4) | EXPRESSION, extra_keys="allow", key_order="any")
    inner = json.dumps(tree(6, 4, random.Random(0)))
    for depth in range(4):
        before, after = '{"a": ' * depth, ', "op": 0}' * depth
        assert guided.accepts(f'{before}{{"x": 1, "a": {inner}, "y": 1, "op": 1}}{after}')
        assert not guided.accepts(f'{before}{{"x": 1, "a": {inner}, "x": 1, "op": 1}}{after}')


def test_unique_items_that_differ_only_deep_inside():
    schema = expressions(4) | {"type": "array", "items": EXPRESSION, "uniqueItems": True}
    guided = Guided("json", schema, extra_keys="allow", key_order="any")
    item = '{"a": ' * 6 + "%d" + ', "op": 1}' * 6
    assert guided.accepts(f"[{item % 1}, {item % 2}]")
    assert not guided.accepts(f"[{item % 1}, {item % 2}, {item % 1}]")


@pytest.mark.parametrize("extra_keys", ["allow", "forbid"])
def test_from_deep_inside_walks_and_closing_end_in_valid_values(extra_keys):
    schema = expressions(4) | EXPRESSION
    guided, texts = Guided("json", schema, extra_keys=extra_keys, key_order="any", finish="close"), []
    for seed in range(8):
        rng, matcher = random.Random(seed), guided.after('{"a": ' * 6)
        while not matcher.is_finished:
            assert len(matcher.tokens) < 130
            mask = guided.closing_mask(matcher, 130 - len(matcher.tokens))
            assert matcher.advance(rng.choice(guided.allowed(mask))), matcher.error
        texts.append(guided.text(matcher.tokens[:-1]))
    assert_conforms(schema, texts)
    assert all(isinstance(load_strictly(text)["a"]["a"], dict) for text in texts)


@pytest.mark.parametrize("live", [STRING, {"type": "string", "pattern": "^[a-c]*$"}, {"enum": ["ab", "b c"]}])
@pytest.mark.parametrize("dead", [STRING, {"type": "string", "maxLength": 9}])
def test_a_branch_that_has_failed_adds_no_token(live, dead):
    """An engine does not know that the second branch needed `first`, and goes on with it."""
    ours = {"type": "object", "properties": {"name": live}, "additionalProperties": False}
    other = {"properties": {"first": INTEGER, "name": dead, "more": INTEGER}, "required": ["first", "name"]}
    both = Guided("json", {"type": "object", "anyOf": [ours, other]}, vocabulary=tekken_vocabulary())
    alone = Guided("json", ours, vocabulary=tekken_vocabulary())
    for text in ['{"name":', '{"name": "', '{"name": "a', '{"name": "ab"']:
        assert both.after(text).mask() == alone.after(text).mask(), text


CONTACT = [record(name=STRING, email=STRING), record(name=STRING, phone=STRING)]


def test_a_closed_object_takes_the_keys_of_every_branch_that_can_hold_at_once():
    guided = Guided("json", {"anyOf": CONTACT})
    assert guided.accepts('{"name": "a", "email": "b", "phone": "c"}')
    assert not guided.accepts('{"name": "a", "email": "b", "fax": "c"}')
    tagged = Guided("json", {"anyOf": [record(kind={"const": 1}, a=INTEGER), record(kind={"const": 2}, b=INTEGER)]})
    assert not tagged.accepts('{"kind": 1, "a": 1, "b": 1}')


PETS = {
    "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}],
    "$defs": {
        name: {"type": "object", "properties": {"kind": STRING, key: INTEGER}, "required": ["kind"]}
        for name, key in [("Cat", "lives"), ("Dog", "barks")]
    },
}


def test_branches_that_only_junk_could_tell_apart_are_refused():
    with pytest.raises(ConstraintError, match="write anyOf"):
        Guided("json", PETS)


def test_a_discriminator_chooses_the_branch():
    guided = Guided("json", PETS | {"discriminator": {"propertyName": "kind", "mapping": {"dog": "#/$defs/Dog"}}})
    assert guided.accepts('{"kind": "Cat", "lives": 9}') and guided.accepts('{"kind": "dog"}')
    assert not any(map(guided.accepts, ['{"kind": "Cat", "barks": "x"}', '{"kind": "cow"}']))


@pytest.mark.parametrize(
    "values", [{"ipv4": "10.0.0.1", "ipv6": "::1"}, {"date": "2024-05-04", "date-time": "2024-05-04T10:00:00Z"}]
)
def test_formats_that_share_no_string_keep_their_branches_apart(values):
    guided = Guided("json", STRING | {"oneOf": [{"format": name} for name in values]})
    assert all(guided.accepts(f'"{value}"') for value in values.values()) and not guided.accepts('"a"')
