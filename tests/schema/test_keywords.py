import datetime
import ipaddress
import json
import re
import uuid

import pytest
from support import INTEGER, STRING, Guided, assert_conforms, is_valid, record

from vllm_guided_plugin import ConstraintError, GuidedDecodingParams, Settings, check
from vllm_guided_plugin.readers.schema.formats import FORMATS

DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{n}/schema#"} for n in (4, 7))
TREE = {
    "$id": "https://example.org/strict",
    "$dynamicAnchor": "node",
    "$ref": "tree",
    "unevaluatedProperties": False,
    "$defs": {"t": {"$id": "tree", "$dynamicAnchor": "node", "properties": {"kid": {"$dynamicRef": "#node"}}}},
}
EITHER = {"properties": {"a": INTEGER, "b": INTEGER}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}


@pytest.mark.parametrize(
    ("schema", "accepted", "rejected"),
    [
        (DRAFT_4 | {"type": "number", "minimum": 1, "exclusiveMinimum": True}, [1.5], [1]),
        (DRAFT_4 | {"items": {"$ref": "#n"}, "definitions": {"x": {"id": "#n", "type": "null"}}}, [[None]], [[1]]),
        (DRAFT_7 | {"$ref": "#/definitions/i", "maximum": 1, "definitions": {"i": INTEGER}}, [2], ["a"]),
        ({"$ref": "#/$defs/a~1b%20c", "maximum": 1, "$defs": {"a/b c": INTEGER}}, [1], [2]),
        ({"items": [INTEGER, STRING], "additionalItems": False}, [[1, "a"]], [["a"], [1, "a", 2]]),
        ({"dependencies": {"a": ["b"], "c": {"required": ["a"]}}}, [{"a": 1, "b": 2}, {}], [{"a": 1}, {"c": 1}]),
        (DRAFT_4 | {"oneOf": [{"const": 1}, {"type": "string"}]}, [1], ["a", 2]),
        (DRAFT_4 | {"if": {"const": 1}, "else": STRING}, [1, "a"], [2]),
        ({"items": {"$id": "a.json", "items": {"$ref": "#/$defs/i"}}, "$defs": {"i": INTEGER}}, [[[1]]], [[["a"]]]),
        (TREE, [{"kid": {"kid": {}}}], [{"kid": {"other": 1}}]),
        ({"type": "string", "nullable": True}, [None, "a"], [1]),
        ({"type": "integer", "format": "int32", "x-unit": "m", "title": 5}, [5], ["5"]),
        (EITHER, [{"a": 1}, {"b": 1}], [{}, {"a": 1, "b": 2}]),
        ({"type": "string", "pattern": "^.+$", "maxLength": 3}, ['"\\é', "😀😀😀"], ["", "abcd", "\n"]),
        ({"type": "string", "format": "date"}, ["2024-02-29", "2000-02-29"], ["1900-02-29", "2025-04-31"]),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 1}, [1e-05, 1], [0, 1.0001]),
        ({"type": "number", "multipleOf": 0.01}, [0.07, -3], [0.075]),
        ({"items": {"type": "number"}, "uniqueItems": True}, [[1, 1.5]], [[1, 1.0], [0, -0.0]]),
        ({"uniqueItems": True}, [[1, True, [1], {"a": 1}]], [[{"a": 1, "b": 2}, {"b": 2, "a": 1}]]),
    ],
)
@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar"])
def test_keywords(schema, accepted, rejected, engine):
    guided = Guided("json", schema, engine, extra_keys="allow")
    assert all(guided.accepts(json.dumps(value, ensure_ascii=False)) for value in accepted)
    assert not any(guided.accepts(json.dumps(value, ensure_ascii=False)) for value in rejected)


@pytest.mark.parametrize("text", ["1e999", '"\\ud800"', '"\\udc00\\ud800"', '"\t"', "01", "NaN", " 1", "9" * 400])
def test_what_no_client_could_read_back_is_never_written(text):
    guided = Guided("json", {})
    assert not guided.accepts(text) and guided.accepts('["\\ud83d\\ude00\\/\\u00E9", -1.5E+300]')


def host(text):
    assert len(text) <= 253 and all(re.fullmatch(r"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)", label) for label in text.split("."))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "parse"),
    {
        "date": datetime.date.fromisoformat,
        "date-time": lambda text: datetime.datetime.fromisoformat(text.upper()),
        "time": lambda text: datetime.time.fromisoformat(text.upper()),
        "ipv4": ipaddress.IPv4Address,
        "ipv6": ipaddress.IPv6Address,
        "uuid": uuid.UUID,
        "uuid4": lambda text: [uuid.UUID(text)][uuid.UUID(text).version - 4],
        "hostname": host,
        "regex": re.compile,
    }.items(),
)
def test_formats_give_what_python_can_parse(name, parse):
    outputs = Guided("json", {"type": "string", "format": name}).outputs(60, favourites='"0129:.()[]*')
    assert len(outputs) > 5
    for text in outputs:
        parse(json.loads(text))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_rules_something_out(name):
    guided = Guided("json", {"type": "string", "format": name})
    assert guided.outputs(10, limit=300) and not guided.accepts('"( ~ {"')


def test_an_object_that_declares_properties_is_closed_unless_the_request_opens_it():
    schema, text = {"properties": {"a": INTEGER}}, '{"a": 1, "z": []}'
    assert not Guided("json", schema).accepts(text)
    assert Guided("json", schema, extra_keys="allow").accepts(text)
    assert Guided("json", schema | {"additionalProperties": True}).accepts(text)
    assert not Guided("json", schema, extra_keys="allow", style={"disable_additional_properties": True}).accepts(text)
    assert Guided("json_object", True).accepts(text) and not Guided("json_object", True).accepts("[]")


@pytest.mark.parametrize(
    ("schema", "accepted"),
    [
        ({"allOf": [record(a=INTEGER), record(b=INTEGER)]}, '{"a": 1, "b": 2}'),
        ({"type": "object", "properties": {"a": INTEGER}, "required": ["b"]}, '{"b": 2}'),
        ({"type": "object", "properties": {"a": INTEGER}, "minProperties": 2}, '{"a": 1, "z": 2}'),
        ({"type": "object", "not": {"properties": {"a": INTEGER}}}, '{"a": "x", "z": 1}'),
        (
            {"type": "object", "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
            '{"a": 2, "z": 1}',
        ),
        ({"type": "object", "oneOf": [record(a=INTEGER), record(b=INTEGER)]}, '{"b": 1}'),
    ],
)
def test_closing_neither_widens_a_schema_nor_empties_it(schema, accepted):
    guided = Guided("json", schema)
    assert guided.accepts(accepted)
    assert_conforms(schema, guided.outputs(30))


@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar", "outlines"])
def test_whitespace_is_bounded_and_can_be_chosen(engine):
    schema = record(a={"type": "boolean"})
    guided = Guided("json", schema, engine)
    assert guided.accepts('{\n"a"' + " " * 64 + ":" + "\t" * 64 + "true\r\n}")
    assert not guided.accepts('{"a":' + " " * 65 + "true}")
    compact = Guided("json", schema, engine, style={"disable_any_whitespace": True})
    assert set(compact.outputs(20)) == {'{"a":true}', '{"a":false}'}
    patterned = Guided("json", schema, engine, style={"whitespace_pattern": r"[ x]?|\n*"})
    assert patterned.accepts('{"a": true\n\n}')
    assert not any(map(patterned.accepts, ['{"a":  true}', '{"a":xtrue}', '{"a":' + "\n" * 65 + "true}"]))


@pytest.mark.parametrize(
    ("schema", "cause", "place"),
    [
        (record(age={"type": "integer", "minimum": 5, "maximum": 1}), "unsatisfiable", "#/properties/age"),
        (record(a=record(b={"enum": []})), "unsatisfiable", "#/properties/a/properties/b"),
        (record(a={"$ref": "#"}), "unsatisfiable", "#/properties/a"),
        ({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True, "minItems": 3}, "unsupported", "#"),
        (record(a={"type": "text"}), "malformed", "#/properties/a/type"),
        ({"properties": {"a/b": {"minLength": -1}}}, "malformed", "#/properties/a~1b/minLength"),
        ({"anyOf": [1]}, "malformed", "#/anyOf/0"),
        ({"items": {"$ref": "https://example.org/other.json"}}, "malformed", "#/items/$ref"),
        ({"$ref": "#"}, "malformed", "#"),
        ({"pattern": "a(?>b)"}, "unsupported", "#/pattern, line 1, column 2"),
        ('{"type":\n  "object",}', "malformed", "line 2, column 12"),
        ('{"enum": [NaN]}', "malformed", "#/enum"),
    ],
)
def test_a_refusal_names_the_place(schema, cause, place):
    with pytest.raises(ConstraintError) as refusal:
        Guided("json", schema)
    assert (refusal.value.cause, refusal.value.place) == (cause, place)


RULE = {"if": {"properties": {"kind": {"const": 1}}}, "then": {"properties": {"extra": INTEGER}}}


@pytest.mark.parametrize("conditions", [RULE, {"allOf": [RULE]}])
def test_keys_from_a_condition_follow_the_declared_ones(conditions):
    guided = Guided("json", conditions | {"properties": {"name": STRING, "kind": INTEGER}})
    assert guided.accepts('{"name": "a", "kind": 1, "extra": 2}')


def test_an_impossible_branch_is_dropped():
    guided = Guided("json", {"type": "object", "properties": {"never": {"not": {}}, "a": {"anyOf": [False, INTEGER]}}})
    assert guided.accepts('{"a": 1}') and not guided.open().accept(guided.tokens('{"n'))


def test_best_effort_reports_what_it_drops_and_enforces_the_rest():
    schema = record(a={"type": "string", "pattern": "(?>x)", "maxLength": 2})
    guided = Guided("json", schema, settings=Settings(unenforceable="best_effort"))
    assert guided.plan.fidelity == "best_effort"
    assert [note.place for note in guided.plan.dropped] == ["#/properties/a/pattern, line 1, column 1"]
    assert guided.accepts('{"a": "no"}') and not guided.accepts('{"a": "long"}')


@pytest.mark.parametrize(("more", "fidelity"), [({}, "exact"), ({"maxProperties": 20}, "narrowed")])
def test_past_the_size_cap_only_choices_between_named_keys_stay_exact(more, fidelity):
    pairs = [{"anyOf": [record(**{f"a{n}": INTEGER}) | more, record(**{f"b{n}": INTEGER})]} for n in range(9)]
    guided = Guided("json", {"allOf": pairs})
    assert guided.plan.fidelity == fidelity
    assert_conforms({"allOf": pairs}, guided.outputs(3, limit=400))


def test_a_long_chain_of_rules_inside_a_recursion_does_not_overflow_llguidance():
    schema = {"type": "object", "properties": {f"p{n}": {"$ref": "#"} for n in range(2500)}}
    assert check(GuidedDecodingParams(json=schema, backend="guidance:no-fallback"), '{"p7":{"p2499":{}}}') is None


def test_many_dependencies_and_many_optional_keys_stay_exact():
    names = [f"{letter}{n}" for n in range(300) for letter in "ab"]
    needs = {f"a{n}": [f"b{n}"] for n in range(300)}
    guided = Guided("json", {"type": "object", "properties": dict.fromkeys(names, INTEGER), "dependentRequired": needs})
    assert guided.plan.fidelity == "exact"
    assert guided.accepts('{"a0": 1, "b0": 2, "b299": 3}') and not guided.accepts('{"a7": 1, "b8": 2}')


def test_a_very_wide_object_is_exact():
    guided = Guided("json", {"type": "object", "properties": {f"p{n}": INTEGER for n in range(2001)}})
    assert guided.plan.fidelity == "exact"
    assert guided.accepts('{"p2000": 1,  "p1":2 }') and guided.accepts("{}")
    assert not guided.accepts('{"p1": 1, "p1": 2}')


@pytest.mark.parametrize("pattern", [r"^$|(^(?:\S+\s+){0,99}\S+$)", r"^(\S+\s+)*\S+$", r"^(\w+, ?){2,70}\w+\.?$"])
@pytest.mark.parametrize("most", [300, 5000])
def test_a_list_of_words_beside_a_length(pattern, most):
    schema = {"type": "string", "pattern": pattern, "minLength": 1, "maxLength": most}
    guided = Guided("json", schema)
    assert guided.plan.fidelity == "exact"
    texts = [gap.join(["abcd"] * count) + end for gap in (" ", ", ") for count in (2, 50, 60, 101) for end in " .x"]
    assert [guided.accepts(json.dumps(text)) for text in texts] == [is_valid(schema, text) for text in texts]


def test_strings_that_share_a_pattern_do_not_share_their_other_limits():
    lines = {"type": "string", "pattern": "^[a-z\\n]+[.]$"}
    one_line = {"allOf": [lines, {"pattern": "^[^\\n]*$"}], "maxLength": 900}
    guided = Guided("json", {"type": "object", "properties": {"a": lines, "b": one_line}})
    escape = guided.tokens("\\n")[0]
    assert escape in guided.allowed(guided.after('{"a": "xy').mask())
    assert escape not in guided.allowed(guided.after('{"b": "xy').mask())
