"""Every token that a mask allows can be completed. Small languages are searched in full, on the default path."""

import json

import pytest
from support import INTEGER, STRING, Guided, assert_conforms, is_valid, load_strictly, record, tekken_vocabulary

FLAG, NULL = {"type": "boolean"}, {"type": "null"}
LETTER = STRING | {"pattern": "^[ab]$"}


def unique(items, **more):
    return {"type": "array", "items": items, "uniqueItems": True, **more}


def keyed(names, **more):
    return {"type": "object", "propertyNames": names, "additionalProperties": NULL, **more}


def optional(*names, **more):
    return {"type": "object", "properties": dict.fromkeys(names, NULL), **more}


def all_outputs(guided):
    """One text for each way to end. Fails on a state from which no output ends."""
    matcher, texts, can_end = guided.open(), [], {}

    def search():
        if matcher.is_finished:
            texts.append(guided.text(matcher.tokens[:-1]))
        elif (state := matcher.position.state) not in can_end:
            can_end[state], checkpoint = False, matcher.checkpoint()
            for token in guided.allowed(matcher.mask()):
                assert matcher.advance(token), (guided.text(matcher.tokens), matcher.error)
                search()
                matcher.restore(checkpoint)
            can_end[state] = True
        else:
            assert can_end[state], f"the language is not finite at {guided.text(matcher.tokens)}"

    search()
    return texts


@pytest.mark.parametrize(
    ("schema", "most"),
    [
        (keyed({"enum": ["a", "ab"]}, properties={"a": FLAG}), {"a": True, "ab": None}),
        (keyed({"pattern": "^ab?$"}, properties={"ab": FLAG}, required=["ab"]), {"ab": True, "a": None}),
        (keyed(LETTER, properties={"a": FLAG, "b": False}), {"a": True}),
        (keyed(LETTER, minProperties=2), {"a": None, "b": None}),
        (keyed(LETTER, properties={"a": FLAG}, minProperties=2), {"b": None, "a": True}),
        (unique(INTEGER | {"minimum": -1, "maximum": 1}, minItems=3), [0, -1, 1]),
        (unique({"enum": ["a/", "a\n", "é"]}, minItems=3), ["a/", "é", "a\n"]),
        (unique(optional("a", "b", minProperties=1), minItems=3), [{"a": None}, {"b": None}, {"a": None, "b": None}]),
        (
            unique(optional("a", "b", dependentRequired={"a": ["b"]}), minItems=3),
            [{}, {"b": None}, {"a": None, "b": None}],
        ),
        (unique({"anyOf": [record(a=FLAG), record(a=NULL)]}, minItems=3), [{"a": True}, {"a": None}, {"a": False}]),
        (unique(unique(FLAG), maxItems=2), [[True, False], [False, True]]),
    ],
)
def test_every_allowed_token_can_be_completed(schema, most):
    guided = Guided("json", schema, key_order="any", style={"disable_any_whitespace": True})
    assert is_valid(schema, most) and guided.accepts(json.dumps(most, separators=(",", ":")))
    assert_conforms(schema, all_outputs(guided))


@pytest.mark.parametrize(
    ("items", "repeat"),
    [(INTEGER, "[0, -0]"), (STRING, r'["a/", "\u0061\/"]'), (STRING, r'["😀", "\ud83d\uDE00"]')],
)
def test_another_spelling_is_allowed_once(items, repeat):
    guided = Guided("json", unique(items))
    assert guided.accepts("[" + repeat.partition(" ")[2]) and not guided.accepts(repeat)


@pytest.mark.slow
def test_a_key_that_is_owed_is_written_in_time_in_any_script():
    schema = record(note=STRING, größe=INTEGER, 名前=STRING)
    guided = Guided("json", schema, vocabulary=tekken_vocabulary(), finish="close", key_order="any")
    for seed in range(8):
        assert is_valid(schema, load_strictly(guided.closed_output(seed, 40)))
