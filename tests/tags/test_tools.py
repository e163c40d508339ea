"""Each tool's schema is a document of its own, in every style, and only a strict tool is ever refused."""

import json
import random

import pytest
from call_formats import FORMATS, written
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_tools import mcp_tools
from parsers import Served, function
from support import INTEGER, STRING, Guided, is_valid, record

from vllm_guided_plugin import ConstraintError
from vllm_guided_plugin.constraint import LENIENT_TOOLS, Constraint

MARKUP_STYLES = ["qwen3_coder", "mimo", "glm47", "hy_v4", "minimax_m2", "deepseek_v32", "deepseek_v41", "kimi_k3"]
STYLES = [*MARKUP_STYLES, "hermes", "xlam", "mistral", "openai", "gemma4", "pythonic"]
FORCED = {"tool_choice": "required", "parallel_tool_calls": False}
# Pieces of source code, and of every style's markup.
PIECES = ["#include <functional>", "k < parameters.length", "<parameter", "</div>", "    ", "\t", "\n", "&amp;", "\\n"]
PIECES += ['"', "<invoke", "</", ">", "=", "function", "parameter", "<", "é", "null", "1", "x", "<function", "{}"]
PIECES += ["</parameter>", "</invoke>", "< / parameter >", "<parameter name=", "</function>"]
PATCH = """start: "*** Begin Patch" LF hunk+ "*** End Patch" LF?
hunk: "*** Add File: " /(.+)/ LF ("+" /(.*)/ LF)+ | "*** Delete File: " /(.+)/ LF
%import common.LF
"""
NESTED = """start: item+
item: NAME | STRING | "(" start ")" | NAME "<" NAME "=" NAME
NAME: /[a-z]+;/
STRING: /"[^"]*"/
"""


@pytest.mark.parametrize("parser", STYLES)
def test_120_tools_of_mcp_servers_are_served_with_arguments_in_any_order(parser):
    tools = mcp_tools()
    served = Served(parser, [function(name, schema, strict=True) for name, (schema, _) in tools.items()], **FORCED)
    # An author has no `type`, so in XML without types it may be a string or an object, which must not look alike.
    assert served.plan.engine == "native" and not served.plan.dropped
    assert all(note.place.endswith("/author") and "a string here" in note.reason for note in served.plan.narrowed)
    for name in random.Random(parser).sample(sorted(tools), 10):
        schema, arguments = tools[name]
        assert is_valid(schema, arguments) and served.accepts(written(parser, name, arguments)), (name, arguments)
        for missing in schema["required"][:1]:
            assert not served.accepts(written(parser, name, {k: v for k, v in arguments.items() if k != missing}))


@pytest.mark.parametrize("parser", [*MARKUP_STYLES, "gemma4", "pythonic"])
@pytest.mark.parametrize("string", [STRING, STRING | {"minLength": 1, "maxLength": 300}])
def test_source_code_is_allowed_and_read_back_unless_it_holds_the_end_of_its_element(parser, string):
    served = Served(parser, [function("edit", record(code=string, then=STRING))], **FORCED)

    @settings(max_examples=40)
    @given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
    def check(code):
        arguments = {"code": code, "then": "end"}
        text, end = written(parser, "edit", arguments), FORMATS[parser].unwritable
        assert served.accepts(text) == (end is None or end not in code), code
        if served.accepts(text):
            assert served.calls_in(text) == [("edit", arguments)] and served.streamed_arguments(text) == arguments

    check()


@pytest.mark.parametrize("parser", MARKUP_STYLES)
def test_free_keys_do_not_repeat(parser):
    served = Served(parser, [function("f", {"properties": {"a": STRING}, "additionalProperties": STRING})], **FORCED)
    text = written(parser, "f", {"ab": "1", "a": "2", "abc": "3", "b": "4", "LAST": "5"})
    assert served.accepts(text) and served.accepts(text.replace("LAST", "abd"))
    assert not any(served.accepts(text.replace("LAST", key)) for key in ("a", "ab", "abc", "b"))
    # Every token that the mask allows can be taken, so none of them finishes a repeat.
    start = served.encode(text.partition("LAST")[0] + "ab")
    matcher = served.guided.open()
    assert matcher.accept(start)
    for token in served.guided.allowed(matcher.mask()):
        assert (
            served.vocabulary.tokens[token].decode().replace("_", "a").replace(".", "a").replace("-", "a")[:1].isalnum()
        )


@pytest.mark.parametrize("parser", ["xlam", "pythonic", "gemma4", "hermes", "qwen3_coder"])
def test_each_tool_is_a_document_of_its_own(parser):
    tree = {"properties": {"n": {"$ref": "#/definitions/x"}, "child": {"$ref": "#"}}, "definitions": {"x": INTEGER}}
    tree["type"] = "object"
    first, second = (record(v={"$ref": "#/$defs/v"}) | {"$defs": {"v": {"const": n}}} for n in (1, 2))
    served = Served(parser, [function("tree", tree), function("one", first), function("two", second)], **FORCED)
    assert served.plan.fidelity == "exact" and served.request.tools[1].function.parameters == first
    for name, arguments, is_allowed in [
        ("tree", {"child": {"n": 1}}, True),
        ("tree", {"child": {"n": "a"}}, False),
        ("one", {"v": 1}, True),
        ("two", {"v": 2}, True),
        ("two", {"v": 1}, False),
    ]:
        assert served.accepts(written(parser, name, arguments)) is is_allowed


@pytest.mark.parametrize("parser", ["xlam", "hermes", "mistral"])
@pytest.mark.parametrize("parameters", [None, {}, {"properties": {"a": INTEGER}}])
def test_arguments_are_always_an_object(parser, parameters):
    served = Served(parser, [function("f", parameters)], **FORCED)
    assert served.accepts(written(parser, "f", {"a": 1}))
    assert not any(served.accepts(written(parser, "f", value)) for value in ([], "a", 1, None))


@pytest.mark.parametrize("parser", ["xlam", "gemma4", "glm47"])
@pytest.mark.parametrize(
    ("odd", "keyword"),
    [
        ({"type": "string", "pattern": "(?>a)"}, "pattern"),
        ({"type": "text"}, "type"),
        ({"type": "string", "enum": []}, "enum"),
        ({"type": "string", "maxLength": "many"}, "maxLength"),
        ({"$ref": "#/$defs/missing"}, "$ref"),
        ({"type": "string", "minLength": 3, "maxLength": 2}, "maxLength"),
        (
            {"type": "string", "pattern": "^(?=.*aa)(?=.*bb)(?=.*cc)(?=.*dd)(?=.*ee)(?=.*ff)(?=.*gg)(?=.*hh)(?=.*ii)"},
            "pattern",
        ),
    ],
)
def test_an_odd_keyword_refuses_a_strict_tool_and_is_all_that_another_loses(parser, odd, keyword):
    def served(**strict):
        # A name that is also a word of the markup must not be taken for the owner of the next schema.
        tools = [
            function("name", record(n=INTEGER), strict=not strict),
            function("b", record(n=INTEGER, x=odd), **strict),
        ]
        return Served(parser, tools, **FORCED)

    with pytest.raises(ConstraintError, match="tool 'b', #/properties/x"):
        served(strict=True)
    lenient = served()
    assert [note.place.partition(", line")[0] for note in lenient.plan.dropped] == [
        f"tool 'b', #/properties/x/{keyword}"
    ]
    assert lenient.accepts(written(parser, "b", {"n": 1, "x": "abc"}))
    assert not any(lenient.accepts(written(parser, "b", wrong)) for wrong in ({"n": "a", "x": "abc"}, {"n": 1}))


def test_no_client_can_make_its_own_constraint_lenient():
    odd = {"type": "string", "pattern": "(?>a)"}
    with pytest.raises(ConstraintError):
        Guided("json", odd | {"x-guided-tools": {"f": False}})
    assert Constraint.of("structural_tag", "{}", json.loads(json.dumps({LENIENT_TOOLS: [0]}))).lenient_tools == ()
    with pytest.raises(ConstraintError):
        wanted = {"type": "json_schema", "json_schema": {"name": "f", "schema": odd}}
        Served("hermes", [function("f", odd)], response_format=wanted)


def custom(syntax, definition):
    grammar = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    return {"type": "custom", "custom": {"name": "f", "format": grammar}}


@pytest.mark.parametrize("parser", STYLES)
@pytest.mark.parametrize(
    ("tool", "valid", "invalid"),
    [
        (custom("regex", r'say "[a-zé\\]{3}"\n\d+'), 'say "é\\b"\n12', 'say "abc" 12'),
        (
            custom("lark", PATCH),
            '*** Begin Patch\n*** Add File: a.c\n+\tputs("<a>\\n");\n+\n*** End Patch\n',
            "*** End Patch",
        ),
        (custom("lark", NESTED), 'a;(("\\ é\n")b;<c;=d;)', '(a;"'),
    ],
)
def test_a_custom_tool_s_input_meets_its_grammar_once_decoded(parser, tool, valid, invalid):
    served = Served(parser, [tool, function("g", record(n=INTEGER))], **FORCED)
    for text in (valid, invalid):
        # In Python's style a recursive grammar takes double quotes only, and `repr` may choose single ones.
        in_python = f"[f(input={json.dumps(text, ensure_ascii=False)})]"
        assert served.accepts(in_python if parser == "pythonic" else written(parser, "f", {"input": text})) is (
            text == valid
        )
    assert "must match" in served.request.tools[0].function.description


@pytest.mark.parametrize("parser", ["hermes", "qwen3_coder", "minimax_m2"])
def test_no_input_of_a_recursive_grammar_spells_markup_across_its_terminals(parser):
    import lark

    grammar = 'start: ("<" | "/" | WORD | ">" | "(" start ")")+\nWORD: "parameter" | "function" | "invoke" | "x"'
    served = Served(parser, [custom("lark", grammar)], options={"finish": "close"}, **FORCED)
    assert served.accepts(written(parser, "f", {"input": "(</x>)"}))
    assert served.accepts(written(parser, "f", {"input": "</parameter>"})) is (parser == "hermes")
    for seed in range(10):
        [(_, arguments)] = served.calls_in(served.guided.closed_output(seed, 80))
        assert lark.Lark(grammar).parse(arguments["input"])


QUOTE = STRING | {"x-guided-quote": True}
SOURCE = 'It\'s "Zoë" \\ 😀\n<b>x</b> </parameter> </arg_value> <|"|> null'


@pytest.mark.parametrize("parser", [*MARKUP_STYLES, "hermes", "gemma4", "pythonic"])
def test_an_argument_can_quote_in_every_style(parser):
    schema = record(quote={"anyOf": [QUOTE | {"minLength": 2}, {"type": "null"}]}, then=STRING)
    served = Served(parser, [function("cite", schema, strict=True)], options={"source": SOURCE}, **FORCED)
    for quote in ['It\'s "Zoë" \\ 😀\n<b>x', "\n<", "</paramet", None]:
        text = written(parser, "cite", arguments := {"quote": quote, "then": "anything"})
        assert served.accepts(text) and served.calls_in(text) == [("cite", arguments)], quote
    for quote in ["Zoe", "x</b>  ", "Z", FORMATS[parser].unwritable or ""]:
        assert not served.accepts(written(parser, "cite", {"quote": quote, "then": ""})), quote


@pytest.mark.parametrize("parser", ["qwen3_coder", "glm47", "gemma4", "pythonic"])
def test_random_quotes_are_read_back_as_pieces_of_the_source(parser):
    tools, options = [function("cite", record(quote=QUOTE), strict=True)], {"source": SOURCE, "finish": "close"}
    served = Served(parser, tools, options=options, **FORCED)
    for seed in range(5):
        text = served.guided.closed_output(seed, 60)
        ((_, arguments),) = served.calls_in(text)
        assert arguments["quote"] in SOURCE and arguments["quote"], text
