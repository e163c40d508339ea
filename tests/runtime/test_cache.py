import gc
import random
import tracemalloc
import weakref

import numpy as np
import pytest
from support import INTEGER, STRING, Guided, record, tekken_vocabulary

from vllm_guided_plugin import Settings
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.language.nodes import EMPTY

PERSON = record(
    name={"type": "string", "maxLength": 90},
    age={"type": "integer", "minimum": 0, "maximum": 120},
    code={"type": "string", "pattern": "^[a-z]{2}-[0-9]+$"},
    scores={"type": "array", "items": {"type": "number"}, "maxItems": 80},
    pet={"anyOf": [record(a=STRING), record(b=STRING), {"type": "null"}]},
)
CASES = [
    ("json", PERSON),
    ("json", {"type": "object", "additionalProperties": {"type": "array", "items": STRING, "uniqueItems": True}}),
    ("regex", r"(?!ab)(\w+ ){0,9}[é🦊]{78,80}\."),
    ("choice", ["a", "ab", "abc d", "🦊"]),
]


def from_a_fresh_engine(sequence):
    """The mask with no cache and no rollback involved, and the tokens that the guards take out of it."""
    guide, engine = sequence.guide, sequence.guide.compiled.engine
    matcher, rows = guide.compiled.new_matcher(), np.zeros((1, engine.row_words), np.int32)
    matcher.consume(sequence.tokens)
    assert engine.fill([matcher], rows) == [None]
    flags = np.unpackbits(rows.view(np.uint8), bitorder="little")
    flags[guide.vocabulary.eos] = flags[engine.end]
    threads = guide.cursor.start()
    for token in sequence.tokens:
        threads = guide.cursor.after(threads, guide.vocabulary.tokens[token])
    mask = np.packbits(flags[: engine.end], bitorder="little").tobytes()
    flags[guide.guard.forbidden(threads, mask) if guide.guard else []] = 0
    return np.packbits(flags[: engine.end], bitorder="little").tobytes()


@pytest.mark.parametrize(("kind", "constraint"), CASES)
@pytest.mark.parametrize(("engine", "cache_mb"), [("guidance", 256), ("guidance", 2), ("xgrammar", 256)])
def test_cached_masks_equal_the_engine_s_bit_for_bit(kind, constraint, engine, cache_mb):
    if engine == "xgrammar" and kind == "regex":
        constraint = "[a-z ]{0,90}é"
    guided = Guided(kind, constraint, engine, tekken_vocabulary(), Settings(cache_mb=cache_mb))
    liked = [guided.tokens(c)[0] for c in '"",:}]{[01a -']
    rng = random.Random(0)
    for _ in range(6):
        sequence = guided.open()
        for _ in range(50):
            mask = sequence.mask()
            assert mask == from_a_fresh_engine(sequence), sequence.tokens
            likely = [token for token in liked if allows(mask, token)] if rng.random() < 0.5 else []
            assert sequence.advance(rng.choice(likely or guided.allowed(mask)))
            if sequence.is_finished or rng.random() < 0.1:
                sequence.rollback(rng.randint(1, min(3, len(sequence.tokens))))
    assert cache_mb > 2 or kind == "choice" or guided.masker.flushes


def test_a_mask_is_not_stale_after_a_rollback_onto_another_branch():
    source = 'start: "a" S "1" | "b" S "2" | "(" start ")"\nS: /"x*"/'
    guided = Guided("grammar", source, "guidance")
    sequence = guided.after('a"x')
    sequence.mask()
    sequence.rollback(len(sequence.tokens))
    assert sequence.accept(guided.tokens('b"x"')) and guided.allowed(sequence.mask()) == [ord("2")]


def test_new_text_on_a_warm_schema_needs_no_engine():
    guided = Guided("json", record(a=STRING, n=INTEGER), vocabulary=tekken_vocabulary())
    assert guided.accepts('{"a": "first of all words", "n": 12}')
    misses = guided.masker.misses
    assert guided.accepts('{"a": "quite other and much longer text", "n": 987}')
    assert guided.masker.misses == misses


def test_one_batch_mixes_engines_and_kinds():
    constraints = [("regex", "a+", "outlines"), ("json", INTEGER, "xgrammar"), ("choice", ["x"], "guidance")]
    guideds = [Guided(*constraint) for constraint in constraints]
    guideds += [Guided("regex", f"{chr(65 + number)}z") for number in range(20)]
    masks = guideds[0].masker.masks([guided.open() for guided in guideds * 2])
    firsts = [bytes(token for token in guideds[0].allowed(mask) if token < 256) for mask in masks]
    assert firsts == [b"a", b"-0123456789", b"x", *(bytes([65 + number]) for number in range(20))] * 2


def test_a_stream_of_new_schemas_and_new_text_stays_under_the_cap():
    settings, rng = Settings(cache_mb=12), random.Random(0)

    def serve(number):
        schema = {"properties": {f"k{number}": {"type": "string", "maxLength": number + 20}}}
        guided = Guided("json", schema, vocabulary=tekken_vocabulary(), settings=settings, extra_keys="allow")
        assert guided.accepts(f'{{"k{number}": "some text here", "{rng.random()}": 1, "{rng.random()}": "x"}}')
        return guided.masker

    serve(0)
    gc.collect()
    tracemalloc.start()
    try:
        for number in range(1, 90):
            masker = serve(number)
            assert masker.cached_bytes < 13 << 20
        assert masker.flushes > 1 and tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("finish", ["cut", "close"])
def test_an_evicted_plan_is_freed_without_the_garbage_collector(finish):
    def serve(number):
        schema = {"properties": {f"k{number}": {"type": "array"}}}
        guided = Guided("json", schema, settings=Settings(cache_mb=1), finish=finish)
        assert guided.accepts(f'{{"k{number}": [1, 1, 1]}}')
        guide = guided.after("{").guide
        return weakref.ref(guide), weakref.ref(guide.compiled), guide.cursor.root

    gc.disable()
    try:
        (*first, first_root), (*last, last_root) = serve(0), serve(1)
        assert [ref() for ref in first] == [None, None] and all(ref() for ref in last)
        assert first_root.body is EMPTY and last_root.body is not EMPTY
    finally:
        gc.enable()
