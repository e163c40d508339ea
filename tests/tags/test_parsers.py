"""Random walks through the masks for each of vLLM's tool parsers, whose own extraction must then validate."""

import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import pytest
from support import MODEL, STRING, Guided, is_valid, record

from vllm_guided_plugin.vocabulary import Vocabulary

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
# The parsers look these up in the vocabulary. No model that has them is small enough for a test.
MARKERS = """<tool_call> </tool_call> <think> </think> <longcat_tool_call> </longcat_tool_call> <|python_tag|>
<minimax:tool_call> </minimax:tool_call> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜>
<｜tool▁call▁end｜> <｜tool▁sep｜> <|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|>
<|tool_call_end|> <|tool_call_argument_begin|> ｜DSML｜ <|open|> <|close|> <|sep|> <arg_key> </arg_key> <arg_value>
</arg_value> <tool_calls> </tool_calls>"""
PARSERS = """deepseek_v3 deepseek_v31 deepseek_v32 deepseek_v4 deepseek_v41 glm45 glm47 hermes hy_v4 kimi_k2 kimi_k3
ling3 llama3_json llama4_json longcat mimo minimax_m2 plamo3 qwen3_coder qwen3_xml step3p5
granite_toolcall_parser qwen3_json ripple step5"""
UNTESTED = {"openai"}
VLLM = tuple(map(int, version("vllm").split(".")[:2]))
ADDED_IN_0_34 = {"granite_toolcall_parser", "ripple"}
UNUSABLE = dict.fromkeys(ADDED_IN_0_34, "not in this vLLM") if VLLM < (0, 34) else {}
UNUSABLE |= {"hy_v4": "this vLLM's parser reads null as a string"} if VLLM < (0, 35) else {}


@cache
def tokenizer_and_vocabulary():
    from transformers import AutoTokenizer
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_special_tokens({"extra_special_tokens": MARKERS.split()})
    return tokenizer, Vocabulary.of(tokenizer)


def adjusted(name, tokenizer, level=None, **fields):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser.parser_manager import ParserManager

    tools = [{"type": "function", "function": {"name": tool, "parameters": schema}} for tool, schema in TOOLS.items()]
    request = ChatCompletionRequest(messages=[{"role": "user", "content": "Go."}], tools=tools, **fields)
    parser_class = ParserManager.get_parser(tool_parser_name=name, enable_auto_tools=True, tool_strict_level=level)

    def new_parser():
        return parser_class(
            tokenizer, request.tools, chat_template_kwargs={"enable_thinking": False, "thinking": False}
        )

    new_parser().adjust_request(request)
    return request, new_parser, request.to_sampling_params(100, {}).structured_outputs


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "act"}}])
@pytest.mark.parametrize("name", PARSERS.split())
def test_extracted_arguments_validate(name, choice):
    if name in UNUSABLE:
        pytest.skip(UNUSABLE[name])
    tokenizer, vocabulary = tokenizer_and_vocabulary()
    request, new_parser, outputs = adjusted(name, tokenizer, tool_choice=choice, parallel_tool_calls=False)
    guided = Guided("structural_tag", outputs.structural_tag, vocabulary=vocabulary)
    texts = guided.outputs(6, limit=600, favourites='"",:}]{[<>/\n15a')
    assert guided.plan.engine == "guidance" and guided.plan.fidelity == "exact" and len(texts) > 2
    for text in texts:
        [call] = new_parser().parse(text, request, enable_auto_tools=True)[2]
        assert is_valid(TOOLS[call.name], json.loads(call.arguments)), (text, call)


def test_no_parser_with_a_tag_is_forgotten():
    from vllm.tool_parsers import ToolParserManager

    names = ToolParserManager.list_registered()
    tagged = {name for name in names if ToolParserManager.get_tool_parser(name).structural_tag_model}
    assert tagged | ADDED_IN_0_34 == {*PARSERS.split(), *UNTESTED}


@pytest.mark.parametrize(
    ("level", "choice", "is_enforced"),
    [(None, "auto", None), ("parameter", "auto", True), ("function", "required", False), ("auto", "required", False)],
)
def test_an_operator_s_strict_level_gets_what_it_says(level, choice, is_enforced):
    tokenizer, vocabulary = tokenizer_and_vocabulary()
    _, _, outputs = adjusted("hermes", tokenizer, level, tool_choice=choice)
    if is_enforced is None:
        assert outputs is None
        return
    guided = Guided("structural_tag", outputs.structural_tag, vocabulary=vocabulary)
    for arguments, is_allowed in [('{"text": "a"}', True), ('{"text": 1}', not is_enforced), ("5", False)]:
        call = f'<tool_call>{{"name": "act_again", "arguments": {arguments}}}</tool_call>'
        assert guided.open().accept([*tokenizer.encode(call), vocabulary.eos]) is is_allowed


def test_a_parser_without_a_tag_gets_a_schema_that_is_enforced():
    tokenizer, vocabulary = tokenizer_and_vocabulary()
    _, _, outputs = adjusted("pythonic", tokenizer, tool_choice="required", parallel_tool_calls=False)
    texts = Guided("json", outputs.json, vocabulary=vocabulary).outputs(5, limit=600)
    assert texts and all(
        is_valid(TOOLS[call["name"]], call["parameters"]) for text in texts for call in json.loads(text)
    )


def test_the_grammar_of_mistral_s_parser_keeps_working(tmp_path):
    from vllm.tokenizers.mistral import MistralTokenizer

    tokenizer_and_vocabulary()
    (tmp_path / "tekken.json").write_bytes((files("mistral_common") / "data/tekken_240911.json").read_bytes())
    tokenizer = MistralTokenizer.from_pretrained(str(tmp_path))
    vocabulary = Vocabulary.of(tokenizer)
    grammar = 'start: text | <[9]> SAFE_WS? %json {"type": "integer"}\ntext: /[a-z]+/\nSAFE_WS: /[ \\t\\r\\n]+/'
    guided, marker = Guided("grammar", grammar, vocabulary=vocabulary), vocabulary.special["[TOOL_CALLS]"]
    assert marker == 9 and guided.open().accept([marker, *guided.tokens(" 12"), vocabulary.eos])
    assert not guided.open().accept([marker, *guided.tokens("a")])
