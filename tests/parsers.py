"""vLLM's tool parsers on stand-in tokenizers, since no model that has their markers is small enough for a test."""

import json
import tempfile
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

from support import MODEL, Guided

from vllm_guided_plugin.constraint import LENIENT_TOOLS
from vllm_guided_plugin.vocabulary import Vocabulary

VLLM = tuple(map(int, version("vllm").split(".")[:2]))
MARKERS = """<tool_call> </tool_call> <think> </think> <longcat_tool_call> </longcat_tool_call> <|python_tag|>
<minimax:tool_call> </minimax:tool_call> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜>
<｜tool▁call▁end｜> <｜tool▁sep｜> <|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|>
<|tool_call_end|> <|tool_call_argument_begin|> ｜DSML｜ <|open|> <|close|> <|sep|> <arg_key> </arg_key> <arg_value>
</arg_value> <tool_calls> </tool_calls> <|channel|> <|message|> <|constrain|> <|start|> <|end|> <|call|> <|return|>
<|START_ACTION|> <|END_ACTION|> <|START_RESPONSE|> <|END_RESPONSE|> <ctrl3> <ctrl4>"""


@cache
def stand_in(is_mistral=False):
    """A tokenizer and its vocabulary."""
    from transformers import AutoTokenizer
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    if is_mistral:
        tokenizer = _tekken_with_grammars()
    else:
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        tokenizer.add_special_tokens({"extra_special_tokens": MARKERS.split()})
        # Ergo's tokenizer class has this.
        tokenizer.control_ids = defaultdict(lambda: tokenizer.eos_token_id, tokenizer.get_added_vocab())
    return tokenizer, Vocabulary.of(tokenizer)


def _tekken_with_grammars():
    """Tekken's 131,072 tokens, with the special tokens of version 13."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    from vllm.tokenizers.mistral import MistralTokenizer

    data = json.loads((files("mistral_common") / "data/tekken_240911.json").read_text())
    names = [str(getattr(t["token_str"], "value", t["token_str"])) for t in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    names += ["[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"]
    data["special_tokens"] = [{"rank": n, "token_str": name, "is_control": True} for n, name in enumerate(names)]
    data["config"]["version"] = "v13"
    data.pop("multimodal", None)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tekken.json").write_text(json.dumps(data))
        return MistralTokenizer.from_pretrained(folder)


def function(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


class Served:
    """A Chat request as a server with this tool parser would constrain it."""

    def __init__(self, parser, tools=None, level=None, vocabulary=None, options=None, **fields):
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
        from vllm.parser.parser_manager import ParserManager

        self.tokenizer, self.vocabulary = stand_in(parser == "mistral")
        self.request = ChatCompletionRequest(messages=[{"role": "user", "content": "Go."}], tools=tools, **fields)
        self.parser_class = ParserManager.get_parser(
            tool_parser_name=parser, enable_auto_tools=True, tool_strict_level=level, is_harmony=parser == "openai"
        )
        self.new_parser().adjust_request(self.request)
        params = self.request.to_sampling_params(100, {})
        self.outputs = params.structured_outputs
        if self.outputs is not None:
            lenient = (params.extra_args or {}).get(LENIENT_TOOLS, ())
            tag, vocabulary = self.outputs.structural_tag, vocabulary or self.vocabulary
            self.guided = Guided("structural_tag", tag, vocabulary=vocabulary, lenient=lenient, **(options or {}))
            self.plan = self.guided.plan

    def new_parser(self):
        thinking = {"enable_thinking": False, "thinking": False}
        model = SimpleNamespace(
            architecture="Cohere2ForCausalLM", hf_text_config=SimpleNamespace(model_type=""), hf_overrides={}
        )
        return self.parser_class(self.tokenizer, self.request.tools, chat_template_kwargs=thinking, model_config=model)

    def encode(self, text):
        """With a special token wherever the text names one."""
        vocabulary = self.guided.vocabulary
        for name in sorted(vocabulary.markers, key=len, reverse=True):
            text = text.replace(name, vocabulary.markers[name])
        return vocabulary.view("markers").fewest_tokens(text.encode())

    def accepts(self, text):
        matcher = self.guided.open()
        accepted = matcher.accept([*self.encode(text), self.guided.vocabulary.eos])
        assert matcher.error is None, matcher.error
        return accepted

    def calls_in(self, text):
        """Each call's name and arguments, as the parser reads them."""
        calls = self.new_parser().parse(text, self.request, enable_auto_tools=True)[2]
        return [(call.name, json.loads(call.arguments)) for call in calls]

    def streamed_arguments(self, text):
        """Those of the only call, from a stream of one character at a time."""
        parser, arguments, tokens = self.new_parser(), "", self.tokenizer.encode(text, add_special_tokens=False)
        done = ""
        for count in range(1, len(tokens) + 1):
            so_far = self.tokenizer.decode(tokens[:count]).rstrip("\ufffd")
            prompt = self.tokenizer.encode("<think></think>")
            delta = parser.parse_delta(
                so_far[len(done) :], tokens[count - 1 : count], self.request, prompt, finished=count == len(tokens)
            )
            done = so_far
            arguments += "".join(call.function.arguments or "" for call in getattr(delta, "tool_calls", None) or ())
        return json.loads(arguments)


def _plain(value):
    return value if isinstance(value, str) else json.dumps(value)


def _kind(value):
    return {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}.get(
        type(value), "number"
    )


def _each(form, arguments):
    def element(key, value):
        return form.format(key=key, value=_plain(value), kind=_kind(value), is_text=str(isinstance(value, str)).lower())

    return "".join(element(*pair) for pair in arguments.items())


_DSML = '<｜DSML｜{0}parameter name="{{key}}" string="{{is_text}}">{{value}}</｜DSML｜{0}parameter>\n'
_GLM = "<arg_key>{key}</arg_key><arg_value>{value}</arg_value>"
_KIMI = '<|open|>argument key="{key}" type="{kind}"<|sep|>{value}<|close|>argument<|sep|>'
# For one parser of each style: a call as its model writes it, with `NAME`, and the form of an argument if not JSON.
CALLS = {
    "hermes": ('<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>', None),
    "pythonic": ('[{"name": "NAME", "parameters": ARGUMENTS}]', None),
    "mistral": ("[TOOL_CALLS]NAME[ARGS]ARGUMENTS", None),
    "openai": ("<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS", None),
    "qwen3_coder": (
        "<tool_call>\n<function=NAME>\nARGUMENTS\n</function>\n</tool_call>",
        "<parameter={key}>\n{value}\n</parameter>\n",
    ),
    "mimo": ("<tool_call><function=NAME>ARGUMENTS</function></tool_call>", "<parameter={key}>{value}</parameter>"),
    "glm47": ("<tool_call>NAMEARGUMENTS</tool_call>", _GLM),
    "hy_v4": ("<tool_calls><tool_call>NAMEARGUMENTS</tool_call></tool_calls>", _GLM),
    "minimax_m2": (
        '\n<minimax:tool_call>\n<invoke name="NAME">\nARGUMENTS</invoke>\n</minimax:tool_call>',
        '<parameter name="{key}">{value}</parameter>\n',
    ),
    "deepseek_v32": (
        '\n\n<｜DSML｜function_calls>\n<｜DSML｜invoke name="NAME">\n'
        "ARGUMENTS</｜DSML｜invoke>\n</｜DSML｜function_calls>",
        _DSML.format(""),
    ),
    "deepseek_v41": (
        '\n\n<｜DSML｜ calls>\n<｜DSML｜ invoke name="NAME">\nARGUMENTS</｜DSML｜ invoke>\n</｜DSML｜ calls>',
        _DSML.format(" "),
    ),
    "kimi_k3": (
        '<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool="NAME" index="1"<|sep|>ARGUMENTS'
        "<|close|>call<|sep|><|close|>tools<|sep|>",
        _KIMI,
    ),
}
MARKUP_STYLES = [parser for parser, (_, form) in CALLS.items() if form]


def written(parser, name, arguments):
    call, form = CALLS[parser]
    before, _, after = call.partition("ARGUMENTS")
    return before.replace("NAME", name) + (_each(form, arguments) if form else json.dumps(arguments)) + after
