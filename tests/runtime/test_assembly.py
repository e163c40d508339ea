"""Assembled masks, against those of an engine that is asked for by name and so gives every mask itself."""

import json
import random
import sys

import pytest
from support import INTEGER, STRING, Guided, record, small_vocabulary, tekken_vocabulary

from vllm_guided_plugin import Settings
from vllm_guided_plugin.bitmasks import allows

NUMBER, FLAG = {"type": "number"}, {"type": "boolean"}
ORDER = {
    "properties": {
        "id": {"type": "integer", "minimum": -5, "maximum": 1200},
        "ids": {"type": "array", "items": NUMBER, "maxItems": 3},
        "état": {"enum": ["a", "ab", "a b", 1, 12, None]},
        "": STRING,
        'a"b': {"anyOf": [record(a=FLAG), record(ab=STRING), {"type": "null"}]},
    },
    "required": ["ids"],
    "dependentRequired": {"id": ["état"]},
}
SCHEMAS = [
    {},
    ORDER,
    ORDER | {"additionalProperties": False, "maxProperties": 3},
    {"properties": {"a": {"$ref": "#"}, "b": STRING}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    record(
        on={"type": "string", "format": "date"},
        code={"type": "string", "pattern": "^[a-z]{2}-[0-9]+$"},
        short={"type": "string", "maxLength": 3},
        price={"type": "number", "exclusiveMinimum": 0.5, "multipleOf": 0.25},
    ),
    {"type": "array", "items": {"type": "string", "minLength": 2, "maxLength": 9}},
    {"additionalProperties": {"type": "string", "minLength": 1}, "propertyNames": {"maxLength": 85}},
    {"type": "array", "items": {"anyOf": [STRING, INTEGER]}, "uniqueItems": True},
    {"patternProperties": {"^a": INTEGER}, "additionalProperties": STRING, "properties": {"b": FLAG}},
]
CALL = {"type": "tag", "begin": "<a>", "content": {"type": "json_schema", "json_schema": ORDER}, "end": "</a>"}
TAGS = [CALL, {"type": "triggered_tags", "triggers": ["<a"], "tags": [CALL]}]


def assert_same_masks(kind, value, vocabulary, stops=None, walks=6, **options):
    ours, engine_s = (Guided(kind, value, engine, vocabulary, **options) for engine in (None, "guidance"))
    assert ours.plan.traits.is_assembled and not engine_s.plan.traits.is_assembled
    liked = [ours.tokens(piece)[0] for piece in [*'""",,::}]{[01ab-.\\ <>', "id", "ids", '":', '",', '"}']]
    rng = random.Random(0)
    for _ in range(walks):
        matcher, oracle = ours.open(stops), engine_s.open(stops)
        while len(matcher.tokens) < 60 and not matcher.is_finished:
            mask = matcher.mask()
            assert mask == oracle.mask(), [vocabulary.tokens[token] for token in matcher.tokens]
            likely = [token for token in liked if allows(mask, token)] if rng.random() < 0.8 else []
            token = rng.choice(likely or ours.allowed(mask))
            assert matcher.advance(token) and oracle.advance(token)


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("key_order", ["schema", "required", "any"])
@pytest.mark.parametrize("vocabulary", [small_vocabulary, tekken_vocabulary])
def test_masks_equal_an_engine_s_bit_for_bit(schema, key_order, vocabulary):
    assert_same_masks("json", schema, vocabulary(), key_order=key_order, extra_keys="allow")


@pytest.mark.parametrize("tag", TAGS)
def test_so_do_those_inside_a_tag(tag):
    assert_same_masks("structural_tag", json.dumps({"type": "structural_tag", "format": tag}), small_vocabulary())


def test_a_stop_token_with_text_is_allowed_only_at_the_end():
    vocabulary = small_vocabulary()
    assert_same_masks("json", ORDER, vocabulary, stops=[vocabulary.eos, *vocabulary.ids[b"ab"], *vocabulary.ids[b"12"]])


def test_masks_stay_right_while_the_table_of_pieces_keeps_starting_over():
    assert_same_masks("json", ORDER, tekken_vocabulary(), walks=2, settings=Settings(cache_mb=1))


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("^[0-9]*7[0-9]{8}$", "1712345678"), ("^" + "(2|1" * 190 + ")?" * 190 + "$", "111")],
    ids=["many states", "deep"],
)
def test_a_terminal_that_is_too_much_work_still_gets_its_masks(pattern, text):
    schema = {"properties": {"a": {"type": "string", "pattern": pattern}}}
    usual_limit = sys.getrecursionlimit()
    # As in a helper.
    sys.setrecursionlimit(6000)
    try:
        guided = Guided("json", schema, vocabulary=tekken_vocabulary(), extra_keys="allow")
    finally:
        sys.setrecursionlimit(usual_limit)
    assert guided.accepts(json.dumps({"a": text})) and not guided.accepts(json.dumps({"a": text + "z"}))


def test_an_everyday_schema_needs_no_engine_even_when_new():
    schema = record(
        name=STRING | {"minLength": 1, "maxLength": 30},
        age=INTEGER,
        tags={"type": "array", "items": {"enum": ["x", "y"]}},
        more={},
    )
    guided = Guided("json", schema, vocabulary=tekken_vocabulary(), extra_keys="allow")
    misses = guided.masker.misses
    assert guided.accepts('{"name": "Zoë", "age": 41, "tags": ["y"], "more": {"a": [1.5, null]}, "z": true}')
    assert guided.masker.misses == misses
