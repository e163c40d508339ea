"""vLLM's tool parsers on stand-in tokenizers, since no model that has their markers is small enough for a test."""

import json
import tempfile
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from types import SimpleNamespace

from support import Guided
from tokenizers_with_markers import tekken, with_every_marker

from vllm_guided_plugin._vllm.frontend.notes import Admitted, notes_of
from vllm_guided_plugin.constraint import LENIENT_TOOLS
from vllm_guided_plugin.vocabulary import Vocabulary

VLLM = tuple(map(int, version("vllm").split(".")[:2]))


@cache
def stand_in(is_mistral=False):
    """A tokenizer and its vocabulary."""
    from transformers import AutoTokenizer
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    from vllm.tokenizers.mistral import MistralTokenizer

    with tempfile.TemporaryDirectory() as folder:
        if is_mistral:
            tokenizer = MistralTokenizer.from_pretrained(tekken(folder))
        else:
            tokenizer = AutoTokenizer.from_pretrained(with_every_marker(folder))
            # Ergo's tokenizer class has this.
            tokenizer.control_ids = defaultdict(lambda: tokenizer.eos_token_id, tokenizer.get_added_vocab())
    return tokenizer, Vocabulary.of(tokenizer)


def function(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


class Served:
    """A Chat request as a server with this tool parser would constrain it."""

    def __init__(self, parser, tools=None, level=None, vocabulary=None, options=None, reasoner=None, **fields):
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
        from vllm.parser.parser_manager import ParserManager

        self.tokenizer, self.vocabulary = stand_in(parser == "mistral")
        self.request = ChatCompletionRequest(messages=[{"role": "user", "content": "Go."}], tools=tools, **fields)
        self.parser_class = ParserManager.get_parser(
            tool_parser_name=parser,
            reasoning_parser_name=reasoner,
            enable_auto_tools=True,
            tool_strict_level=level,
            is_harmony=parser == "openai",
        )
        (notes := notes_of(self.request)).is_served_here = True
        self.new_parser().adjust_request(self.request)
        params = self.request.to_sampling_params(100, {})
        self.outputs = params.structured_outputs
        if self.outputs is not None:
            lenient = (params.extra_args or {}).get(LENIENT_TOOLS, ())
            tag, vocabulary = self.outputs.structural_tag, vocabulary or self.vocabulary
            self.guided = Guided("structural_tag", tag, vocabulary=vocabulary, lenient=lenient, **(options or {}))
            self.plan = self.guided.plan
            notes.admitted = Admitted(self.plan, vocabulary, [])

    def new_parser(self):
        thinking = self.request.chat_template_kwargs or {"enable_thinking": False, "thinking": False}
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

    def read(self, text):
        """The reasoning, the content and the calls."""
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        return self.new_parser().parse(text, self.request, enable_auto_tools=True, model_output_token_ids=tokens)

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
