"""Schemas as people and their programs write them."""

import json

import pytest
from support import INTEGER, STRING, Guided, assert_masks_allow_exactly, record

from vllm_guided_plugin import ConstraintError

DRAFT_3 = {"$schema": "http://json-schema.org/draft-03/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def pattern(source):
    return STRING | {"pattern": source}


@pytest.mark.parametrize(
    ("schema", "accepted", "rejected"),
    [
        ({"type": "OBJECT", "properties": {"a": {"type": "STRING"}}}, {"a": ""}, {"a": 1}),
        ({"type": "dict", "properties": {"a": {"type": ["float", None]}, "b": {"type": "any"}}}, {"b": []}, {"a": ""}),
        ({"type": "list", "items": {"type": "int"}, "minItems": "2"}, [1, 2], [1]),
        ({"properties": {"a": INTEGER | {"enum": None}}, "required": None, "items": None}, {"a": 1}, {"a": ""}),
        ({"const": None}, None, 1),
        (record(a={"type": "object", "properties": []}, b=[]), {"a": {"z": 1}, "b": 2}, {"a": 1, "b": 2}),
        (record(a={"type": "object", "properties": {}}), {"a": {"z": 1}}, {"a": 1}),
        (record(a={"$ref": "#/$defs/x", "$defs": {"x": {"$ref": "#/$defs/y"}, "y": INTEGER}}), {"a": 1}, {"a": ""}),
        ({"name": "n", "strict": True, "schema": record(a=INTEGER)}, {"a": 1}, "text"),
        ({"type": "json_schema", "json_schema": {"name": "n", "schema": INTEGER}}, 1, "text"),
        (INTEGER | {"format": "int32"}, -(2**31), 2**31),
        (INTEGER | {"format": "uint8", "minimum": 3}, 255, 256),
        (INTEGER | {"format": "int32", "minimum": 2**40}, 2**40, 0),
        (DRAFT_3 | {"properties": {"a": INTEGER | {"required": True}}}, {"a": 1}, {}),
        (DRAFT_3 | {"type": [INTEGER, "null"], "divisibleBy": 3, "extends": {"minimum": 4}}, 6, 3),
        (DRAFT_3 | {"type": "any", "disallow": ["string"]}, 1, ""),
        (pattern("^[[:alpha:][:digit:]]+$"), "a1", "a]]"),
        (pattern("^[^[:space:]]$"), "s", " "),
        (pattern("^[a-z&&[^aeiou]]$"), "b", "a"),
        (pattern("^[a-z-[aeiou]]$"), "b", "a"),
        (pattern("^[a-c[x-z]]$"), "y", "y]"),
        (pattern(r"^[a-c-[\]&&]$"), "[", "d"),
        (pattern(r"^\d\d:\d\d$") | {"format": "time"}, "09:30", "09:30:00Z"),
        (pattern(r"^[\ud83d\ude00-\ud83d\ude4f]$"), "🙂", "a"),
        (pattern(r"^(?:\ud83d[\ude00-\ude4f])+$"), "🙂😀", "🚀"),
        (record(a={"$ref": "#/$defs/io/Pod"}) | {"$defs": {"io/Pod": INTEGER}}, {"a": 1}, {"a": ""}),
        ({"type": "INTEGER", "format": "enum", "enum": ["101", "201"]}, 101, "101"),
        (STRING | {"format": "int64"}, str(2**63 - 1), str(2**63)),
        (STRING | {"format": "byte"}, "aGk=", "aGk"),
        (STRING | {"format": "decimal"}, "1250.00", "£1,250.00"),
        ({"type": "number", "minimum": 5e-324}, 5e-324, 0),
        ({"type": "number", "maximum": 1.7976931348623157e308}, 1.7976931348623157e308, "1"),
    ],
)
def test_a_schema_means_what_its_sender_meant(schema, accepted, rejected):
    guided = Guided("json", schema)
    assert guided.accepts(json.dumps(accepted)) and not guided.accepts(json.dumps(rejected))


@pytest.mark.parametrize("schema", [{"type": "number"}, {"type": "number", "minimum": 1}, {"multipleOf": 0.5}])
def test_a_fraction_comes_to_an_end(schema):
    guided = Guided("json", schema)
    assert guided.accepts("2.5" + "0" * 40) and not guided.accepts("2.5" + "0" * 120)


@pytest.mark.parametrize("value", [{"$ref": "other.json"}, INTEGER | {"minimum": 2, "maximum": 1}])
def test_an_optional_key_that_cannot_be_written_is_left_out_with_a_note(value):
    guided = Guided("json", {"type": "object", "properties": {"a": INTEGER, "b": value}}, extra_keys="allow")
    assert guided.plan.narrowed[0].place.startswith("#/properties/b")
    assert guided.accepts('{"a": 1}') and not guided.accepts('{"b": 1}')
    with pytest.raises(ConstraintError, match="#/properties/b"):
        Guided("json", record(b=value))


def test_a_key_that_is_forbidden_on_purpose_gets_no_note():
    assert Guided("json", {"properties": {"a": False, "b": {"not": {}}}}).plan.fidelity == "exact"


@pytest.mark.parametrize(
    ("source", "value"),
    [("T-[0-9]{4}", "T-4471"), (r"\d{4}-\d{2}-\d{2}", "2024-05-04"), (r"INV-\d+", "INV-7"), ("S|M|XL", "M")],
)
def test_a_pattern_that_spells_out_a_value_is_matched_whole(source, value):
    guided = Guided("json", pattern(source))
    assert guided.accepts(f'"{value}"') and not guided.accepts(f'"x {value}"')
    assert [note.place for note in guided.plan.narrowed] == ["#/pattern"]
    assert Guided("json", pattern(source), patterns="search").accepts(f'"x {value}"')
    assert not Guided("json", STRING | {"not": {"pattern": source}}).accepts(f'"x {value}"')


@pytest.mark.parametrize("source", [r"\S", "@", "^https?://", r"\.pdf$", "https?://", "[A-Z]", ".+", r"\S+"])
def test_a_fragment_stays_a_search(source):
    guided = Guided("json", pattern(source))
    assert guided.accepts('"https://a@B.org/a b.pdf"') and not guided.accepts('""') and guided.plan.fidelity == "exact"


@pytest.mark.parametrize(
    ("schema", "keywords"),
    [
        (STRING | {"enum": [1, 2], "title": "a"}, ["type", "enum"]),
        (INTEGER | {"minimum": 5, "maximum": 1, "multipleOf": 1}, ["minimum", "maximum"]),
        (STRING | {"format": "uuid", "maxLength": 8}, ["format", "maxLength"]),
    ],
)
def test_a_refusal_names_the_keywords_that_clash(schema, keywords):
    with pytest.raises(ConstraintError) as refusal:
        Guided("json", record(a=schema))
    assert all(name in refusal.value.reason for name in keywords) and "multipleOf" not in refusal.value.reason


def test_patterns_can_match_whole_strings():
    searching, whole = (Guided("json", pattern("a|b+"), patterns=mode) for mode in ("search", "whole"))
    assert searching.accepts('"xay"') and whole.accepts('"bb"') and not whole.accepts('"ab"')
    assert searching.plan.warnings and not whole.plan.warnings


@pytest.mark.parametrize(
    ("schema", "place", "words"),
    [
        ({"name": "string"}, "#", "allows any JSON"),
        (record(a={"b": STRING}), "#/properties/a", "allows any JSON"),
        ({"type": "object", "propertes": {}}, "#/propertes", "'properties'"),
        (STRING | {"max_length": 3}, "#/max_length", "'maxLength'"),
        (STRING | {"format": "datetime"}, "#/format", "'date-time'"),
        ({"properties": {"user_name": STRING}, "required": ["username"]}, "#/required", "'user_name'"),
        (pattern("[0-9]{5}"), "#/pattern", "may surround"),
        (pattern("/[a-z]+/i"), "#/pattern", "slashes"),
        (DRAFT_7 | STRING | {"nullable": True}, "#/nullable", "ignores nullable"),
        ({"type": ["string", "null"], "enum": ["a"]}, "#/enum", "null cannot be written"),
        (STRING | {"default": None}, "#/type", "null is the default"),
    ],
)
def test_a_likely_mistake_gets_a_warning(schema, place, words):
    plan = Guided("json", schema, patterns="search").plan
    assert plan.fidelity == "exact" and [(note.place, words in note.reason) for note in plan.warnings] == [
        (place, True)
    ]


def test_an_ordinary_schema_gets_no_warning():
    schema = record(a=pattern("^a$") | {"title": "A", "x-type": 1}, b=STRING | {"format": "color", "markdown": "b"})
    assert not Guided("json", schema).plan.warnings


FIELDS = {"type": "object", "properties": {key: {"type": "null"} for key in ["a", "ab", "b"]}, "required": ["a", "b"]}


@pytest.mark.parametrize(
    ("schema", "order", "orders"),
    [
        (FIELDS, "schema", ["a b", "a ab b"]),
        (FIELDS, "auto", ["a b", "a ab b", "ab a b", "a b ab"]),
        (FIELDS, "any", ["a b", "b a", "a ab b", "ab a b", "a b ab", "b ab a", "ab b a", "b a ab"]),
        (FIELDS | {"propertyOrdering": ["b", "ab", "a"]}, "any", ["b a", "b ab a"]),
    ],
)
@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar", "outlines"])
def test_each_key_order_allows_exactly_its_texts(schema, order, orders, engine):
    guided = Guided("json", schema, engine, style={"disable_any_whitespace": True}, key_order=order)
    texts = [json.dumps(dict.fromkeys(keys.split()), separators=(",", ":")) for keys in orders]
    assert_masks_allow_exactly(guided, texts)


def test_an_escaped_key_or_item_is_the_same_one():
    labels = {"type": "array", "items": {"enum": ["é", "🦊"]}, "uniqueItems": True}
    guided = Guided("json", {"properties": {"é": labels}}, extra_keys="allow")
    assert guided.accepts(json.dumps({"é": ["é", "🦊"], "ü": 1}))
    for text in ('{"é": ["é", "\\u00e9"]}', '{"é": [], "\\u00e9": []}', '{"\\u00e9": 1}', '{"ü": 1, "\\u00fc": 1}'):
        assert not guided.accepts(text), text
