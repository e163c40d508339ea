"""Grammars of real languages, against lark, SQLite and a full-size vocabulary."""

import sqlite3
from contextlib import nullcontext
from functools import cache
from importlib.resources import files

import lark
import pytest
from lark.indenter import Indenter, PythonIndenter
from programs import LANGUAGES
from support import Guided, small_vocabulary, tekken_vocabulary

from vllm_guided_plugin import ConstraintError

pytestmark = pytest.mark.slow

WORDS = "\n%import common.CNAME -> NAME\n%import common (INT, WS)\n%ignore WS"
OUTLINE = 'start: node+\nnode: WORD _NL [_INDENT node+ _DEDENT]\n%declare _INDENT _DEDENT\n%ignore " "\n'
OUTLINE += r"_NL: /(\n[ ]*)+/" + "\nWORD: /[a-z]+/"


KEYWORDS = "\nother: " + " | ".join(f'"key{letter}word"' for letter in "abcdefghijklmnopqrstuvwxyzABCDEF") + "\n"


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        ('item: NAME JOIN NAME\nJOIN: (SIDE WS)? "join"\nSIDE: "left" | "outer"?' + WORDS, "a left  join b", "a joinb"),
        ('item: "//" /[^\\n]+/ "\\n" NAME' + WORDS, "// say it\n  then", "// say it"),
        (
            'item: "do" NAME END?\nEND: (/\\n[ ]*/ | /#[^\\n]*/)+\n%import common.CNAME -> NAME\n%ignore " "',
            "do a\ndo b # note\ndo c\n",
            "do a b\n",
        ),
    ],
)
@pytest.mark.parametrize("engine", [None, "guidance"])
def test_a_large_grammar_runs_though_its_terminals_hold_whitespace(grammar, valid, invalid, engine):
    source = 'start: (item | "(" start ")" | "!" other)+' + KEYWORDS + grammar
    guided = Guided("grammar", source, engine)
    assert lark.Lark(source, lexer="dynamic_complete").parse(valid)
    assert guided.accepts(valid) and not guided.accepts(invalid)
    assert all(map(lark.Lark(source, lexer="dynamic_complete", ambiguity="forest").parse, guided.outputs(20, limit=40)))


@pytest.mark.parametrize("engine", [None, "guidance"])
def test_whitespace_separates_words_though_one_terminal_ignores_it_and_comments(engine):
    source = 'start: ("let" NAME ";" | "{" start "}")+\nNAME: /[a-z]+/\nSKIP: /[ \\n]/ | /#[a-z ]*#/\n%ignore SKIP'
    guided = Guided("grammar", source, engine)
    assert guided.accepts("let a; {let#why not#b ;\n}") and not guided.accepts("leta;")
    assert all(map(lark.Lark(source, lexer="dynamic_complete").parse, guided.outputs(20, limit=40)))


@cache
def guided_for(name, vocabulary):
    return Guided("grammar", LANGUAGES[name][0], vocabulary=vocabulary(), finish="close")


@cache
def parser_for(name):
    if name == "Python":
        return lark.Lark(LANGUAGES[name][0], start="file_input", postlex=PythonIndenter(), lexer="basic")
    return lark.Lark(LANGUAGES[name][0], lexer="dynamic_complete", ambiguity="forest")


@pytest.mark.parametrize("name", LANGUAGES)
def test_ordinary_programs_pass(name):
    guided = guided_for(name, tekken_vocabulary)
    assert guided.plan.engine == ("guidance" if name == "Python" else "native")
    assert all(map(guided.accepts, LANGUAGES[name][1]))


@pytest.mark.parametrize("vocabulary", [small_vocabulary, tekken_vocabulary])
@pytest.mark.parametrize("name", LANGUAGES)
def test_random_programs_end_in_time_and_parse(name, vocabulary):
    guided, database = guided_for(name, vocabulary), sqlite3.connect(":memory:")
    database.execute("CREATE TABLE orders(id, customer, city, product, quantity, price, ordered_on)")
    for seed in range(12 if vocabulary is small_vocabulary else 3):
        text = guided.closed_output(seed, guided.plan.traits.fewest_tokens + (150 if name == "SQL" else 40))
        parser_for(name).parse(text)
        if name == "SQL":
            database.execute(f"EXPLAIN {text}")


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        ('start: "select" NAME ("," NAME)* "from" NAME', ["select a,b from c"], ["selecta from c", "select afrom c"]),
        ('start: "if" "(" NAME ")" NAME', ["if(a)b"], ["if(a)"]),
        ('start: type NAME\ntype: "int" | type "*"', ["int a", "int*a", "int **a"], ["inta"]),
        ('start: e\ne: NAME | e ("+" | "or") e | ("-" | "not") e', ["a+-b or not-c", "-a"], ["a orb"]),
        ('start: "(" (NAME | start)* ")"', ["(a(b)c d)"], ["(a"]),
        ('start: NAME ("NOT" | "NOT IN"i) NAME', ["a NOT b", "a not in b", "a NOT INDEX"], ["a not inb"]),
        ('start: INT ("px" | "em") "#" HEX~3\nHEX: /[0-9a-f]/', ["10px #0af"], ["10 #0af"]),
        ('start: (NAME | INT) "and" INT', ["1 and 2"], ["1and 2", "1 and2"]),
        (r"start: /\bSELECT\b/ /\w+/", ["SELECT é"], ["SELECTé", "SELECTa"]),
        ('start: NAME "/" NAME\n%import common.C_COMMENT\n%ignore C_COMMENT', ["a / b", "a/* c *// b"], []),
        ('start: "a" "b"', ["a" + " " * 64 + "b" + "\t" * 64], ["a" + " " * 65 + "b", "ab" + "\t" * 65]),
    ],
)
@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar"])
def test_words_need_a_separator_and_nothing_else_does(source, accepted, rejected, engine):
    guided = Guided("grammar", source + WORDS, engine)
    assert [text for text in accepted if not guided.accepts(text)] == []
    assert [text for text in rejected if guided.accepts(text)] == []


def test_the_plan_says_that_it_needs_separators():
    [note] = Guided("grammar", 'start: "select" NAME' + WORDS).plan.narrowed
    assert note.place == "line 4, column 1" and 'between "select" and NAME' in note.reason
    assert Guided("grammar", 'start: NAME "=" INT' + WORDS).plan.fidelity == "exact"


def test_blocks_by_indentation():
    guided = Guided("grammar", OUTLINE)
    assert guided.accepts("a\n  b\n    c\n\n  d\ne\n") and guided.accepts("a\n    b\n        c\ne\n")
    assert not any(map(guided.accepts, ["  a\n", "a\n    b\n  c\n", "a\n  b"]))
    with pytest.raises(ConstraintError, match="needs llguidance"):
        Guided("grammar", OUTLINE, "xgrammar")


class Blocks(Indenter):
    NL_type, INDENT_type, DEDENT_type, tab_len = "_NL", "_INDENT", "_DEDENT", 8
    OPEN_PAREN_types, CLOSE_PAREN_types = ["LPAR"], ["RPAR"]


SCRIPT = r"""
start: (_NL | line)*
line: NAME "=" value ("+" value)* _NL | NAME ":" _NL _INDENT line+ _DEDENT
value: NAME | TEXT | "(" value ("," value)* ")"
NAME: /[a-z]+/
TEXT: /"(?!"")[a-z]*"/
REMARK: /#[a-z ]*(\n *)+/ | /"{3}[a-z]*"{3}/
_NL: (/\n */ | REMARK)+
%declare _INDENT _DEDENT
%ignore " "
%ignore REMARK
"""


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("# one\n# two\na = b\n", True),
        ("a:  # why\n  # how\n\n  b = c # so\n  d = e\nf = g\n", True),
        ('a = ("", # first\n   b """second""")\n', True),
        ('a = ""\n', True),
        ("a = # what\nb\n", False),
        ("a = b # and\n + c\n", False),
        ("# one\n  a = b\n", False),
        ('a = ("""""x""")\n', False),
    ],
)
def test_a_comment_that_takes_in_its_line_break_is_one_outside_brackets(text, is_valid):
    parser = lark.Lark(SCRIPT, parser="lalr", postlex=Blocks())
    with nullcontext() if is_valid else pytest.raises(lark.UnexpectedInput):
        parser.parse(text)
    assert Guided("grammar", SCRIPT).accepts(text) == is_valid


def test_too_many_copies_of_blocks_are_refused_with_that_reason():
    rules = "".join(f'\nnode{n}: {" ".join(["WORD"] * 60)} "k{n}" _NL [_INDENT node+ _DEDENT]' for n in range(120))
    source = OUTLINE.replace("node: ", "node: " + "".join(f"node{n} | " for n in range(120))) + rules
    with pytest.raises(ConstraintError, match="copied for each depth") as refusal:
        Guided("grammar", source)
    assert refusal.value.cause == "limit"


@pytest.mark.parametrize("text", ["class = 1\n", "if a:\nb\n", "a = (1\n", "a = 1 +\n2\n", 'a = """\n', "a = 01\n"])
def test_what_is_not_python_does_not_pass(text):
    assert not guided_for("Python", small_vocabulary).accepts(text)


def test_lark_s_own_grammar_takes_the_grammars_that_come_with_it():
    sources = {name: (files("lark") / f"grammars/{name}.lark").read_text() for name in ("lark", "common", "unicode")}
    guided = Guided("grammar", sources["lark"], vocabulary=tekken_vocabulary())
    assert all(map(guided.accepts, [*sources.values(), "a: b? c\n  // one\n  // two\n  | d\n"]))
    assert not guided.accepts("a: b c: d\n")


TEMPLATES = (
    r"""
start: (NAME "=" value ";")+
value: NAME ("." NAME)* | "'" (CHARS | "${" value "}")* "'"
NAME: /[a-z]+/
CHARS: /((?!\$\{)[^'])+/
%ignore " "
""".replace("start: ", 'start: "!" other | ')
    + KEYWORDS
)


def test_a_terminal_that_looks_ahead_and_starts_with_anything_makes_no_sign_a_word():
    guided, text = Guided("grammar", TEMPLATES), "a=b.c;d='e $f ${g.h}!';"
    assert lark.Lark(TEMPLATES, lexer="dynamic_complete").parse(text) and guided.accepts(text)


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        ('item: NAME "\\n"' + WORDS, ["a\n b\n"], ["a \n"]),
        ('item: NAME OP NAME ";"\nOP: /\\s+in\\s+/ | "=="' + WORDS, ["a in b;", "a  in\nb ;", "a == b;"], ["a inb;"]),
        ('item: NAME "\\n"\n%import common.CNAME -> NAME\n%ignore /[ \\n]/', ["a \n", "a\n\nb\n"], ["a "]),
    ],
)
def test_a_terminal_that_starts_with_whitespace_follows_only_what_leaves_that_to_it(grammar, valid, invalid):
    source = 'start: (item | "(" start ")" | "!" other)+' + KEYWORDS + grammar
    guided, parser = Guided("grammar", source), lark.Lark(source, lexer="dynamic_complete")
    assert all(parser.parse(text) and guided.accepts(text) for text in valid)
    for text in invalid:
        with pytest.raises(lark.UnexpectedInput):
            parser.parse(text)
        assert not guided.accepts(text)
