import itertools
import json
import random
import re

import pytest
from llguidance import LLParserLimits
from support import INTEGER, STRING, Guided, assert_conforms, load_strictly, record, tekken_vocabulary

from vllm_guided_plugin import ConstraintError, Settings
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.engines import guidance
from vllm_guided_plugin.errors import INTERNAL_ERROR
from vllm_guided_plugin.log import logger
from vllm_guided_plugin.runtime.conflicts import check_conflicts
from vllm_guided_plugin.vocabulary import TokenCounter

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
        rng, matcher, budget = random.Random(seed), guided.open(), guided.plan.traits.fewest_tokens + spare
        while not matcher.is_finished:
            assert len(matcher.tokens) < budget, guided.text(matcher.tokens)
            mask = guided.closing_mask(matcher, budget - len(matcher.tokens))
            assert matcher.advance(rng.choice(guided.allowed(mask)))
        assert_conforms(schema, [guided.text(matcher.tokens[:-1])])


@pytest.mark.parametrize(
    ("kind", "constraint", "loop", "budget"),
    [
        ("json", {"type": "object"}, '{"a": ', 1500),
        ("json", {"type": "object"}, '{"": 1, "a": ', 2000),
        ("json", record(children={"type": "array", "items": {"$ref": "#"}}, name=STRING), '{"children": [', 1000),
        ("grammar", 'root ::= "(" root ")" | [a-z]+', "(", 1500),
    ],
)
@pytest.mark.slow
def test_a_model_that_nests_without_end_is_steered_out_in_time(kind, constraint, loop, budget):
    guided = Guided(kind, constraint, None, tekken_vocabulary(), Settings(max_step_seconds=60), finish="close")
    matcher, wanted, choices = guided.open(), itertools.cycle(guided.tokens(loop)), []
    while not matcher.is_finished:
        assert len(matcher.tokens) < budget
        mask, token = guided.closing_mask(matcher, budget - len(matcher.tokens)), next(wanted)
        choices += [] if mask == matcher.mask() else [len(guided.allowed(mask))]
        assert matcher.advance(token if allows(mask, token) else guided.allowed(mask)[0])
    text = guided.text(matcher.tokens[:-1])
    assert text.startswith(loop * 90) and choices[:20] == [1] * 20
    if kind == "json":
        assert_conforms(constraint, [text])
    else:
        assert re.fullmatch(r"\(+[a-z]+\)+", text) and text.count("(") == text.count(")")


@pytest.mark.parametrize("budget", range(2, 7))
def test_a_key_that_spells_an_earlier_one_leaves_time_to_differ_from_it(budget):
    guided = Guided("json", {"type": "object"}, vocabulary=tekken_vocabulary(), finish="close")
    matcher, [word] = guided.after('{"name": 1, "'), guided.tokens("name")
    for left in range(budget + 3, 0, -1):
        if not matcher.is_finished:
            mask = guided.closing_mask(matcher, left)
            assert matcher.advance(word if allows(mask, word) else guided.allowed(mask)[0])
    assert matcher.is_finished and load_strictly(guided.text(matcher.tokens[:-1]))


def test_the_way_out_of_a_deep_output_repeats_no_key():
    guided = Guided("json", {"type": "object"}, vocabulary=tekken_vocabulary(), finish="close")
    matcher = guided.after('{"a": ' * 200 + '{"b": 1, "b')
    for budget in range(130, 0, -1):
        if not matcher.is_finished:
            assert matcher.advance(guided.allowed(guided.closing_mask(matcher, budget))[0])
    assert matcher.is_finished and load_strictly(guided.text(matcher.tokens[:-1]))


def test_closing_leaves_the_masks_alone_until_it_has_to_act():
    guided = Guided("json", ARTICLE, vocabulary=tekken_vocabulary(), finish="close")
    matcher = guided.after('{"title": "Hello')
    assert guided.closing_mask(matcher, 20) == matcher.mask() and not matcher.was_steered
    # A draft that is tried near the end, and then rejected, has steered nothing.
    checkpoint, [token] = matcher.checkpoint(), guided.tokens('"')
    assert matcher.advance(token) and guided.closing_mask(matcher, 6) != matcher.mask()
    matcher.restore(checkpoint)
    assert matcher.advance(token) and guided.closing_mask(matcher, 99) and not matcher.was_steered
    matcher.restore(checkpoint)
    assert guided.closing_mask(matcher, 8) != matcher.mask() and matcher.advance(token) and matcher.was_steered


@pytest.mark.parametrize("engine", ["guidance", "xgrammar", "outlines"])
def test_stop_tokens_are_allowed_only_where_the_output_is_complete(engine):
    guided = Guided("regex", "[ab]{2}b?", engine)
    stops = [guided.vocabulary.eos, guided.vocabulary.special["<|sep|>"], ord("b")]
    matcher = guided.open(stops)
    for _ in range(2):
        assert guided.allowed(matcher.mask()) == [ord("a")] or not any(allows(matcher.mask(), t) for t in stops)
        assert matcher.advance(ord("a"))
    assert guided.allowed(matcher.mask()) == sorted(stops)
    assert matcher.advance(ord("b")) and matcher.is_finished


def test_a_matcher_with_no_token_left_fails_and_allows_almost_nothing():
    guided = Guided("regex", "ab")
    matcher = guided.open([ord("b"), guided.tokens("ab")[0]])
    assert matcher.advance(ord("a"))
    assert len(guided.allowed(matcher.mask())) == 2 and "no token" in matcher.error
    assert not matcher.advance(ord("b"))


@pytest.mark.parametrize(
    ("kind", "constraint", "options", "place"),
    [
        ("json", ARTICLE, {"max_tokens": 5}, "max_tokens"),
        ("choice", ["yes", "no"], {"allowed_token_ids": list(b"yen")}, "allowed_token_ids"),
        ("choice", ["yes", "no"], {"allowed_token_ids": list(b"no")}, None),
    ],
)
def test_plain_conflicts_are_refused_up_front(kind, constraint, options, place):
    guided = Guided(kind, constraint, finish="close")
    defaults = {"max_tokens": 99, "allowed_token_ids": None, "stop_token_ids": ()}
    try:
        check_conflicts(guided.plan, guided.vocabulary, **defaults | options)
    except ConstraintError as error:
        assert error.place == place
    else:
        assert place is None


def test_a_text_that_a_stop_string_ended_is_told_from_a_whole_one():
    guided = Guided("json", record(a=STRING))
    assert guided.follow('{"a": "é"}').is_whole
    assert not guided.follow('{"a": "é').is_whole


@pytest.fixture
def narrow_rows(monkeypatch):
    """llguidance's own limit, set low enough for a small grammar to reach it in mid-output."""
    monkeypatch.setattr(guidance, "_limits", lambda: LLParserLimits(max_items_in_row=20))


def wide(key):
    return record(**{key: {"type": "object", "properties": {f"p{n}": {"const": n} for n in range(40)}}})


def in_llguidance_s_dialect(schema):
    return f"start: %json {json.dumps(schema)}"


def test_a_plan_moves_to_the_native_engine_when_its_own_gives_up(narrow_rows):
    guided = Guided("json", wide("moves"), decoding_backend="guidance")
    matcher = guided.after('{"moves": {"p1": 1')
    assert guided.plan.engine == "guidance" and matcher.cache.compiled is None
    assert not matcher.accept(guided.tokens(', "p1"')) and matcher.accept(guided.tokens(', "p39": 39}}'))
    assert matcher.advance(guided.vocabulary.eos) and guided.masker.take_totals()["engine_switches"]


def test_with_no_engine_left_only_that_matcher_fails_and_the_next_gets_a_new_one(narrow_rows):
    guided, other = Guided("grammar", in_llguidance_s_dialect(wide("fails"))), Guided("regex", "q").open()
    matcher = guided.open()
    assert not matcher.accept(guided.tokens('{"fails": {"p1": 1'))
    masks = guided.masker.masks([matcher, other])
    assert "no engine can go on" in matcher.error and guided.allowed(masks[1].dense()) == [ord("q")]
    assert guided.open().cache is not matcher.cache


def test_a_draft_that_no_engine_can_follow_does_not_fail_its_request(narrow_rows):
    guided = Guided("grammar", in_llguidance_s_dialect({"anyOf": [wide("drafted"), record(other=INTEGER)]}))
    matcher, drafts = guided.open(), guided.tokens('{"drafted": {"p1": 1')
    assert matcher.valid_prefix(drafts) != drafts
    guided.masks_along(matcher, drafts)
    assert matcher.error is None and matcher.accept([*guided.tokens('{"other": 1}'), guided.vocabulary.eos])


def test_any_number_of_drafts_is_taken_back():
    guided = Guided("json", {"type": "array", "items": INTEGER, "uniqueItems": True})
    matcher, drafts = guided.after("["), guided.tokens(", ".join(map(str, range(200))))
    position, masks = matcher.position, guided.masks_along(matcher, drafts)
    assert matcher.position is position and all(map(allows, masks, drafts))


def test_a_mask_that_outlasts_the_deadline_fails_its_output_alone(monkeypatch):
    """Counting an ending's tokens is given no end, on the real clock."""
    settings = Settings(max_step_seconds=0.2)
    guided, other = Guided("json", ARTICLE, settings=settings, finish="close"), Guided("regex", "q", settings=settings)
    matcher, bystander = guided.after('{"title": "'), other.open()

    def endless(*arguments):
        while True:
            matcher.cache.arena.deadline.check()

    monkeypatch.setattr(TokenCounter, "count", endless)
    guided.masker.deadline.begin_step()
    guided.closing_mask(matcher, 5)
    assert "--guided-decoding-max-step-seconds" in matcher.error
    assert other.allowed(bystander.mask()) == [ord("q")]
    guided.masker.deadline.end_step()


@pytest.mark.parametrize("broken", ["vocabulary.mask_words", "engine.fill", "compiled.new_matcher"])
def test_a_bug_is_logged_once_with_its_traceback_and_without_the_request_s_text(broken, monkeypatch):
    guided, logged = Guided("regex", f"[a-z]+ {broken}", "guidance"), []
    cache = guided.open().cache
    owners = {"vocabulary": vars(cache.vocabulary), "compiled": cache.compiled, "engine": cache.compiled.engine}
    owner, name = broken.split(".")

    class Faulty:
        __call__ = __rmul__ = lambda *_: {}[guided.plan.kind + " hunter" + "2"]

    (monkeypatch.setitem if owner == "vocabulary" else monkeypatch.setattr)(owners[owner], name, Faulty())
    monkeypatch.setattr(logger, "error", lambda message, *values: logged.append(message % values))
    for matcher in (guided.open(), guided.open()):
        # The native engine takes over from another one.
        expected = (False, INTERNAL_ERROR) if owner == "vocabulary" else (True, None)
        assert (matcher.accept(guided.tokens("a")), matcher.error) == expected
    [line] = logged
    assert "Traceback" in line and re.search("KeyError|TypeError", line) and "hunter2" not in line


def test_a_plan_whose_masks_cannot_fit_in_a_step_is_refused_before_any_output():
    with pytest.raises(ConstraintError, match="--guided-decoding-max-step-seconds"):
        Guided("regex", r"(\w+ ){0,40}\d", "guidance", tekken_vocabulary(), Settings(max_step_seconds=1e-7))
