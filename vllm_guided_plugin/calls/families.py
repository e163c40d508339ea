"""The wire format of each family's tool calls."""

from typing import NamedTuple

from .templates import Template


class Block(NamedTuple):
    """A run of calls: `trigger opening CALL (separator CALL)* closing`. A call is `before NAME after ARGUMENTS tail`.

    The `trigger` is literal text that starts the block wherever it comes in prose. A block without one can only start
    the output, and has started once its first call has come as far as the arguments. The other parts are templates.
    """

    trigger: str
    before: Template = ""
    after: Template = ""
    tail: str = ""
    # None if a block holds one call.
    separator: str | None = None
    closing: str = ""
    opening: str = ""
    # Whether it is a slip that vLLM's parser takes for a call too. A forced call is not written so.
    is_lax: bool = False


class Family(NamedTuple):
    """`style` is that of the arguments, as a tag names it."""

    blocks: tuple[Block, ...]
    style: str = "json"
    # Whether nothing may follow a block.
    ends_turn: bool = False
    # A regex for one character of a tool's name. None if a call leaves its name out.
    name_character: str | None = r'[^\n<>"\\{(]'
    # Markup that is dropped from prose.
    strays: tuple[str, ...] = ()
    # What opens and closes reasoning that comes after the constraint has started.
    thought: tuple[str, str] | None = None
    # Whether that is where all reasoning is, so that the constraint applies from the first token.
    thinks_under_constraint: bool = False
    has_special_tokens_in_prose: bool = True
    # For Hunyuan, what its checkpoint adds to each element's name.
    suffix: str | None = None
    # A call's id: this prefix and then `NAME:NUMBER` as in its head, nine letters and digits, or any.
    id_prefix: str | None = None
    has_short_ids: bool = False


_NAME_FIRST = '~{~"name"~:~"'


def _hermes(element: str) -> Family:
    return Family((Block(f"<{element}>", _NAME_FIRST, '"~,~"arguments"~:', "~}", closing=f"~</{element}>"),))


def _qwen(style: str, *, takes_bare_calls: bool = True) -> Family:
    wrapped = Block("<tool_call>", "~<function=", ">", "</function>", "", "~</tool_call>")
    if not takes_bare_calls:
        return Family((wrapped,), style)
    return Family((wrapped, Block("<function=", "", ">", "</function>", is_lax=True)), style, strays=("</tool_call>",))


def _deepseek(before: str, after: str, tail: str) -> Family:
    call = f"~<｜tool▁call▁begin｜>{before}", after, f"{tail}~<｜tool▁call▁end｜>"
    return Family((Block("<｜tool▁calls▁begin｜>", *call, "", "~<｜tool▁calls▁end｜>"),))


def _dsml(calls: str, invoke: str, style: str) -> Family:
    call = f'~<｜DSML｜{invoke} name="', '">', f"</｜DSML｜{invoke}>"
    return Family((Block(f"<｜DSML｜{calls}>", *call, "", f"~</｜DSML｜{calls}>"),), style)


def hunyuan(suffix: str) -> Family:
    call = f"~<tool_call{suffix}>", "", f"</tool_call{suffix}>"
    return Family((Block(f"<tool_calls{suffix}>", *call, "", f"~</tool_calls{suffix}>"),), "glm_xml", suffix=suffix)


def _plamo(text: str) -> str:
    """With `<word>` for each of its markers."""
    return text.replace("<", "<|plamo:").replace(">", ":plamo|>")


_LLAMA = Block(
    "",
    (_NAME_FIRST, '~{~"type"~:~"function"~,~"name"~:~"'),
    ('"~,~"parameters"~:', '"~,~"arguments"~:'),
    "~}",
    separator="~;",
)
_PYTHON_LIST = Block("", "~", separator="~,", closing="~]", opening="~[")
_PYTHONIC = Family((_PYTHON_LIST,), "pythonic", ends_turn=True, name_character="[A-Za-z0-9_.-]")

FAMILIES = {
    "hermes": _hermes("tool_call"),
    "longcat": _hermes("longcat_tool_call"),
    "qwen_3_coder": _qwen("qwen_xml"),
    "qwen4": _qwen("qwen_xml", takes_bare_calls=False),
    "mimo": _qwen("mimo_xml"),
    "glm_4_7": Family((Block("<tool_call>", "~", "", "</tool_call>"),), "glm_xml"),
    "minimax": Family(
        (Block("<minimax:tool_call>", '~<invoke name="', '">', "</invoke>", "", "~</minimax:tool_call>"),),
        "minimax_xml",
    ),
    "deepseek_r1": _deepseek("function<｜tool▁sep｜>", "\n```json", "~```"),
    "deepseek_v3_1": _deepseek("", "<｜tool▁sep｜>", ""),
    "deepseek_v3_2": _dsml("function_calls", "invoke", "deepseek_xml"),
    "deepseek_v4": _dsml("tool_calls", "invoke", "deepseek_xml"),
    "deepseek_v4_1": _dsml(" calls", " invoke", "deepseek_v4_1_xml"),
    "kimi": Family(
        (
            Block(
                "<|tool_calls_section_begin|>",
                "~<|tool_call_begin|>~functions.",
                ":#~<|tool_call_argument_begin|>",
                "~<|tool_call_end|>",
                "",
                "~<|tool_calls_section_end|>",
            ),
        ),
        id_prefix="functions.",
    ),
    "llama": Family((_LLAMA, _LLAMA._replace(trigger="<|python_tag|>")), ends_turn=True),
    "plamo3": Family(
        (
            Block(
                _plamo("<begin_tool_requests>"),
                _plamo("<begin_tool_request><begin_tool_name>"),
                _plamo("<end_tool_name><begin_tool_arguments>") + "<|plamo:constrain|>json<|plamo:msg|>",
                _plamo("~<end_tool_arguments><end_tool_request>"),
                "",
                _plamo("<end_tool_requests>"),
            ),
        )
    ),
    "mistral": Family(
        (Block("[TOOL_CALLS]", "~", "[ARGS]"),),
        thought=("[THINK]", "[/THINK]"),
        thinks_under_constraint=True,
        has_special_tokens_in_prose=False,
        has_short_ids=True,
    ),
    "gemma4": Family(
        (Block("<|tool_call>", "~call:", "", "~<tool_call|>"),), "gemma", thought=("<|channel>thought", "<channel|>")
    ),
    "pythonic": _PYTHONIC,
    "llama4_pythonic": _PYTHONIC._replace(
        blocks=(_PYTHON_LIST, _PYTHON_LIST._replace(trigger="<|python_start|>", closing="~]~<|python_end|>"))
    ),
}
# What vLLM has a model write when a call is forced and it knows no format of the model's: a list, or bare arguments.
CALL_LIST = Family((Block("", _NAME_FIRST, '"~,~"parameters"~:', "~}", "~,", "~]", "~["),), ends_turn=True)
BARE_ARGUMENTS = Family((Block(""),), ends_turn=True, name_character=None)
