"""`x-guided-quote`, against Python's `in`."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import INTEGER, STRING, Guided, assert_conforms, load_strictly, record, tekken_vocabulary

from vllm_guided_plugin import ConstraintError, GuidedDecodingParams, check, explain
from vllm_guided_plugin.language.suffixes import SuffixArray
from vllm_guided_plugin.limits import LONGEST_SOURCE
from vllm_guided_plugin.recognizer.search import can_finish

QUOTE = STRING | {"x-guided-quote": True}
SOURCE = 'Zoë said: "a/b\\c costs 12 €",\n\tthen ab ab abc 😀🚀 \x01 and 名前. ' * 3 + "The end"
TEXTS = st.lists(st.text('ab"\\\né😀 ', min_size=1, max_size=30), min_size=1, max_size=3)


def pieces_of(texts, least=1, most=1000):
    return {
        text[a:b] for text in texts for a in range(len(text)) for b in range(a + least, min(len(text), a + most) + 1)
    }


@given(TEXTS)
def test_the_suffix_array_is_sorted(texts):
    index = SuffixArray(texts)
    suffixes = [index.data[start:] for start in index.starts(1)]
    assert suffixes == sorted(suffixes) and len(suffixes) == sum(map(len, texts))


@settings(max_examples=25)
@given(TEXTS, st.integers(1, 3), st.integers(0, 4), st.lists(st.text('ab"\\\né😀 ', max_size=3), max_size=10))
def test_a_string_is_allowed_if_it_is_a_piece_of_one_text(texts, least, more, others):
    if not (pieces := pieces_of(texts, least, least + more)):
        return
    guided = Guided("json", QUOTE | {"minLength": least, "maxLength": least + more}, source=texts)
    for value in [*sorted(pieces_of(["".join(texts)], 1, 8))[::7], *others]:
        for is_ascii in (False, True):
            assert guided.accepts(json.dumps(value, ensure_ascii=is_ascii)) == (value in pieces), value
    assert {json.loads(text) for text in guided.outputs(5, favourites='"\\\\\\ud83e09')} <= pieces


SCHEMAS = [
    record(a=QUOTE, b=STRING, c=QUOTE | {"minLength": 5, "maxLength": 9}),
    {"type": "array", "items": QUOTE | {"maxLength": 2}, "uniqueItems": True, "minItems": 4},
    {"type": "object", "additionalProperties": {"anyOf": [QUOTE, {"type": "null"}]}},
    record(mail=STRING | {"format": "email", "maxLength": 12}, a={"anyOf": [QUOTE, STRING | {"pattern": "^z+$"}]}),
]


def quotes_in(value, key=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [quote for key, item in items for quote in quotes_in(item, key)]
    return [value] if value is not None and key not in ("b", "mail") and value.strip("z") else []


@pytest.mark.parametrize("schema", SCHEMAS)
def test_the_masks_are_what_trying_every_token_finds(schema):
    guided = Guided("json", schema, source=SOURCE)
    cache, tokens = guided.open().cache, guided.vocabulary.tokens
    for text in guided.outputs(2):
        matcher = guided.open()
        for token in guided.tokens(text):
            state, mask, after = matcher.position.state, matcher.mask(), cache.recognizer.after
            with guided.masker.working_on(cache):
                viable = {
                    t for t, data in enumerate(tokens) if data and can_finish(cache.recognizer, after(state, data))
                }
            is_in_pattern = "mail" in text and b'"a"' not in bytes(t % 256 for t in matcher.tokens)
            allowed = {t for t in guided.allowed(mask) if tokens[t]}
            assert allowed <= viable if is_in_pattern else allowed == viable, guided.text(matcher.tokens)
            matcher.advance(token)


@pytest.mark.slow
@pytest.mark.parametrize("schema", SCHEMAS)
def test_random_walks_and_closed_outputs_hold_only_pieces(schema):
    guided = Guided("json", schema, vocabulary=tekken_vocabulary(), source=SOURCE, finish="close")
    texts = guided.outputs(12) + [guided.closed_output(seed, 45) for seed in range(3)]
    assert_conforms(schema, texts)
    quotes = [quote for text in texts for quote in quotes_in(load_strictly(text))]
    assert quotes and all(quote and quote in SOURCE for quote in quotes)


@pytest.mark.slow
def test_a_real_vocabulary_gets_every_token_that_goes_on():
    rng = random.Random(0)
    source = " ".join(rng.choices(["the", "then", 'say "no",', "naïve", "C:\\temp", "1\n2"], k=300))
    guided = Guided("json", QUOTE | {"maxLength": 9}, vocabulary=tekken_vocabulary(), source=source)
    texts = {json.dumps(piece, ensure_ascii=False).encode() for piece in pieces_of([source], 1, 9)}
    starts, ids = {text[:end] for text in texts for end in range(len(text) + 1)}, guided.vocabulary.ids
    for start in ["", '"', '" ', '"the', '"say \\"no']:
        rests = {each[len(start) :] for each in starts if each.startswith(start.encode())}
        expected = {token for rest in rests for token in ids.get(rest, ())}
        others = {guided.vocabulary.tokens[t] for t in set(guided.allowed(guided.after(start).mask())) ^ expected}
        assert all(b"\\" in token for token in others), start


def test_unique_quotes_run_out_without_a_dead_end():
    guided = Guided("json", {"type": "array", "items": QUOTE, "uniqueItems": True}, source="ab")
    assert guided.accepts('["a", "b", "ab"]') and not guided.accepts('["a", "a"]')
    assert not guided.after('["a", "b", "ab"').advance(ord(","))


def test_one_plan_serves_every_source():
    params = GuidedDecodingParams(json=record(a=QUOTE))
    assert explain(params, {"guided_source": "one"}) is explain(params, {"guided_source": "two"})
    assert [check(params, '{"a": "on"}', {"guided_source": text}) is None for text in ("one", "two")] == [True, False]


@pytest.mark.parametrize(
    ("schema", "source", "words"),
    [
        (record(a=QUOTE), "", "#/properties/a/x-guided-quote: there is no text to quote"),
        (QUOTE | {"minLength": 4}, ["abc", "def"], "no piece of the length"),
        (SCHEMAS[1], "aa", "fewer than 4 different pieces"),
        (QUOTE, "a" * (LONGEST_SOURCE + 1), "at most"),
        (QUOTE, 7, "expected a string"),
        (QUOTE | {"format": "date"}, "a", "no pattern, format or enum"),
        (QUOTE | {"enum": ["a"]}, "a", "no pattern, format or enum"),
        ({"type": "object", "propertyNames": QUOTE, "additionalProperties": INTEGER}, "a", "a key cannot be a quote"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_quoted_is_refused(schema, source, words):
    with pytest.raises(ConstraintError, match=words):
        Guided("json", schema, source=source)
