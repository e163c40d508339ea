import gc
import json
import random
import re
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import regex
from support import INTEGER, STRING, Guided, record, small_vocabulary, tekken_vocabulary

from vllm_guided_plugin import Settings
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.language.unordered import UnorderedGroup
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.runtime import Masker
from vllm_guided_plugin.runtime.positions import Position

PERSON = record(
    name={"type": "string", "maxLength": 90},
    age={"type": "integer", "minimum": 0, "maximum": 120},
    code={"type": "string", "pattern": "^[a-z]{2}-[0-9]+$"},
    scores={"type": "array", "items": {"type": "number"}, "maxItems": 80},
    pet={"anyOf": [record(a=STRING), record(b=STRING), {"type": "null"}]},
)
CASES = [
    ("json", PERSON),
    ("json", {"type": "string", "pattern": r"^(\S+\s+){0,45}\S+$", "maxLength": 170}),
    ("grammar", 'root ::= "(" (root | [a-z ]{1,90} ",")* ")"'),
    ("regex", r"(?!ab)(\w+ ){0,9}[é🦊]{78,80}\."),
    ("choice", ["a", "ab", "abc d", "🦊"]),
]


def from_a_fresh_engine(matcher):
    """The mask with no cache, no recognizer and no rollback involved."""
    compiled = matcher.cache.compiled
    engine, inner = compiled.engine, compiled.new_matcher()
    rows = np.zeros((1, engine.row_words), np.int32)
    inner.consume(matcher.tokens)
    assert engine.fill([inner], rows) == [None]
    flags = np.unpackbits(rows.view(np.uint8), bitorder="little")
    flags[engine.vocabulary.eos] = flags[engine.end]
    return np.packbits(flags[: engine.end], bitorder="little").tobytes()


@pytest.mark.parametrize(("kind", "constraint"), CASES)
@pytest.mark.parametrize(("engine", "cache_mb"), [("guidance", 256), ("guidance", 1), ("xgrammar", 256)])
@pytest.mark.slow
def test_cached_masks_equal_the_engine_s_bit_for_bit(kind, constraint, engine, cache_mb):
    if engine == "xgrammar" and kind == "regex":
        constraint = "[a-z ]{0,90}é"
    if engine == "xgrammar" and "pattern" in constraint:
        constraint = {"type": "string", "pattern": "^[a-z ]+[.]$", "maxLength": 20}
    guided = Guided(kind, constraint, engine, tekken_vocabulary(), Settings(cache_mb=cache_mb))
    liked = [guided.tokens(c)[0] for c in '"",:}]{[01a -']
    rng = random.Random(0)
    for _ in range(6):
        matcher, checkpoints = guided.open(), []
        for _ in range(50):
            checkpoints[len(matcher.tokens) :] = [matcher.checkpoint()]
            mask = matcher.mask()
            assert mask == from_a_fresh_engine(matcher), matcher.tokens
            likely = [token for token in liked if allows(mask, token)] if rng.random() < 0.5 else []
            assert matcher.advance(rng.choice(likely or guided.allowed(mask)))
            if matcher.is_finished or rng.random() < 0.1:
                matcher.restore(rng.choice(checkpoints[-3:]))
    assert cache_mb > 1 or kind == "choice" or guided.masker.budget.evictions


@pytest.mark.parametrize("pattern", [r"(\w+\s?){1,4}", r"(.{1,3}\n?){1,3}", r"(?=.*a)(?=.*b)[a-c]{3,6}", r".*a.{2}"])
def test_masks_equal_those_of_partial_matching(pattern):
    guided, rng, oracle = Guided("regex", f"(?a){pattern}"), random.Random(0), re.compile(f"(?a){pattern}")
    letters = [*"abc \n"]
    for _ in range(300):
        text = "".join(rng.choices(letters, k=rng.randrange(12)))
        assert guided.accepts(text) == bool(oracle.fullmatch(text)), text
        if "(?=" not in pattern:
            assert guided.open().accept(list(text.encode())) == bool(regex.fullmatch(pattern, text, partial=True))


def test_a_mask_is_not_stale_after_a_rollback_onto_another_branch():
    source = 'start: "a" S "1" | "b" S "2" | "(" start ")"\nS: /"x*"/'
    guided = Guided("grammar", source, "guidance")
    matcher = guided.open()
    start = matcher.checkpoint()
    assert matcher.accept(guided.tokens('a"x')) and matcher.mask()
    matcher.restore(start)
    assert matcher.accept(guided.tokens('b"x"')) and guided.allowed(matcher.mask()) == [ord("2")]


def test_new_text_on_a_warm_schema_needs_no_new_mask():
    guided = Guided("json", record(a=STRING, n=INTEGER), vocabulary=tekken_vocabulary())
    assert guided.accepts('{"a": "first of all words", "n": 123}')
    misses = guided.masker.misses
    assert guided.accepts('{"a": "quite other and much longer text", "n": 987}')
    assert guided.masker.misses == misses


def test_one_batch_mixes_engines_and_kinds():
    constraints = [("regex", "a+", "outlines"), ("json", INTEGER, "xgrammar"), ("choice", ["x"], "guidance")]
    guideds = [Guided(*constraint) for constraint in constraints]
    guideds += [Guided("regex", f"{chr(65 + number)}z") for number in range(20)]
    masks = guideds[0].masker.masks([guided.open() for guided in guideds * 2])
    firsts = [bytes(token for token in guideds[0].allowed(mask.dense()) if token < 256) for mask in masks]
    assert firsts == [b"a", b"-0123456789", b"x", *(bytes([65 + number]) for number in range(20))] * 2


@pytest.mark.slow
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
            assert masker.budget.used < 14 << 20
        assert masker.budget.evictions > 1 and tracemalloc.get_traced_memory()[1] < 15 << 20
    finally:
        tracemalloc.stop()


def test_eviction_takes_the_coldest_plan_and_leaves_the_one_in_use():
    settings = Settings(cache_mb=4)
    hot = Guided("json", record(hot=STRING), settings=settings)
    assert hot.accepts('{"hot": "a"}')
    cache = hot.open().cache
    for number in range(20):
        assert Guided("json", record(**{f"k{number}": STRING}), "guidance", settings=settings).accepts(
            f'{{"k{number}": ""}}'
        )
        misses = hot.masker.misses
        assert hot.accepts('{"hot": "a"}') and hot.masker.misses == misses
    assert hot.masker.budget.evictions > 10 and hot.open().cache is cache


def test_measuring_a_plan_does_not_count_as_using_it():
    masker = Masker(Planner(small_vocabulary()))
    cold_cache, hot_cache = (masker.open(Guided("json", record(**{key: STRING})).plan).cache for key in ("cold", "hot"))
    budget = masker.budget
    budget.measure({cold_cache})
    budget.capacity = budget.used - 1
    budget.evict(set())
    assert budget.find(hot_cache.key) is hot_cache and budget.find(cold_cache.key) is None


def test_an_evicted_plan_is_freed():
    def serve(number):
        guided = Guided(
            "json", {"properties": {f"k{number}": {"type": "array"}}}, "guidance", settings=Settings(cache_mb=1)
        )
        assert guided.accepts(f'{{"k{number}": [1, 1, 1]}}')
        return weakref.ref(guided.open().cache.compiled)

    gc.disable()
    try:
        first, _, last = serve(0), serve(1), serve(2)
        assert first() is None and last() is not None
    finally:
        gc.enable()


def test_an_evicted_recursive_language_leaves_the_collector_nothing():
    def groups():
        return sum(type(each) is UnorderedGroup for each in gc.get_objects())

    settings = Settings(cache_mb=1)
    trees = [{"properties": {f"k{n}": {"$ref": "#"}, "z": STRING}} for n in range(12)]
    guideds = [Guided("json", tree, "guidance", settings=settings) for tree in trees]
    gc.collect()
    gc.disable()
    try:
        before = groups()
        for number, guided in enumerate(guideds):
            assert guided.accepts(f'{{"k{number}": {{"k{number}": {{"z": "{"a" * number}"}}, "z": ""}}, "z": ""}}')
        assert guided.masker.budget.evictions > 8 and groups() - before < 4
    finally:
        gc.enable()


def test_evictions_that_race_compiles_change_no_mask():
    settings, stop = Settings(cache_mb=1), threading.Event()
    guideds = [
        Guided("json", {"type": "object", "properties": {f"k{n}": INTEGER, "z": STRING}}, "guidance", settings=settings)
        for n in range(8)
    ]

    def compile_all():
        while not stop.wait(0.001):
            for guided in guideds:
                guided.open()

    with ThreadPoolExecutor(2) as pool:
        compilers = [pool.submit(compile_all) for _ in range(2)]
        try:
            for number, guided in [*enumerate(guideds)] * 5:
                assert guided.accepts(f'{{"z": "a", "k{number}": 1}}')
                assert not guided.accepts(f'{{"k{number}": 1, "k{number}": 1}}')
        finally:
            stop.set()
    assert [compiler.result() for compiler in compilers] == [None, None]
    assert guideds[0].masker.budget.evictions > 40


@pytest.mark.parametrize("key_order", ["required", "any"])
def test_the_masks_along_wrong_drafts_are_those_of_writing_them(key_order):
    """Wrong drafts spell keys of their own in an open object, for which there is a short cut."""
    schema = {"properties": {"name": STRING, "names": {"type": "integer"}, "no": False}, "required": ["name"]}
    guided = Guided("json", schema, vocabulary=tekken_vocabulary(), extra_keys="allow", key_order=key_order)
    rng, text = random.Random(0), '{"name": "a", "tea": {"x": 1, "tea": 2}, "names": 3, "teas": 4, "n": 5}'
    pieces = ["tea", "s", "name", "n", "o", '":', '"', " ", "1", ",", '","', ',"', "}", "\\", "x", '":"', '":{"']
    pieces, written = [guided.tokens(piece)[0] for piece in pieces], guided.tokens(text)
    for _ in range(1500):
        start, drafts = written[: rng.randrange(len(written))], rng.choices(pieces, k=6)
        drafted, plain = guided.open(), guided.open()
        assert drafted.accept(start) and plain.accept(start)
        masks = guided.masks_along(drafted, drafts)
        for mask, token in zip(masks, [*drafts, -1], strict=True):
            assert mask == plain.mask(), guided.text(plain.tokens)
            if not plain.advance(token):
                break
    assert any(position.stray for position in plain.cache._positions.values())


def _allocated(serve):
    gc.collect()
    tracemalloc.start()
    try:
        serve()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


WIDE = {"properties": {f"name_{n}": {"enum": [f"v{n}_{k}" for k in range(30)]} for n in range(1500)}}
WORKLOADS = {
    "many schemas": [
        ({"properties": {f"k{n}": PERSON, "z": STRING}}, f'{{"z": "a", "n{n}": [1, 2]}}') for n in range(150)
    ],
    "one large schema": [(WIDE, json.dumps({f"name_{n}": f"v{n}_7" for n in range(0, 1500, 15)}))],
    "a long string": [(STRING | {"maxLength": 90_000}, json.dumps("some more words " * 2000))],
    "deep nesting": [({}, "[" * 3000 + "]" * 3000)],
}


@pytest.mark.slow
@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_cache_s_size_is_what_python_has_allocated_for_it(workload):
    settings = Settings(cache_mb=999 + len(workload))
    Guided("json", PERSON, vocabulary=tekken_vocabulary(), settings=settings).masker.warm()
    planned = [
        (guided := Guided("json", schema, None, tekken_vocabulary(), settings, extra_keys="allow"), guided.tokens(text))
        for schema, text in WORKLOADS[workload]
    ]
    masker, before = guided.masker, guided.masker.budget.used

    def serve():
        for guided, tokens in planned:
            matcher = guided.open()
            assert matcher.accept(tokens)
            masker.budget.measure({matcher.cache})

    allocated = _allocated(serve)
    assert 0.7 < (masker.budget.used - before) / allocated < 1.6


def test_a_large_cache_is_freed_over_many_steps():
    def positions():
        return sum(type(each) is Position for each in gc.get_objects())

    guided = Guided("json", STRING | {"maxLength": 80_000}, settings=Settings(cache_mb=24))
    matcher, budget = guided.after('"'), guided.masker.budget
    while not budget.evictions:
        assert guided.masker.masks([matcher]) and matcher.advance(ord("a"))
    evicted = positions()
    for _ in range(50):
        guided.masker.masks([matcher])
    assert evicted - positions() > 2000 and matcher.accept([ord('"'), guided.vocabulary.eos])


def test_equal_masks_of_different_terminals_are_one_object():
    masks = []
    for word in ("design", "build"):
        guided = Guided("json", STRING | {"pattern": f".*{word}.*"}, vocabulary=tekken_vocabulary(), patterns="search")
        masks += guided.masker.masks([guided.after('"')])
    first, second = (mask.base for mask in masks)
    assert first == second and first is second


def test_a_pattern_with_a_far_greatest_length_takes_no_search_at_its_opening_quote():
    guided = Guided("json", STRING | {"format": "email", "maxLength": 1000}, vocabulary=tekken_vocabulary())
    matcher = guided.open()
    nodes = len(matcher.cache.arena.nodes)
    assert matcher.mask() and len(matcher.cache.arena.nodes) - nodes < 200


def test_a_token_is_followed_only_when_its_position_is_asked_for():
    guided = Guided("json", record(pending=INTEGER))
    matcher = guided.after('{"pending": ')
    before = matcher.checkpoint()
    (digit,) = guided.tokens("7")
    assert matcher.accept([digit]) and before.position.after(digit) is None
    after = matcher.checkpoint()
    assert before.position.after(digit) is after.position
    assert matcher.accept(guided.tokens("}"))
    matcher.restore(before)
    assert matcher.position is before.position and not matcher.accept(guided.tokens("}"))
