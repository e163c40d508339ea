"""Outputs that run far ahead of their engines, or outlast them."""

import gc
import json
import weakref

import pytest
from llguidance import LLParserLimits
from support import INTEGER, STRING, Guided, record, tekken_vocabulary

from vllm_guided_plugin import GuidedDecodingParams, Settings, check
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.engines import guidance
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.runtime import Masker

CODE = {"type": "string", "pattern": "^[a-z]{2}[0-9]+$"}
ROWS = {"type": "array", "items": record(name=STRING, n=INTEGER)}
REPORT = json.dumps({"rows": [{"name": "some words", "n": n} for n in range(300)], "code": "ab12"})
ESSAY = {"type": "string", "maxLength": 500_000}
PATIENT = Settings(max_step_seconds=60)


def write(guided, text, matcher=None):
    """Token by token, as a scheduler does. The matcher is returned at the first token that it does not take."""
    matcher = matcher or guided.open()
    for token in guided.tokens(text):
        mask = matcher.mask()
        guided.masker.pacer.step([matcher])
        if not (allows(mask, token) and matcher.advance(token)):
            break
    return matcher


def has_written(guided, matcher, text):
    return guided.text(matcher.tokens) == text and allows(matcher.mask(), guided.vocabulary.eos)


def limit_lexer(monkeypatch, **limits):
    monkeypatch.setattr(guidance, "_limits", lambda: LLParserLimits(precompute_large_lexemes=False, **limits))


@pytest.mark.parametrize(
    ("kind", "constraint", "text"),
    [
        ("json", record(rows=ROWS, code=CODE), REPORT),
        ("regex", r"[a-z ]*#\d{3}", "many words " * 2000 + "#123"),
        ("grammar", 'root ::= [a-z ]+ "(" ("#" | root) ")"', "many words " * 2000 + "(#)"),
    ],
    ids=["json", "regex", "grammar"],
)
def test_an_engine_never_reads_much_of_an_output_at_once(kind, constraint, text, engine_reads):
    guided = Guided(kind, constraint, "guidance", tekken_vocabulary())
    matcher = write(guided, text)
    assert has_written(guided, matcher, text)
    assert sum(engine_reads) > 4000 and max(engine_reads) < 600


def test_checking_a_long_text_does_the_same(engine_reads):
    assert check(GuidedDecodingParams(regex=r"[a-z ]*#\d{4}"), "many words " * 500 + "#1234") is None
    assert sum(engine_reads) > 5000 and max(engine_reads) < 600


def test_a_short_output_on_a_warm_plan_costs_no_engine_anything(engine_reads):
    guided, text = Guided("regex", r"[a-z ]*#\d"), "few words " * 40 + "#1"
    assert has_written(guided, write(guided, text), text)
    engine_reads.clear()
    assert has_written(guided, write(guided, text), text) and engine_reads == []


def test_an_engine_that_is_fed_follows_the_output_and_not_its_drafts():
    guided = Guided("regex", r"[a-z]*(#[0-9]{2}|![A-Z]{2})")
    matcher, drafts = write(guided, "a" * 700), guided.tokens("#12")
    guided.masks_along(matcher, drafts)
    write(guided, "b" * 700 + "!A", matcher)
    assert bytes(guided.allowed(matcher.mask())) == bytes(range(ord("A"), ord("Z") + 1)) and matcher.cache.compiled


def test_an_eviction_does_not_make_an_engine_read_an_output_again(engine_reads):
    guided = Guided("regex", r"[a-y ]*#\d{2}")
    matcher = write(guided, "a" * 300 + "#")
    matcher.mask()
    engine_reads.clear()
    matcher.cache.clear()
    assert has_written(guided, write(guided, "12", matcher), "a" * 300 + "#12") and engine_reads == [1]


def test_a_bug_in_feeding_an_engine_stops_no_step(monkeypatch):
    guided = Guided("json", record(bug=STRING), "guidance")
    matcher, text = guided.open(), json.dumps({"bug": "x" * 700})
    monkeypatch.setattr(matcher.cache.compiled, "lease", lambda holder: 1 / 0)
    assert has_written(guided, write(guided, text, matcher), text)


def test_what_an_engine_keeps_of_a_long_output_goes_with_it():
    guided = Guided("regex", r"[a-x]*#")
    gc.disable()
    try:
        matcher = write(guided, "a" * 700)
        kept = weakref.ref(matcher.lease.matcher)
        del matcher
        assert kept() is None
    finally:
        gc.enable()


def test_llguidance_s_allowance_of_work_does_not_run_out_over_a_long_string(monkeypatch):
    limit_lexer(monkeypatch, step_lexer_fuel=30_000)
    guided, text = (
        Guided("json", record(long=ESSAY, code=CODE), "guidance"),
        json.dumps({"long": "x" * 8000, "code": "ab1"}),
    )
    matcher = write(guided, text)
    assert has_written(guided, matcher, text) and matcher.cache.compiled is not None


def test_an_output_outlasts_its_engine_s_lexer(monkeypatch):
    limit_lexer(monkeypatch, max_lexer_states=500)
    guided = Guided("json", record(text=ESSAY, code=CODE), "guidance", tekken_vocabulary(), PATIENT)
    start = '{"text": "' + "a b " * 400 + '", "code": "ab'
    matcher = write(guided, start)
    assert matcher.cache.compiled is None and matcher.error is None
    assert not matcher.accept(guided.tokens("c")) and has_written(guided, write(guided, '1"}', matcher), start + '1"}')


def test_a_plan_whose_engine_is_being_fed_counts_as_in_use():
    guided = Guided("regex", r"[a-z ]*#\d{5}", "guidance")
    guided.masker = masker = Masker(Planner(guided.vocabulary))
    matcher, budget = write(guided, "some words " * 20), masker.budget
    budget.measure(masker._grown)
    idle = masker.open(Guided("regex", r"[a-z ]*#\d{6}", "guidance").plan).cache
    assert masker.pacer.catch_up(matcher, float("inf"))
    budget.capacity = budget.used - 1
    budget.evict(set())
    assert budget.find(matcher.cache.key) is matcher.cache and budget.find(idle.key) is None
