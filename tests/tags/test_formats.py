import pytest
from support import INTEGER, STRING, Guided, record

from vllm_guided_plugin import ConstraintError
from vllm_guided_plugin.bitmasks import allows
from vllm_guided_plugin.readers.tags import arguments


def const(value):
    return {"type": "const_string", "value": value}


def schema(value, **more):
    return {"type": "json_schema", "json_schema": value, **more}


def tag(begin, content, end):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def sequence(*elements):
    return {"type": "sequence", "elements": list(elements)}


def guided_for(format, engine=None, **more):
    return Guided("structural_tag", {"type": "structural_tag", "format": format, **more}, engine)


CALL, ANY = tag("<f>", schema({"type": "integer", "multipleOf": 5}), "</f>"), {"type": "any_text"}
TRIGGERED = {"type": "triggered_tags", "triggers": ["<f"], "tags": [CALL], "excludes": ["no"]}
FORMATS = [
    (TRIGGERED, ["", "a < b<f>5</f>x<f>10</f>"], ["<f>6</f>", "<f", "<fx", "a no"]),
    (TRIGGERED | {"at_least_one": True}, ["<f>5</f>x"], ["", "x<f>5</f>"]),
    (TRIGGERED | {"stop_after_first": True}, ["x", "x<f>5</f>"], ["<f>5</f>x"]),
    ({"type": "tags_with_separator", "tags": [CALL], "separator": ","}, ["", "<f>5</f>,<f>0</f>"], ["<f>5</f>,"]),
    (sequence(tag("<t>", ANY, ["</t>", "!"]), schema(record(a=INTEGER))), ['<t>a<b!{"a": 1}'], ["<t></t>x</t>{}"]),
    ({"type": "repeat", "min": 1, "max": 2, "content": const("a")}, ["a", "aa"], ["", "aaa"]),
    ({"type": "plus", "content": {"type": "or", "elements": [const("a"), CALL]}}, ["a<f>0</f>a"], [""]),
    (sequence({"type": "regex", "pattern": "[0-9]+"}, {"type": "optional", "content": const("%")}), ["1%", "1"], ["%"]),
    (sequence({"type": "grammar", "grammar": 'root ::= "(" root ")" | "x"'}, const("!")), ["(x)!"], ["(x!"]),
    ({"type": "dispatch", "rules": [["=", const("1")]], "loop": True}, ["a=1b=1"], ["a=2"]),
    (ANY | {"max_chars": 2}, ["é!"], ["abc"]),
    (schema(STRING, excludes=["no"]), ['"on"'], ['"no"', '"\\u006eo"']),
]


@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar"])
@pytest.mark.parametrize(("format", "accepted", "rejected"), FORMATS)
def test_formats(format, accepted, rejected, engine):
    guided = guided_for(format, engine)
    assert all(map(guided.accepts, accepted)) and not any(map(guided.accepts, rejected))
    assert guided.outputs(10, favourites='<f>/50"!{}')


@pytest.mark.parametrize(("format", "accepted", "rejected"), FORMATS[:-1])
def test_xgrammar_reads_the_formats_as_we_do(format, accepted, rejected):
    import xgrammar

    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_structural_tag({"format": format})
    for text in accepted + [text for text in rejected if text != "<f>6</f>"]:
        matcher = xgrammar.GrammarMatcher(compiled)
        assert (matcher.accept_string(text) and matcher.is_completed()) == (text in accepted) or text == "<f", text


def test_the_old_form_with_guards_inside():
    structure = {"begin": "<do>", "schema": {"type": "object"}, "end": "</do>"}
    guided = Guided("structural_tag", {"structures": [structure], "triggers": ["<do"]})
    assert guided.accepts('say "<do>{"a": 1}</do>" <do>{"a": 2}</do>')
    assert not guided.accepts('<do>{"a": 1, "a": 2}</do>')


def test_text_that_a_greedy_lexer_would_overrun_is_served():
    guided = guided_for(sequence(ANY, schema(record(a=INTEGER))))
    assert guided.plan.engine == "native" and guided.accepts('so {"a": 1}')


def test_a_lexer_is_not_trusted_with_characters_that_share_their_first_byte():
    guided = Guided("grammar", 'root ::= [é]+ rest\nrest ::= "è" | "(" rest ")"')
    assert guided.accepts("ééè") and guided.accepts("é(è)")


@pytest.mark.parametrize("engine", ["native", "guidance", "xgrammar"])
def test_a_special_token_is_a_marker_and_never_text(engine):
    guided = guided_for(sequence(ANY, tag("<|sep|>", schema(STRING), "<|call|>")), engine)
    sep, call, end = (guided.vocabulary.special[name] for name in ("<|sep|>", "<|call|>", "<eos>"))
    sequence_ = guided.open([end, call])
    assert not allows(sequence_.mask(), call) and sequence_.accept([ord("a"), sep, ord('"')])
    assert not any(allows(sequence_.mask(), token) for token in (sep, call, end))
    assert sequence_.accept([ord('"'), call]) and sequence_.is_finished
    assert not guided.accepts('<|sep|>""<|call|>')


def test_a_format_that_we_cannot_lower_goes_to_xgrammar_only_if_all_of_it_is_enforced_there():
    counted = {"type": "any_text", "max_tokens": 2}
    plan = guided_for(sequence(counted, schema(record(a=INTEGER)))).plan
    assert (plan.engine, plan.fidelity) == ("xgrammar", "best_effort")
    with pytest.raises(ConstraintError) as refusal:
        guided_for(sequence(counted, CALL))
    assert refusal.value.place == "#/format/elements/1/content/json_schema/multipleOf"


def test_a_tool_is_compiled_once_however_the_list_around_it_changes(monkeypatch):
    compiled, compile_one = [], arguments._compile
    monkeypatch.setattr(arguments, "_compile", lambda *given: compiled.append(given) or compile_one(*given))
    for last in ("first", "second"):
        calls = [tag(f"<{name}>", schema(record(**{f"once_{name}": STRING})), "!") for name in ("a", "b", last)]
        assert guided_for({"type": "or", "elements": calls}).accepts(f'<{last}>{{"once_{last}": ""}}!')
    assert len(compiled) == 4
