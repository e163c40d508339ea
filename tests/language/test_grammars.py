import itertools

import lark
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import ARITHMETIC, Guided

from vllm_guided_plugin import ConstraintError

TEXTS = ["".join(text) for size in range(5) for text in itertools.product("ab ", repeat=size)]
TERMINALS = ['"a"', '"b"', '"ab"', '" "', "/a+/", "/[ab]+/", "/a|ab/", "/a[ab]*?b/", "/b(?!a)/", "/(?<!a)b/", "/ ?a/"]
TERMINALS += [r"/\bab\b/", '"a b"', "/a(?=b)/", "/a+(?= *[ab])/", "/b(?= )/", "/(?<=a)b/", r"/a\B/"]
IGNORES = ["", "", '%ignore " "', "%ignore / +/", "%ignore /b+/", '%ignore " "\n%ignore /ba*/']


def bodies(atoms):
    def extend(inner):
        return st.one_of(
            st.lists(inner, min_size=2, max_size=3).map(" ".join),
            st.lists(inner, min_size=2, max_size=3).map(lambda parts: f"({' | '.join(parts)})"),
            st.builds("({}){}".format, inner, st.sampled_from("*+?")),
        )

    return st.recursive(st.sampled_from(atoms), extend, max_leaves=5)


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    return True


def earley(source):
    return lark.Lark(source, lexer="dynamic_complete", ambiguity="forest")


def compare(source, parser, engines=("native", "guidance", "xgrammar", "outlines")):
    """Both directions for an exact plan, and one for a narrowed one, on every engine that claims the grammar."""
    language, served = {text for text in TEXTS if parses(parser, text)}, []
    for engine in engines:
        try:
            guided = Guided("grammar", source, engine)
        except ConstraintError as error:
            assert error.cause == "unsupported" or (error.cause == "unsatisfiable" and not language), error
            continue
        served.append(engine)
        accepted = {text for text in TEXTS if guided.accepts(text)}
        assert accepted == language if guided.plan.fidelity == "exact" else accepted <= language, engine
        assert all(parses(parser, text) for text in guided.outputs(3, limit=12))
    return served


@given(bodies([*TERMINALS, "x", "x", "start"]), bodies([*TERMINALS, "x"]), st.sampled_from(IGNORES))
def test_lark_grammars_agree_with_lark(start, inner, ignore):
    source = f"start: {start}\nx: {inner}\n{ignore}\n"
    try:
        parser = earley(source)
    except lark.GrammarError:
        assume(False)
    compare(source, parser)


LITERALS = ['"a"', '"b"', '"ab"', '" "', "[ab]"]


@given(bodies([*LITERALS, "x", "x", "root"]), bodies([*LITERALS, "x"]))
def test_gbnf_grammars_agree_with_lark(root, inner):
    try:
        parser = earley(f"start: root\nroot: {root}\nx: {inner}\n".replace("[ab]", "/[ab]/"))
    except lark.GrammarError:
        assume(False)
    served = compare(f"root ::= {root}\nx ::= {inner}\n", parser)
    assert not served or "xgrammar" in served


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        (ARITHMETIC, ["1+2*(3-.5)", "-1e3"], ["1+", "(1"]),
        (
            'start: NAME "=" INT\n%import common (INT, WS)\n%import common.CNAME -> NAME\n%ignore WS',
            [" a = 1 "],
            ["1=a"],
        ),
        ('start: "a"+\n%import unicode.WS\n%ignore WS', ["a\xa0a"], ["b"]),
        ('start: list{"x", ","}\nlist{item, sep}: item (sep item)*', ["x,x"], ["x,"]),
        ('start: D~2..3 "go"i\nD.2: "0".."7"', ["01GO", "017go"], ["0go", "08go"]),
        ('start: pet\npet: "cat"\n%extend pet: "owl"', ["cat", "owl"], ["cow"]),
        ('start: pet\npet: "cat"\n%override pet: "owl"', ["owl"], ["cat"]),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", ['"a\\"b"', '""', '"\\\\"'], ['"a"b"', '"a\\"']),
        ('start: "a" "b"\n%import common (SH_COMMENT, WS)\n%ignore SH_COMMENT\n%ignore WS', ["a#x\nb#"], ["a#xb"]),
        ('start: "a" "b"\n%import common.C_COMMENT\n%ignore C_COMMENT', ["a/* */b"], ["a/**/*/b"]),
        ('start: NAME " ::= " NAME\nNAME: /[a-z]+/', ["a ::= b"], ["a = b"]),
        ('\ufeffstart: x "!"\r\nx: "yes"\r\n  | "no"\r\n', ["no!"], ["no"]),
    ],
)
def test_lark_syntax(source, accepted, rejected):
    guided, parser = Guided("grammar", source), earley(source.removeprefix("\ufeff"))
    assert all(guided.accepts(text) and parses(parser, text) for text in accepted)
    assert not any(guided.accepts(text) or parses(parser, text) for text in rejected)


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        ('root ::= "red"\n  | "green"\n  | "blue"', ["blue"], ["", "pink"]),
        ('root ::=\n  "a" |\n  "b" |\n', ["a", ""], ["ab"]),
        ('# colours: two\n  root ::= tag-name # the tag\n  tag-name ::= "#" [a-z]{2,3}', ["#ab"], ["#a"]),
        ('root ::= "<" .{1,} ">" [^\\[\\]"\\\\-]', ["<é\n>x"], ["<>x", "<a>]", "<a>-"]),
        ('root ::= "\\x41\\u00e9\\U0001F600\\n" [\\t-\\r]', ["Aé😀\n\v"], ["Aé"]),
        ('root ::= (("a" b)) (= "")\nb ::= "" | ("b"{1, -1})', ["a", "abb"], ["b"]),
        ('\ufeffroot ::= x "!"\r\nx ::= "yes" | "no"\r\n', ["yes!"], ["yes"]),
        ('root ::= "a" | "b" never\nnever ::= "c" never', ["a"], ["b", "bc"]),
    ],
)
def test_gbnf_syntax(source, accepted, rejected):
    guided = Guided("grammar", source)
    assert all(map(guided.accepts, accepted)) and not any(map(guided.accepts, rejected))
    assert guided.outputs(5, favourites=">>>>x")


def test_a_greedy_lexer_gets_only_grammars_that_it_cannot_change():
    assert Guided("grammar", ARITHMETIC).plan.engine == "guidance"
    guided = Guided("grammar", 'start: WORD "ing" | "(" start ")"\nWORD: /[a-z]+/')
    assert guided.plan.engine == "native" and "greedy" in guided.plan.passed_over["guidance"]
    assert guided.accepts("(singing)")


@pytest.mark.parametrize("ignore", ["", '%ignore " "'])
def test_a_declared_terminal_costs_only_its_own_alternatives(ignore):
    guided = Guided("grammar", f'start: "(" (start | MARK)? ")"\n%declare MARK UNUSED\n{ignore}')
    assert ["MARK" in note.reason for note in guided.plan.narrowed] == [True]
    assert guided.accepts("(())") and not guided.accepts("(MARK)")


def test_a_terminal_that_needs_a_certain_text_before_it_is_not_lost_in_silence():
    guided = Guided("grammar", 'start: "a" B | "c"\nB: /(?<=a)b/')
    assert [note.place for note in guided.plan.narrowed] == ["line 2, column 1"] and guided.accepts("c")


def test_a_look_ahead_past_a_terminal_s_edge_is_narrowed():
    source = 'start: NAME ("f" | "!")\nNAME: /(?!if)[a-z]/'
    guided = Guided("grammar", source)
    assert [note.place for note in guided.plan.narrowed] == ["line 2, column 1"]
    assert guided.accepts("af") and not guided.accepts("if") and not parses(earley(source), "if")


@pytest.mark.parametrize(
    ("source", "place", "words"),
    [
        ("start: A\n%declare A", "line 2, column 1", "%declare"),
        ('start: "a" [INDENT start DEDENT]\n%declare INDENT DEDENT', "line 2, column 1", "blocks need"),
        ("start: A\n%import .secrets.A", "line 2, column 10", "reads no files"),
        ("start: A\n%import secrets.A", "line 2, column 9", "reads no files"),
        ('start: "a"\n  b: (', "line 2", "invalid Lark"),
        ('start: "a" missing', "line 1, column 12", "missing"),
        ('root ::= "a"\nb ::= c', "line 2, column 7", "not defined"),
        ('root ::= "a', "line 1, column 10", "missing"),
        ('main ::= "a"', "line 1, column 1", "root"),
        ('root ::= "a" root', "line 1", "never finish"),
        ('start: "a" start', "line 1", "never finish"),
        ('start: "a" | "b\nx: "c"', "line 1, column 14", "not closed"),
        ("start: 'a'", "line 1, column 8", "double quotes"),
        ('<digit> ::= "0" | "1"', "line 1, column 1", "textbook BNF"),
        ("root ::= <[99999]>", "line 1, column 10", "no token"),
        ('start: "a"\n  %json {"type": 5', "line 1", "guidance"),
    ],
)
def test_refusals_name_the_place(source, place, words):
    with pytest.raises(ConstraintError, match=words) as refusal:
        Guided("grammar", source)
    assert refusal.value.place.startswith(place) and refusal.value.reason.endswith("^")


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        ('start: "item" ("s" | "") /[\\x{41}\\x{2e}]/', ["itemA", "items."], ["itemss", "itemx"]),
        ('root ::= "n=" <[55]>', ["n=7"], ["n=8"]),
        ("root ::= !<[46]>+ <[46]>", ["a b."], [".", "a.b."]),
        ("root ::= !<[46]>", ["a"], [".", "ab"]),
    ],
)
def test_what_other_engines_dialects_add(source, accepted, rejected):
    guided = Guided("grammar", source)
    assert all(map(guided.accepts, accepted)) and not any(map(guided.accepts, rejected))


def test_a_reference_to_a_special_token_takes_that_token_and_not_its_name():
    guided = Guided("grammar", "root ::= <|call|> !<|sep|>* <|sep|> .")
    call, separator, eos = (guided.vocabulary.special[name] for name in ("<|call|>", "<|sep|>", "<eos>"))
    assert guided.open().accept([call, *b"some text", separator, *b"x", eos])
    assert not guided.open().accept([call, separator, separator]) and not guided.open().accept([*b"<"])


@pytest.mark.parametrize(
    "source",
    [
        'root ::= a\na ::= b "x" | "y"\nb ::= a "z" | c? b "w" | ""\nc ::= "(" root ")" | ""',
        'root ::= node+\nnode ::= [^<]+ | "<b>" node+ "</b>"',
        'root ::= root root | "(" root ")" | "x"',
    ],
)
def test_any_recursive_grammar_is_cached_closed_and_known_to_be_whole(source):
    guided = Guided("grammar", source, finish="close")
    for seed in range(8):
        text = guided.closed_output(seed, guided.plan.traits.fewest_tokens + 1 + 3 * seed)
        assert guided.follow(text).is_whole and guided.accepts(text)
        misses = guided.masker.misses
        assert guided.accepts(text) and guided.masker.misses == misses
    assert not guided.follow("(" if "(" in source else "<b>").is_whole


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        (
            'start: N (OP N)*\nOP: "+" | "*" | "mod"\nN: /[a-z]+|[0-9]+/\n%ignore " "',
            ["price*2", "a mod 3"],
            ["a mod3"],
        ),
        ('start: "a" DOC?\nDOC: /<(?P<t>[A-Z]+)\\n[a-z]*?(?P=t)/\n%ignore " "', ["a", "a <B\nhiB"], ["a <A\nhiB"]),
        ('start: "a" ODD?\nODD: /(b+)b?\\1/\n%ignore " "', ["a"], ["a b"]),
        ("start: N W N\nW: /\\bIF\\b/\nN: /[a-z]+/\n%ignore /[ \\n]/\n%ignore /--[^\\n]*/", ["a --b\nIF c"], ["aIF c"]),
        ('start: F "(" N ")" | N\nF: /[a-z]+(?=\\()/\nN: /[0-9]/\n%ignore " "', ["f( 1 )"], ["f (1)"]),
        (
            'start: SIDE "join" N\nSIDE: /left(?=\\s+join\\b)/\nN: /[a-z]/\n%ignore " "',
            ["left  join a"],
            ["leftjoin a"],
        ),
        ('start: N "-" N | NEG (N | ".5")\nNEG: /-(?![.])/\nN: /[a-z]+/\n%ignore " "', ["a-b", "- a", "- .5"], ["-.5"]),
        ('start: (N | F) ("+" | "." | "-") N\nF: /[+-]?[0-9][.](?![.])/\nN: /[a-z]+/\n%ignore " "', ["a+b"], ["1..b"]),
        ('start: A "b" | "c"\nA: /a(?=b)/', ["ab", "c"], ["a"]),
        ("start: W N\nW: /\\bIF\\b/\nN: /[a-z]+/\n%ignore / /\n%ignore /#.*(\\n|$)/", ["IF #b\n c"], ["IFc"]),
        ("start: W N\nW: /\\bIF\\b/\nN: /[a-z]+/\n%ignore / /\n%ignore /{[a-z]*};*/", ["IF {b}; c"], ["IFc"]),
        ('start: "=" "=" "a" | "==" "b" | "(" start ")"\n%ignore " "', ["==a", "(==b)"], ["= =b"]),
    ],
)
def test_one_terminal_s_needs_take_nothing_from_the_others(source, accepted, rejected):
    guided, parser = Guided("grammar", source), lark.Lark(source)
    assert all(parser.parse(text) and guided.accepts(text) for text in accepted)
    assert not any(map(guided.accepts, rejected))


@pytest.mark.parametrize(
    "grammar", ["root ::= ^", 'root ::= "a" missing', "start: A\nA: /(?P=x)^/", "start: A\nA: /a(?R)/", "start: b"]
)
def test_a_refusal_has_one_caret_under_its_place(grammar):
    with pytest.raises(ConstraintError) as refusal:
        Guided("grammar", grammar)
    assert [line.strip() for line in refusal.value.reason.splitlines()].count("^") == 1
