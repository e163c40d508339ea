"""Every capability that an engine declares, shown by a text that it accepts and one that it rejects."""

import json
from importlib.resources import files
from string import ascii_letters
from typing import get_args

import pytest
from raw_tokenizer import RawTokenizer
from support import MODEL, STRING, Guided

from vllm_guided_plugin import ConstraintError, Settings
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.engines import ENGINES
from vllm_guided_plugin.engines.base import FEATURES
from vllm_guided_plugin.vocabulary import Family, Vocabulary

COUNTED_TAG = {"format": {"type": "tag", "begin": "(", "content": {"type": "any_text", "max_tokens": 2}, "end": ")"}}
KEYWORDS = " | ".join(f'"no{letter}"' for letter in ascii_letters)
PROOFS = {
    "terminals": ("regex", "a|ab+é", "abbé", "ab"),
    "intersection": ("regex", "(?!ab)(?=.*b)[ab]{2}", "bb", "ab"),
    "many searches": ("regex", "(?s)(?=.*aa)(?=.*ab)(?!.*ba)(?!.*cc)(?!.*bb)[abc]{3}", "aab", "aba"),
    "recursion": ("grammar", 'root ::= "(" root ")" | "x"', "((x))", "((x)"),
    "overlapping terminals": ("grammar", 'start: W "ing"\nW: /[a-z]+/', "singing", "sang"),
    "deep terminals": ("regex", "(2|1" * 86 + ")?" * 86, "112", "21"),
    "lexer": ("grammar", f'start: "(" start ")" | ({KEYWORDS}) NAME\nNAME: /[a-z]+/\n%ignore " "', "(not a)", "(nota)"),
    "llguidance's dialect": ("grammar", 'start: t %json {"type": "integer"}\nt[lazy]: /.*:/', "a:1", "a:b:1"),
    "xgrammar's dialect": (
        "grammar",
        'root ::= TagDispatch(("<", r), loop_after_dispatch=false)\nr ::= "1"',
        "a<1",
        "a<2",
    ),
    "xgrammar's tags": ("structural_tag", COUNTED_TAG, "(x)", "x"),
}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_enforces_what_it_declares_and_gets_nothing_else(name, feature, deep_recursion):
    kind, constraint, accepted, rejected = PROOFS[feature]
    if feature in ENGINES[name].features:
        guided = Guided(kind, constraint, name)
        assert guided.plan.engine == name and guided.accepts(accepted) and not guided.accepts(rejected)
        return
    if feature == "overlapping terminals":
        # Without recursion the grammar is one terminal, which any engine takes.
        constraint = constraint.replace("start:", 'start: "(" start ")" |')
    if feature == "lexer":
        # The others get the grammar with its separators written out.
        guided = Guided(kind, constraint, "xgrammar")
        assert not guided.plan.traits.is_greedy and guided.accepts(accepted) and not guided.accepts(rejected)
        return
    with pytest.raises(ConstraintError, match=FEATURES[feature]):
        Guided(kind, constraint, name)


def load(family):
    from transformers import AutoTokenizer, LlamaTokenizer
    from vllm.tokenizers.mistral import MistralTokenizer

    data = files("mistral_common") / "data"
    if family == "tiktoken":
        return RawTokenizer()
    if family == "byte-level BPE":
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        tokenizer.add_tokens(["<tool_call>", "né e"])
        return tokenizer
    name = "tekken_240911.json" if family == "Tekken" else "tokenizer.model.v1"
    folder = load.folder / family
    folder.mkdir()
    if family == "SentencePiece by transformers":
        (folder / "tokenizer.model").write_bytes((data / name).read_bytes())
        return LlamaTokenizer.from_pretrained(folder)
    (folder / ("tekken.json" if family == "Tekken" else name)).write_bytes((data / name).read_bytes())
    return MistralTokenizer.from_pretrained(str(folder))


@pytest.fixture(scope="module", params=[*get_args(Family), "SentencePiece by transformers"])
def tokenizer(request, tmp_path_factory):
    load.folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer = load(request.param)
    vocabulary = Vocabulary.of(tokenizer, len(tokenizer) + 45)
    assert request.param.startswith(vocabulary.family)
    return tokenizer, vocabulary


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.slow
def test_an_engine_works_with_each_tokenizer_that_it_declares(name, tokenizer):
    tokenizer, vocabulary = tokenizer
    assert vocabulary.family in ENGINES[name].tokenizers
    guided = Guided("regex", " ?(?:<tool_call>|né e)🦊[^x]", name, vocabulary)
    for text, expected in [("<tool_call>🦊!", True), ("né e🦊\n", True), ("<tool_call>🦊x", False)]:
        assert guided.open().accept([*tokenizer.encode(text, add_special_tokens=False), vocabulary.eos]) is expected


@pytest.mark.parametrize("name", ["native", "guidance", "xgrammar"])
def test_special_and_padding_tokens_never_count_as_text(name, tokenizer):
    tokenizer, vocabulary = tokenizer
    guided = Guided("json", STRING, name, vocabulary)
    mask = guided.after('"a').mask()
    assert vocabulary.special and len(guided.allowed(mask)) > 25_000
    assert not any(
        allows(mask, token) for token in [*vocabulary.special.values(), *range(len(tokenizer), 8 * len(mask))]
    )
    for seed in range(3):
        assert isinstance(json.loads(guided.walk(seed)), str)


def test_a_request_s_engine_is_a_preference_and_the_server_s_is_pinned():
    recursive = 'root ::= "(" root ")" | "x"'
    assert Guided("regex", "a+", decoding_backend="outlines").plan.engine == "outlines"
    plan = Guided("grammar", recursive, decoding_backend="outlines").plan
    assert plan.engine == "guidance" and plan.passed_over.keys() == {"outlines"}
    assert "recursive" in plan.passed_over["outlines"]
    pinned = Settings(backend="outlines")
    assert Guided("grammar", recursive, settings=pinned, decoding_backend="xgrammar").plan.engine == "xgrammar"
    for settings, options in [(pinned, {}), (Settings(disable_fallback=True), {"decoding_backend": "outlines"})]:
        with pytest.raises(ConstraintError, match="no other engine may be used"):
            Guided("grammar", recursive, settings=settings, **options)


def test_outlines_gets_no_automaton_that_would_explode():
    plan = Guided("regex", "[ab]*a[ab]{30}", decoding_backend="outlines").plan
    assert plan.engine == "guidance" and "too long" in plan.passed_over["outlines"]
