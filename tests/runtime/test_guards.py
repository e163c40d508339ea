import json
import tracemalloc
from itertools import permutations

import pytest
from support import (
    INTEGER,
    STRING,
    Guided,
    assert_conforms,
    assert_masks_allow_exactly,
    is_valid,
    record,
    small_vocabulary,
    tekken_vocabulary,
)

from vllm_guided_plugin import Settings
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.recognizer.search import can_finish
from vllm_guided_plugin.vocabulary import Vocabulary


def unique(items, **more):
    return {"type": "array", "items": items, "uniqueItems": True, **more}


LETTER, FLAG = {"type": "string", "pattern": "^[ab]{1,2}$"}, {"type": "boolean"}
SCHEMAS = [
    {"type": "object"},
    {"type": "object", "propertyNames": {"enum": ["a", "ab"]}, "additionalProperties": STRING},
    {"type": "object", "propertyNames": LETTER, "minProperties": 6, "additionalProperties": FLAG},
    unique(STRING),
    unique({}),
    unique(LETTER, minItems=6),
    unique({"type": "integer", "minimum": -1, "maximum": 12}, minItems=13),
    unique({"type": "number", "minimum": 0, "maximum": 2, "multipleOf": 0.5}, minItems=5),
    unique(record(a=FLAG, b={"enum": ["a", 1]}), minItems=4),
    unique(unique(FLAG)),
    unique({"type": "object", "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {"const": 1}}),
    unique({"enum": ["a", "b", 1]}, contains={"const": "a"}, minItems=2),
    {"anyOf": [unique({}), {"type": "array", "items": INTEGER}]},
    {"anyOf": [unique(STRING), {"type": "array", "items": {"type": "string", "maxLength": 1}}]},
]


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("vocabulary", [small_vocabulary, tekken_vocabulary])
@pytest.mark.slow
def test_no_repeat_and_no_dead_end(schema, vocabulary):
    guided = Guided("json", schema, vocabulary=vocabulary())
    assert_conforms(schema, guided.outputs(25, limit=150, favourites='"""",,,,:}]{[[01ab'))


@pytest.mark.parametrize("schema", SCHEMAS)
def test_the_guard_s_shortcuts_find_what_trying_every_token_finds(schema):
    guided = Guided("json", schema, settings=Settings(max_step_seconds=600))
    cache, tokens = guided.open().cache, guided.vocabulary.tokens
    recognizer = cache.recognizer
    for text in guided.outputs(6, favourites='"""",,,,:}]{[[01ab'):
        matcher = guided.open()
        for token in guided.tokens(text):
            state, mask = matcher.position.state, matcher.mask()
            with guided.masker.working_on(cache):
                viable = [
                    t for t, data in enumerate(tokens) if data and can_finish(recognizer, recognizer.after(state, data))
                ]
            assert [t for t in guided.allowed(mask) if tokens[t]] == viable, guided.text(matcher.tokens)
            matcher.advance(token)


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (unique({"enum": ["a", "ab", "b"]}), ["a", "ab", "b"]),
        (unique({"type": ["integer", "string"], "enum": [1, 12, "a"]}, minItems=2), [1, 12, "a"]),
        (unique(record(a=FLAG)), [{"a": True}, {"a": False}]),
    ],
)
def test_the_masks_are_those_of_a_list_of_all_valid_outputs(schema, values):
    arrays = [list(items) for size in range(len(values) + 1) for items in permutations(values, size)]
    texts = [json.dumps(array, separators=(",", ":")) for array in arrays if is_valid(schema, array)]
    assert_masks_allow_exactly(Guided("json", schema, style={"disable_any_whitespace": True}), texts)


@pytest.mark.parametrize("key", ['"a"', '"\\u0061"', '"n"', '"\\u006e"'])
def test_a_key_cannot_come_back_in_any_spelling(key):
    guided = Guided("json", {"properties": {"n": INTEGER}}, extra_keys="allow")
    assert guided.accepts('{"n": 1, "a": {"a": 1}, "ab": 2}')
    assert not guided.accepts(f'{{"n": 1, "a": 1, {key}: 2}}')


@pytest.mark.parametrize("engine", [None, "guidance"])
def test_a_quote_after_a_backslash_is_not_taken_for_the_end_of_the_last_value(engine):
    schema = {"properties": {"a": STRING}, "additionalProperties": False}
    guided = Guided("json", schema, engine, key_order="any")
    mask, ids = guided.after('{"a": "\\').mask(), guided.vocabulary.ids
    assert allows(mask, ids[b'",'][0]) and not allows(mask, ids[b'b",'][0])


def test_a_key_and_an_item_with_the_same_text_are_remembered_apart():
    guided = Guided("json", {"additionalProperties": unique(STRING)})
    assert guided.accepts('{"b": ["b"]}') and not guided.accepts('{"a": ["b", "b"]}')


@pytest.mark.parametrize("item", [lambda n: n * 7, lambda n: f"item {n}", lambda n: {"a": f"b{n % 3}", "n": n}])
@pytest.mark.slow
def test_every_member_of_a_long_list_is_remembered(item):
    guided, items = Guided("json", unique({}), vocabulary=tekken_vocabulary()), [item(n) for n in range(40)]
    assert guided.accepts(json.dumps(items))
    assert not any(guided.accepts(json.dumps([*items, items[n]])) for n in (0, 15, 16, 32, 39))


def test_a_long_list_can_use_up_its_values():
    schema = unique({"type": "string", "pattern": "^[a-f]{2}$"}, minItems=36)
    guided = Guided("json", schema, vocabulary=tekken_vocabulary())
    assert_conforms(schema, guided.outputs(3, limit=600, favourites='",]['))


@pytest.mark.parametrize("outside", [0, 40])
@pytest.mark.parametrize("inside", [1, 2, 3, 4])
def test_a_token_that_ends_several_objects_cannot_repeat_a_key_beyond_them(outside, inside):
    crossing = [b"}" * count + b',"a"' for count in (1, 2, 3)]
    data = [*(bytes([byte]) for byte in range(256)), *crossing, b""]
    guided = Guided("json", {"type": "object"}, vocabulary=Vocabulary(data, {}, {}, len(data) - 1, "byte-level BPE"))
    mask = guided.after('{"z":' * outside + '{"a":' + '{"z":' * inside + "1").mask()
    expected = [token for token in crossing if inside != token.count(b"}") <= inside + outside]
    assert [data[token] for token in guided.allowed(mask) if data[token] in crossing] == expected


@pytest.mark.parametrize(
    ("schema", "level"),
    [
        ({"type": "object"}, '{"a": 1, "b": '),
        ({"$ref": "#/$defs/u", "$defs": {"u": unique({"$ref": "#/$defs/u"})}}, "["),
    ],
)
def test_a_step_takes_no_more_work_deep_inside_an_output(schema, level):
    """The work is counted in the objects that are alive at once."""

    def work_after(depth):
        matcher = guided.after(level * depth)
        tracemalloc.start()
        try:
            assert matcher.accept(guided.tokens('{"a": 1, "c": {"d": 2}}' if "{" in level else "[], [[]], [[], [[]]]"))
            # A member's text is kept from where the outermost one begins.
            return tracemalloc.get_traced_memory()[1] - 20 * depth * (level == "[")
        finally:
            tracemalloc.stop()
            assert not matcher.accept(guided.tokens(', "a"' if "{" in level else ", []"))

    guided = Guided("json", schema)
    shallow = work_after(30)
    assert work_after(3000) < 2 * shallow


def test_items_that_are_nested_thousands_deep_are_compared():
    guided, deep = Guided("json", unique({})), "[" * 3000 + "]" * 3000
    assert guided.accepts(f"[{deep}, [{deep}]]") and not guided.accepts(f"[{deep}, {deep}]")


def test_a_fraction_cannot_go_on_past_where_its_digits_count():
    guided, number = Guided("json", unique({"type": "number", "minimum": 1, "maximum": 2})), "1.2345678901234567"
    assert not guided.open().accept(guided.tokens(f"[{number}, {number}000"))
    assert guided.accepts(f"[{number}, 1.2345678901234]")


def test_a_guard_rolls_back():
    guided = Guided("json", unique({"enum": ["a", "b"]}))
    matcher, comma = guided.open(), ord(",")
    start = matcher.checkpoint()
    assert matcher.accept(guided.tokens('["a" , "b"')) and not allows(matcher.mask(), comma)
    matcher.restore(start)
    assert matcher.accept(guided.tokens('["b"')) and allows(matcher.mask(), comma)


def test_a_plan_with_nothing_to_guard_has_no_guard():
    cache = Guided("json", record(a=STRING, b={"type": "array", "items": INTEGER})).open().cache
    assert cache.repeats is None
