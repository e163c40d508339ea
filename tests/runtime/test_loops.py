"""A model that would repeat itself for ever is led out of its loop, and then writes the rest as it likes."""

import json
import re

import numpy as np
import pytest
from support import INTEGER, STRING, Guided, assert_conforms, record, small_vocabulary, tekken_vocabulary

from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.runtime.loops import LoopBreaker, Repetition

BUDGET, REPETITION = 5000, Repetition(shortest=1, longest=24, times=3)
WORDS, LAST = {"type": "array", "items": STRING}, '"last": "mine"}'


def breaking(guided):
    matcher = guided.open()
    matcher.loop_breaker = LoopBreaker(matcher.cache.closer, REPETITION, start=0, earliest=0)
    return matcher


def written(guided, start, lap, rest=""):
    """The model writes `start`, then `lap` for as long as it may, then the first way to `rest` that it finds."""
    matcher, wish = breaking(guided), [*guided.tokens(start), *guided.tokens(lap) * 100]

    def mask():
        return guided.closing_mask(matcher, BUDGET - len(matcher.tokens))

    for token in wish:
        if not allows(mask(), token):
            break
        assert matcher.advance(token)
    ids, eos = guided.vocabulary.ids, guided.vocabulary.eos
    for _ in range(20):
        if rest and guided.follow(guided.text(matcher.tokens) + rest).is_whole:
            break
        ways = [eos, *(ids[bytes([byte])][0] for byte in b'",]})')]
        assert matcher.advance(next(token for token in [*ways, *guided.allowed(mask())] if allows(mask(), token)))
        if matcher.is_finished:
            return guided.text(matcher.tokens[:-1]), matcher
    for token in [*guided.tokens(rest), eos]:
        assert allows(mask(), token) and matcher.advance(token), guided.text(matcher.tokens)
    return guided.text(matcher.tokens[:-1]), matcher


@pytest.mark.parametrize("vocabulary", [small_vocabulary, tekken_vocabulary])
@pytest.mark.parametrize(
    ("schema", "start", "lap"),
    [
        (STRING, '"so', " on and"),
        (STRING, '"', "é\\n"),
        (INTEGER, "1", "0"),
        ({"type": "number"}, "0.", "142"),
        (WORDS, '["a"', ', "b", "c"'),
        ({"type": "array", "items": INTEGER}, "[1", ", 2"),
        ({"type": "array", "items": record(k=INTEGER)}, '[{"k": 1}', ', {"k": 2}'),
        ({"type": "array", "items": {"$ref": "#/properties/first"}}, "", "["),
    ],
)
def test_the_loop_ends_at_once_and_the_model_writes_the_next_field(vocabulary, schema, start, lap):
    schema = record(first=schema, last=STRING)
    guided = Guided("json", schema, vocabulary=vocabulary(), finish="close")
    text, matcher = written(guided, '{"first": ' + start, lap, LAST)
    assert_conforms(schema, [text])
    assert json.loads(text)["last"] == "mine" and 2 <= text.count(lap) <= 4, text
    assert matcher.was_steered


@pytest.mark.parametrize(
    ("kind", "constraint", "lap", "expected"),
    [
        ("regex", "[a-z ]+", "ha ", "(ha ){3}"),
        ("regex", r"(ab)+\.", "ab", r"(ab){3}\."),
        ("grammar", 'root ::= "(" root ")" | "x"', "(", r"\({3}x\){3}"),
    ],
)
def test_a_loop_under_a_regex_or_a_grammar(kind, constraint, lap, expected):
    text, _ = written(Guided(kind, constraint, finish="close"), "", lap)
    assert re.fullmatch(expected, text)


def test_a_repetition_that_the_constraint_demands_is_left_alone():
    guided = Guided("regex", "0{20}", finish="close")
    text, matcher = written(guided, "", "0")
    assert text == "0" * 20 and not matcher.was_steered
    guided = Guided("json", WORDS | {"minItems": 9}, finish="close")
    assert len(json.loads(written(guided, '["a"', ',"a"')[0])) in (9, 10)


def test_drafts_get_the_same_masks_and_leave_no_trace():
    guided = Guided("json", record(first=WORDS), finish="close")
    start, drafts = guided.tokens('{"first": ["x"'), guided.tokens(', "y"') * 5
    drafted, plain, expected = breaking(guided), breaking(guided), []
    assert drafted.accept(start) and plain.accept(start)
    for n, token in enumerate(drafts):
        expected.append(guided.closing_mask(plain, BUDGET - n))
        if not allows(expected[-1], token):
            break
        assert plain.advance(token)
    masks = guided.masks_along(drafted, drafts, BUDGET)
    assert len(expected) < len(drafts) and masks[: len(expected)] == expected
    for token in guided.tokens(', "z"]}'):
        assert guided.closing_mask(drafted, BUDGET) == drafted.mask() and drafted.advance(token)
    assert not drafted.was_steered


def test_a_lap_is_the_shortest_group_that_the_tokens_end_in_repeatedly():
    rng, repetition = np.random.default_rng(0), Repetition(shortest=2, longest=4, times=3)
    for tokens in rng.integers(2, size=(2000, 14)).tolist():
        # Read backwards, it starts with a group and two more of the same.
        found = re.match(r"(.{2,4}?)\1\1", "".join(map(str, reversed(tokens))))
        assert len(repetition.lap(tokens)) == (len(found[1]) if found else 0)
