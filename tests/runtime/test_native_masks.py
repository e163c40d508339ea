"""The native engine's masks, against llguidance's."""

import json
import random
import sys
from contextlib import suppress

import numpy as np
import pytest
from generated_schemas import SCHEMAS as GENERATED
from hypothesis import given, settings
from support import INTEGER, STRING, Guided, record, small_vocabulary, tekken_vocabulary

from vllm_guided_plugin import ConstraintError, Settings
from vllm_guided_plugin.bitmasks import allows, to_flags
from vllm_guided_plugin.planning.routing import engine
from vllm_guided_plugin.recognizer.parses import is_complete
from vllm_guided_plugin.recognizer.search import can_finish
from vllm_guided_plugin.vocabulary import Vocabulary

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


def assert_same_masks(kind, value, vocabulary, stops=None, walks=6, length=60, **options):
    """llguidance knows nothing of order and repeats, so a token that only it allows must break one of those."""
    ours, printed = (Guided(kind, value, name, vocabulary, **options) for name in ("native", "guidance"))
    guidance = engine("guidance", vocabulary, "text")
    new_oracle, rows = guidance.compile(printed.plan.printed)[0], np.zeros((1, guidance.row_words), np.int32)
    liked = [ours.tokens(piece)[0] for piece in [*'""",,::}]{[01ab-.\\ <>', "id", "ids", '":', '",', '"}']]
    rng, is_relaxed = random.Random(0), ours.plan.traits.needs_native
    for _ in range(walks):
        matcher, oracle = ours.open(stops), new_oracle()
        cache, recognizer = matcher.cache, matcher.cache.recognizer
        while len(matcher.tokens) < length and not matcher.is_finished:
            mask, text = matcher.mask(), [vocabulary.tokens[token] for token in matcher.tokens]
            assert guidance.fill([oracle], rows) == [None] and matcher.error is None
            got, expected = (to_flags(each, len(vocabulary.tokens)) for each in (mask, rows.tobytes()))
            differences = [token for token in np.flatnonzero(got != expected).tolist() if token not in cache.stops]
            assert not any(got[differences]) and (is_relaxed or not differences), text
            for token in rng.sample(differences, min(len(differences), 30)):
                with ours.masker.working_on(cache):
                    following = recognizer.after(matcher.position.state, vocabulary.tokens[token])
                    assert not can_finish(recognizer, following), (text, vocabulary.tokens[token])
            assert all(allows(mask, stop) == is_complete(matcher.position.state) for stop in cache.stops)
            likely = [token for token in liked if allows(mask, token)] if rng.random() < 0.8 else []
            token = rng.choice(likely or ours.allowed(mask))
            assert matcher.advance(token)
            oracle.consume([token] * (not matcher.is_finished))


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


def test_masks_stay_right_while_the_shared_tables_keep_starting_over():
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


@pytest.mark.slow
@settings(max_examples=60)
@given(GENERATED)
def test_so_do_those_of_generated_schemas(schema):
    with suppress(ConstraintError):
        assert_same_masks("json", schema, small_vocabulary(), walks=2, length=25, extra_keys="allow")


@pytest.mark.parametrize(
    "string",
    [
        {"format": "email", "maxLength": 14},
        {"format": "email", "maxLength": 254},
        {"pattern": "^(a{100}|b{80}|c)$", "maxLength": 90},
        {"pattern": "^[0-9a-f]+$", "minLength": 4, "maxLength": 24},
        {"format": "uri", "minLength": 9},
        {"format": "hostname"},
        {"pattern": "^(ab)*$", "minLength": 3, "maxLength": 5},
        {"pattern": r"\S", "minLength": 4, "maxLength": 6},
        {"pattern": "^T-[a-zé]{2,7}$"},
        {"pattern": "^[^\\u4e00-\\u4eff\\u00e9]*@\\S*$"},
        {"pattern": ".*design.*"},
        {"enum": [f"{word} {number}" for word in ("the", "then", "thé") for number in range(40)]},
    ],
)
def test_so_do_those_of_patterns_with_lengths(string):
    assert_same_masks("json", STRING | string, tekken_vocabulary(), walks=3, length=12)


@pytest.mark.parametrize("vocabulary", [small_vocabulary, tekken_vocabulary])
def test_so_do_those_of_a_grammar(vocabulary):
    grammar = 'root ::= value\nvalue ::= "[" (value ("," " "? value)*)? "]" | [a-z]+ "(" value ")" | [0-9]{1,3} ";"'
    assert_same_masks("grammar", grammar, vocabulary(), walks=3, length=25)


def random_grammar(rng):
    """Three rules, which as a rule are ambiguous, recursive and able to be empty."""
    symbols = ['"a"', '"ab"', '"-"', '"--"', '" "', "[a-c]", "[a-z]+", '"("', '")"', "root", "x", "y", "x", "y"]

    def option():
        return " ".join(
            rng.choice(symbols) + rng.choice(["", "", "", "?", "*", "{0,3}"]) for _ in range(rng.randint(1, 3))
        )

    rules = [f"{name} ::= {option()} | {option()} | {rng.choice(symbols[:6])}" for name in ("root", "x", "y")]
    return "\n".join(rules)


@pytest.mark.parametrize("seed", range(25))
def test_a_grammar_s_mask_has_the_tokens_that_the_recognizer_takes_one_by_one(seed):
    rng = random.Random(seed)
    guided = Guided("grammar", random_grammar(rng), "native")
    tokens, matcher = guided.vocabulary.tokens, guided.open()
    for _ in range(8):
        with guided.masker.working_on(matcher.cache):
            after, state = matcher.cache.recognizer.after, matcher.position.state
            expected = [token for token, text in enumerate(tokens) if text and after(state, text)]
        assert [token for token in guided.allowed(matcher.mask()) if tokens[token]] == expected
        if not expected:
            break
        assert matcher.advance(rng.choice(expected))


@pytest.mark.slow
def test_tokens_do_not_go_round_a_loop_of_text_once_for_each_of_their_bytes():
    source = r"""start: "'" (TEXT | "{" start "}")* "'"
    TEXT: /[^'{}]+/
    %ignore "\t"
    """
    guided = Guided(
        "grammar", source.replace("\n    ", "\n"), "native", tekken_vocabulary(), Settings(max_step_seconds=60)
    )
    matcher, tokens = guided.after("'{'a"), guided.vocabulary.tokens
    allowed = set(guided.allowed(matcher.mask()))
    assert len(matcher.cache.assembler._summaries) < 120
    with guided.masker.working_on(matcher.cache):
        after, state = matcher.cache.recognizer.after, matcher.position.state
        assert allowed == {token for token, text in enumerate(tokens) if text and after(state, text)}


def test_a_token_may_pass_through_more_terminals_than_python_can_recurse():
    vocabulary = Vocabulary(
        [b"", b"-", b"1", b"-" * 900, b"-" * 900 + b"1", b"-" * 900 + b")"], {"</s>": 0}, {}, 0, "Tekken"
    )
    guided = Guided("grammar", 'root ::= "-" root ")"? | "1"', "native", vocabulary)
    assert list(guided.allowed(guided.open().mask())) == [1, 2, 3, 4]


def test_a_walk_that_is_too_much_work_leaves_out_only_long_tokens():
    guided = Guided("json", STRING | {"pattern": "[aeiou].{30}$"}, vocabulary=tekken_vocabulary(), patterns="search")
    matcher = guided.open()
    assert matcher.accept([guided.vocabulary.ids[bytes([byte])][0] for byte in b'"xa' + b"b" * 30 + b'"'])


@pytest.mark.slow
def test_a_high_least_length_beside_a_pattern_overflows_no_stack():
    guided = Guided("json", STRING | {"pattern": "^[ab]+$", "minLength": 9000}, settings=Settings(max_step_seconds=60))
    assert guided.open().accept(guided.tokens('"abab')) and not guided.accepts('"abab"')
