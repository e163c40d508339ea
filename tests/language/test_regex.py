import itertools
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import Guided, tekken_vocabulary

from vllm_guided_plugin import ConstraintError
from vllm_guided_plugin.language.derivatives import matches
from vllm_guided_plugin.language.lexing import Surroundings
from vllm_guided_plugin.language.reading import Reading
from vllm_guided_plugin.readers.regex import read_pattern, read_regex, read_terminal

TEXTS = ["".join(text) for size in range(5) for text in itertools.product("ab é\n", repeat=size)]
ATOMS = ["a", "b", " ", "é", ".", "[ab]", "[^a]", r"\w", r"\W", r"\s", r"[^\W\d]", "(?i:A)", "(?s:.)", r"\n"]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?m:^)", "(?m:$)", "(?<=a)", "(?<!b)", "(?<![ab] )"]
QUANTIFIERS = ["*", "+", "?", "{2}", "{,2}", "{1,3}", "*?", "+?", "??"]


def regexes(leaves, shells=("(?:{})", "({})")):
    def extend(inner):
        return st.one_of(
            st.lists(inner, min_size=2, max_size=3).map("".join),
            st.lists(inner, min_size=2, max_size=3).map(lambda parts: f"(?:{'|'.join(parts)})"),
            st.builds("(?:{}){}".format, inner, st.sampled_from(QUANTIFIERS)),
            st.builds(str.format, st.sampled_from(shells), inner),
        )

    return st.recursive(st.sampled_from(leaves), extend, max_leaves=7)


ANY_REGEX = regexes(ATOMS * 2 + ASSERTIONS, ("({})", "(?={})", "(?!{})"))


@given(ANY_REGEX)
def test_a_regex_has_the_language_of_re(source):
    node = read_regex(source, Reading())
    assert [text for text in TEXTS if matches(node, text) != bool(re.fullmatch(source, text))] == []


@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar", "outlines"])
@given(ANY_REGEX)
def test_every_engine_s_masks_agree_with_re(engine, source):
    if engine == "outlines":
        source = f"(?a){source}"
    try:
        guided = Guided("regex", source, engine)
    except ConstraintError as error:
        assert error.cause == "unsatisfiable"
        assert not any(re.fullmatch(source, text) for text in TEXTS)
        return
    assert guided.plan.fidelity == "exact"
    assert [text for text in TEXTS[:156] if guided.accepts(text) != bool(re.fullmatch(source, text))] == []
    for text in guided.outputs(3, limit=20):
        assert re.fullmatch(source, text)


@given(regexes([atom for atom in ATOMS if atom != "."] + ["^", r"\b", "(?<=a)"], ("({})", "(?={})", "(?!{})")))
def test_a_pattern_is_an_ascii_search(source):
    source = source.replace("{,2}", "{0,2}")
    node = read_pattern(source, Reading())
    assert [text for text in TEXTS if matches(node, text) != bool(re.search(source, text, re.ASCII))] == []


@given(ANY_REGEX)
def test_a_terminal_is_what_re_match_takes_whole(source):
    try:
        node, _ = read_terminal(source, Reading(), Surroundings())
    except ConstraintError as error:
        assume(error.cause != "unsupported")
        raise
    taken = {text for text in TEXTS if (found := re.match(source, text)) and found.end() == len(text)}
    assert {text for text in TEXTS if matches(node, text)} == taken


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        (r"(['\"])[a-z]+\1", ["'a'", '"a"'], ["'a\""]),
        (r"(?P<d>[0-3])-(?P=d)", ["2-2"], ["2-3"]),
        (r"(?:([ab])\1)+", ["aabb"], ["ab"]),
        (r"(?i)([ab])\1", ["aa", "AA", "aA"], ["ab"]),
        (r"\p{Greek}+\P{L}", ["αβ1"], ["ab1", "αβγ"]),
        (r"(?x) a b # comment", ["ab"], ["a b"]),
        (r"(?i)straße|k", ["STRAßE", "\u212a"], ["strasse"]),
        (r"a*+a|b", ["b"], ["aa"]),
        (r'{"n": \d{,2}}', ['{"n": }', '{"n": ٣}'], ['{"n": 123}']),
        (r"[]a-]\x00\N{BULLET}", ["]\0•", "-\0•"], ["b\0•"]),
        (r"(?:(?!ab).)*", ["ba", "aac"], ["cab"]),
    ],
)
def test_syntax(source, accepted, rejected):
    guided = Guided("regex", source)
    assert guided.plan.fidelity == "exact"
    assert all(map(guided.accepts, accepted)) and not any(map(guided.accepts, rejected))


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        (r"^\d$", "٣", False),
        (r"^a$", "a\n", False),
        (r"^.$", "\r", False),
        (r"^[^]$", "\n", True),
        (r"^\u{1F600}\ud83d\ude00\cJ$", "😀😀\n", True),
        (r"^(?<x>[ab])\k<x>$", "bb", True),
        (r"(?<=^|,)a", "b,a", True),
    ],
)
def test_where_ecma_262_differs_from_python(source, text, expected):
    assert matches(read_pattern(source, Reading()), text) is expected


def test_a_backreference_to_a_large_group_is_narrowed():
    guided = Guided("regex", r"(\w+)=\1")
    assert [note.place for note in guided.plan.narrowed] == ["line 1, column 7"]
    assert guided.accepts("a=a") and all(re.fullmatch(r"(\w+)=\1", text) for text in guided.outputs(10))


@pytest.mark.parametrize(
    ("source", "cause", "column"),
    [
        ("ab(?>c)", "unsupported", 3),
        ("(a)?(?(1)b)", "unsupported", 5),
        (r"(a)?\1", "unsupported", 5),
        ("a(b", "malformed", 2),
        ("a**", "malformed", 3),
        ("x[z-a]", "malformed", 3),
        (r"a\q", "malformed", 2),
        (r"\p{Nope}", "malformed", 1),
    ],
)
def test_a_refusal_has_a_caret_under_the_place(source, cause, column):
    with pytest.raises(ConstraintError) as refusal:
        Guided("regex", source)
    assert (refusal.value.cause, refusal.value.place) == (cause, f"line 1, column {column}")
    assert refusal.value.reason.splitlines()[1:] == [f"    {source}", f"    {' ' * (column - 1)}^"]


@pytest.mark.parametrize("source", [r"a[^\s\S]", "(?=a)b", "a^b", r"\ud800"])
def test_an_empty_language_is_refused(source):
    with pytest.raises(ConstraintError, match="no text matches"):
        Guided("regex", source)


@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar", "outlines"])
def test_options_are_literal_and_may_be_split_inside_a_character(engine):
    options = ["", "a", "ab", "a\0b", "🦊", "C++", '6" \\ pipe', "\x7f\u2028"]
    guided = Guided("choice", options, engine, tekken_vocabulary())
    assert len(guided.tokens("🦊")) > 1
    assert all(map(guided.accepts, options)) and not any(map(guided.accepts, ["a\0", "CC", "🦋"]))
    assert set(guided.outputs(30)) <= set(options)


@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar"])
def test_ten_thousand_options(engine):
    options = [f"{number * 2654435761 % 2**32:08x}" for number in range(10_000)]
    guided = Guided("choice", options, engine)
    assert guided.accepts(options[-1]) and not guided.accepts(options[0][:-1])
    assert set(guided.outputs(10)) <= set(options)


@pytest.mark.parametrize(
    ("pattern", "accepted", "rejected"),
    [
        (
            r"https?://(www\.)?[-a-zA-Z0-9@:%._+~#=]{1,256}\.[a-zA-Z0-9()]{1,6}\b([-a-zA-Z0-9()@:%_+.~#?&/=]*)",
            "https://example.org/a?b=1",
            "https://a.()",
        ),
        (r"\b[A-Za-z0-9._%+-]{1,64}@[A-Za-z0-9.-]{1,255}\.[A-Za-z]{2,24}\b", "a.b@example.org", ".b@example.org"),
        (r"((?:ab)+)\1", "abababab", "ababab"),
    ],
)
def test_long_counts_beside_boundaries_and_endless_groups(pattern, accepted, rejected):
    guided = Guided("regex", pattern, vocabulary=tekken_vocabulary())
    assert re.fullmatch(pattern, accepted) and guided.accepts(accepted)
    assert not re.fullmatch(pattern, rejected) and not guided.accepts(rejected)
