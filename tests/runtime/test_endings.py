import random
import time

import pytest
from llguidance import LLParserLimits
from support import INTEGER, STRING, Guided, assert_conforms, record, tekken_vocabulary

from vllm_guided_plugin import ConstraintError, Settings
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.engines import guidance
from vllm_guided_plugin.runtime.conflicts import check_conflicts, is_whole

ARTICLE = record(title=STRING, tags={"type": "array", "items": STRING}, kind={"enum": ["news", "opinion"]})
SCHEMAS = [
    ARTICLE,
    {"type": "object"},
    record(a={"type": "string", "minLength": 5, "maxLength": 12}, when={"type": "string", "format": "date-time"}),
    {"type": "array", "items": STRING, "uniqueItems": True, "minItems": 4},
    {"type": "object", "properties": {"big": record(**{f"field_{n}": INTEGER for n in range(20)}), "small": STRING}},
    record(name=STRING, children={"type": "array", "items": {"$ref": "#"}}),
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_careless_model_is_steered_to_a_valid_end_in_time(schema):
    guided = Guided("json", schema, vocabulary=tekken_vocabulary(), finish="close")
    for seed, spare in enumerate([1, 2, 5, 12, 25]):
        rng, sequence, budget = random.Random(seed), guided.open(), guided.plan.traits.fewest_tokens + spare
        while not sequence.is_finished:
            assert len(sequence.tokens) < budget, guided.text(sequence.tokens)
            mask = guided.masker.closing_mask(sequence, budget - len(sequence.tokens))
            assert sequence.advance(rng.choice(guided.allowed(mask)))
        assert_conforms(schema, [guided.text(sequence.tokens[:-1])])


def test_closing_leaves_the_masks_alone_until_it_has_to_act():
    guided = Guided("json", ARTICLE, vocabulary=tekken_vocabulary(), finish="close")
    sequence = guided.after('{"title": "Hello')
    assert guided.masker.closing_mask(sequence, 20) == sequence.mask() and not sequence.was_steered
    assert guided.masker.closing_mask(sequence, 8) != sequence.mask() and sequence.was_steered


@pytest.mark.parametrize("engine", ["guidance", "xgrammar", "outlines"])
def test_stop_tokens_are_allowed_only_where_the_output_is_complete(engine):
    guided = Guided("regex", "[ab]{2}b?", engine)
    stops = [guided.vocabulary.eos, guided.vocabulary.special["<|sep|>"], ord("b")]
    sequence = guided.open(stops)
    for _ in range(2):
        assert guided.allowed(sequence.mask()) == [ord("a")] or not any(allows(sequence.mask(), t) for t in stops)
        assert sequence.advance(ord("a"))
    assert guided.allowed(sequence.mask()) == sorted(stops)
    assert sequence.advance(ord("b")) and sequence.is_finished


def test_a_sequence_with_no_token_left_fails_and_allows_almost_nothing():
    guided = Guided("regex", "ab")
    sequence = guided.open([ord("b"), guided.tokens("ab")[0]])
    assert sequence.advance(ord("a"))
    assert len(guided.allowed(sequence.mask())) == 2 and "no token" in sequence.error
    assert not sequence.advance(ord("b"))


@pytest.mark.parametrize(
    ("kind", "constraint", "options", "place"),
    [
        ("json", ARTICLE, {"max_tokens": 5}, "max_tokens"),
        ("choice", ["yes", "no"], {"min_tokens": 4}, "min_tokens"),
        ("json", ARTICLE, {"can_stop": False}, "ignore_eos"),
        ("choice", ["yes", "no"], {"allowed_token_ids": list(b"yen")}, "allowed_token_ids"),
        ("choice", ["yes", "no"], {"allowed_token_ids": list(b"no"), "min_tokens": 2}, None),
        ("regex", "a+", {"can_stop": False, "min_tokens": 50}, None),
    ],
)
def test_plain_conflicts_are_refused_up_front(kind, constraint, options, place):
    guided = Guided(kind, constraint, finish="close")
    defaults = {"max_tokens": 99, "min_tokens": 0, "can_stop": True, "allowed_token_ids": None, "stop_token_ids": ()}
    try:
        check_conflicts(guided.plan, guided.vocabulary, **defaults | options)
    except ConstraintError as error:
        assert error.place == place
    else:
        assert place is None


def test_a_text_that_a_stop_string_ended_is_told_from_a_whole_one():
    guided = Guided("json", record(a=STRING))
    assert is_whole(guided.plan, guided.vocabulary, '{"a": "é"}')
    assert not is_whole(guided.plan, guided.vocabulary, '{"a": "é')


@pytest.fixture
def narrow_rows(monkeypatch):
    """llguidance's own limit, set low enough for a small grammar to reach it in mid-output."""
    monkeypatch.setattr(guidance, "_limits", lambda: LLParserLimits(max_items_in_row=20))


def wide(key):
    return record(**{key: {"type": "object", "properties": {f"p{n}": INTEGER for n in range(40)}}})


def test_a_sequence_moves_to_another_engine_when_one_gives_up(narrow_rows):
    guided = Guided("json", wide("moves"))
    sequence = guided.after('{"moves": {"p1": 1')
    assert guided.plan.engine == "guidance" and "guidance" in sequence.given_up
    sequence.guide.spares["xgrammar"].result()
    assert not sequence.accept(guided.tokens(', "p0"')) and sequence.accept(guided.tokens(', "p39": 2}}'))
    assert sequence.compiled.engine.name == "xgrammar" and sequence.advance(guided.vocabulary.eos)


def test_with_no_engine_left_only_that_sequence_fails(narrow_rows):
    guided, other = Guided("json", wide("fails"), "guidance"), Guided("regex", "q").open()
    sequence = guided.open()
    assert not sequence.accept(guided.tokens('{"fails": {"p1": 1'))
    masks = guided.masker.masks([sequence, other])
    assert "no engine can go on" in sequence.error and guided.allowed(masks[1]) == [ord("q")]


def test_a_sequence_whose_masks_are_too_slow_fails(monkeypatch):
    guided = Guided("grammar", 'root ::= "(" root ")" | "x"', settings=Settings(max_step_seconds=1000))
    clock = iter(range(0, 10**9, 2000))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(time, "thread_time", lambda: next(clock))
    sequence = guided.open()
    assert not sequence.accept(guided.tokens("(((x")) and "--guided-decoding-max-step-seconds" in sequence.error
