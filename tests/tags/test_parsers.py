"""Random walks through the masks for each of vLLM's tool parsers, whose calls must then validate as they are read."""

import json
import re

import pytest
from call_formats import written
from parsers import VLLM, Served, function, stand_in
from support import STRING, Guided, is_valid, record

from vllm_guided_plugin import ConstraintError

SCHEMA = record(
    n={"type": "integer", "multipleOf": 5, "minimum": 1, "maximum": 99},
    slug={"type": "string", "pattern": "^[a-z]+$", "maxLength": 4},
    note={"type": "string", "minLength": 1, "maxLength": 6},
    maybe={"anyOf": [{"enum": ["x", "y"]}, {"type": "null"}]},
    flag={"type": "boolean"},
    either={"type": ["string", "integer"], "maxLength": 2, "minimum": 500, "maximum": 509},
    days={"type": "array", "items": {"enum": ["mon", "tue"]}, "uniqueItems": True},
    spot=record(row={"type": "boolean"}),
)
TOOLS = {"act": SCHEMA, "act_again": record(text=STRING | {"maxLength": 3})}
FUNCTIONS = [function(name, schema) for name, schema in TOOLS.items()]
FAVOURITES = '"",:}]{[<>/\n15a'
PARSERS = """deepseek_v3 deepseek_v31 deepseek_v32 deepseek_v4 deepseek_v41 glm45 glm47 hermes hy_v4 kimi_k2 kimi_k3
ling3 llama3_json llama4_json longcat mimo minimax_m2 plamo3 qwen3_coder qwen3_xml step3p5
granite_toolcall_parser qwen3_json ripple step5 xlam gemma4 pythonic llama4_pythonic mistral"""
PARSERS += " ergo qwen4" * (VLLM >= (0, 36))


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "act"}}])
@pytest.mark.parametrize("name", PARSERS.split())
def test_extracted_arguments_validate(name, choice):
    served = Served(name, FUNCTIONS, tool_choice=choice, parallel_tool_calls=False)
    texts = served.guided.outputs(6, limit=600, favourites=FAVOURITES)
    assert served.plan.engine == "native" and served.plan.fidelity == "exact" and len(texts) > 2
    for text in texts:
        [(tool, arguments)] = served.calls_in(text)
        assert is_valid(TOOLS[tool], arguments), text


def test_no_parser_with_a_tag_is_forgotten():
    from vllm.tool_parsers import ToolParserManager

    names = ToolParserManager.list_registered()
    tagged = {name for name in names if ToolParserManager.get_tool_parser(name).structural_tag_model}
    assert tagged == {*PARSERS.split(), "openai"} - {"xlam", "gemma4", "pythonic", "llama4_pythonic", "mistral"}


@pytest.mark.parametrize("choice", ["required", "auto"])
def test_gpt_oss_runs_on_the_native_engine(choice):
    """Its parser reads token numbers of a vocabulary that is a download of its own, so a regex reads these calls."""
    served = Served(
        "openai", [function(name, schema, strict=True) for name, schema in TOOLS.items()], tool_choice=choice
    )
    assert (served.plan.engine, served.plan.fidelity) == ("native", "exact")
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    assert served.accepts(thought + written("openai", "act_again", {"text": "a"}))
    assert not served.accepts(thought + written("openai", "act_again", {"text": "long"}))
    assert served.accepts(thought + "<|channel|>final<|message|>Hello.") is (choice == "auto")
    texts = served.guided.outputs(10, limit=600, favourites=FAVOURITES)
    calls = [call for text in texts for call in re.findall(r"to=functions\.(\w+).*?<\|message\|>(.*})", text, re.S)]
    assert calls and all(is_valid(TOOLS[name], json.loads(arguments)) for name, arguments in calls)


def test_cohere_s_calls_are_read_by_our_compiler():
    served = Served("cohere_command3", FUNCTIONS)
    call = '<|START_ACTION|>[\n {"tool_call_id": "0", "tool_name": "act_again", "parameters": %s}\n]<|END_ACTION|>'
    assert served.calls_in(call % '{"text": "a"}') == [("act_again", {"text": "a"})]
    assert served.accepts(call % '{"text": "\\n"}') and not served.accepts(call % '{"text": "long"}')


@pytest.mark.parametrize(
    ("level", "choice", "is_enforced"),
    [
        (None, "auto", True),
        ("auto", "auto", None),
        ("parameter", "auto", True),
        ("function", "required", False),
        ("auto", "required", False),
    ],
)
def test_an_operator_s_strict_level_gets_what_it_says(level, choice, is_enforced):
    served = Served("hermes", FUNCTIONS, level, tool_choice=choice)
    if is_enforced is None:
        assert served.outputs is None
        return
    for arguments, is_allowed in [({"text": "a"}, True), ({"text": 1}, not is_enforced), (5, False)]:
        assert served.accepts(written("hermes", "act_again", arguments)) is is_allowed


@pytest.mark.parametrize("strict", [True, False])
def test_mistral_s_response_formats_are_ours(strict):
    schema = record(a=STRING, n={"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True})
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema, "strict": strict}}
    alone, with_tools = Served("mistral", response_format=wanted), Served("mistral", FUNCTIONS, response_format=wanted)
    for served in (alone, with_tools):
        assert (served.plan.engine, served.plan.fidelity) == ("native", "exact")
        assert served.accepts('\n{"a": "", "n": [2, 1]}')
        assert not any(map(served.accepts, ['{"a": ""}', '{"a": "", "n": [1, 1]}', "Hello."]))
    call = "[THINK]Hm.[/THINK]" + written("mistral", "act_again", {"text": "a"}) * 2
    assert with_tools.accepts(call) and not alone.accepts(call)


def test_mistral_s_plain_answers_may_think_and_hold_no_other_special_token():
    served = Served("mistral")
    assert served.accepts("[THINK]Hm.[/THINK]Hello.") and served.accepts("Hello.") and not served.accepts("a[INST]")


def test_a_model_is_shown_a_custom_tool_s_grammar_once():
    stand_in()
    from openai.types.responses import CustomTool
    from vllm.tool_parsers.utils import get_function_tools

    grammar = {"type": "grammar", "syntax": "regex", "definition": "[0-9]{3}"}
    [shown] = get_function_tools([CustomTool(type="custom", name="f", description="Dial.", format=grammar)])
    assert shown.description.startswith("Dial.") and shown.description.count("[0-9]{3}") == 1


def test_what_is_passed_through_is_never_called_exact():
    _, vocabulary = stand_in(is_mistral=True)
    grammar = 'start: text | <[9]> SAFE_WS? %json {"type": "integer"}\ntext: /[a-z]+/\nSAFE_WS: /[ \\t\\r\\n]+/'
    guided, marker = Guided("grammar", grammar, vocabulary=vocabulary), vocabulary.special["[TOOL_CALLS]"]
    assert guided.plan.fidelity == "best_effort" and guided.open().accept(
        [marker, *guided.tokens(" 12"), vocabulary.eos]
    )
    assert not guided.open().accept([marker, *guided.tokens("a")])


@pytest.mark.parametrize("mode", ["auto", "required"])
def test_allowed_tools_are_enforced_or_refused(mode):
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [function("act_again", None)]}}
    for parser in ("hermes", "qwen3_coder", "mistral"):
        served = Served(parser, [function("other", {}), *FUNCTIONS], tool_choice=choice)
        assert served.accepts(written(parser, "act_again", {"text": "a"})) and len(served.request.tools) == 3
        assert not served.accepts(written(parser, "other", {})) and served.accepts("Hello.") is (mode == "auto")
    if mode == "auto":
        with pytest.raises(ConstraintError, match="cannot enforce allowed_tools"):
            Served("xlam", FUNCTIONS, tool_choice=choice)


def test_a_parser_that_wants_content_does_not_make_it_of_the_reasoning():
    options = {"enable_thinking": True, "force_nonempty_content": True}
    served = Served("qwen3_coder", FUNCTIONS, reasoner="nemotron_v3", chat_template_kwargs=options)
    assert served.read("Hm.</think>\nHello") == ("Hm.", "Hello", [])


def test_a_call_that_no_mask_has_enforced_stays_text():
    served, call = Served("minimax_m2", FUNCTIONS, reasoner="minimax_m2_append_think"), written("minimax_m2", "x", {})
    _, content, calls = served.read(call)
    assert call.strip() in content and not calls
