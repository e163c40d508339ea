"""Calls as each family's chat template writes them, written down apart from the plugin's own descriptions."""

import json
from collections.abc import Callable
from typing import NamedTuple


class CallFormat(NamedTuple):
    """`call` has `NAME` and `ARGUMENTS`, and `unwritable` is what the format has no way to put into a string."""

    call: str
    arguments: Callable[[dict], str] = lambda value: json.dumps(value, ensure_ascii=False)
    opening: str = ""
    separator: str = ""
    closing: str = ""
    unwritable: str | None = None


def _elements(form):
    def element(key, value):
        is_text = isinstance(value, str)
        kind = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}.get(type(value))
        text = value if is_text else json.dumps(value, ensure_ascii=False)
        return form.format(key=key, value=text, kind=kind or "number", is_text=json.dumps(is_text))

    return lambda arguments: "".join(element(*pair) for pair in arguments.items())


def _gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_gemma, value))}]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


def _keywords(arguments):
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())


def _dsml(calls, space):
    element = f'<｜DSML｜{space}parameter name="{{key}}" string="{{is_text}}">{{value}}</｜DSML｜{space}parameter>\n'
    call = f'<｜DSML｜{space}invoke name="NAME">\nARGUMENTS</｜DSML｜{space}invoke>\n'
    return CallFormat(call, _elements(element), f"\n\n<｜DSML｜{calls}>\n", "", f"</｜DSML｜{calls}>")


_OBJECT = '{"name": "NAME", "arguments": ARGUMENTS}'
_GLM = _elements("<arg_key>{key}</arg_key><arg_value>{value}</arg_value>")
_QWEN = CallFormat(
    "<tool_call>\n<function=NAME>\nARGUMENTS</function>\n</tool_call>",
    _elements("<parameter={key}>\n{value}\n</parameter>\n"),
    separator="\n",
    unwritable="</parameter>",
)
_DEEPSEEK = {"opening": "<｜tool▁calls▁begin｜>", "closing": "<｜tool▁calls▁end｜>"}
_PYTHONIC = CallFormat("NAME(ARGUMENTS)", _keywords, "[", ", ", "]")
_PLAMO = "<begin_tool_request><begin_tool_name>NAME<end_tool_name><begin_tool_arguments>@<end_tool_arguments>"
_PLAMO = (_PLAMO + "<end_tool_request>").replace("<", "<|plamo:").replace(">", ":plamo|>")
# By the name of one parser of each family that the plugin reads.
FAMILIES = {
    "hermes": CallFormat(f"<tool_call>\n{_OBJECT}\n</tool_call>", separator="\n"),
    "longcat": CallFormat(f"<longcat_tool_call>\n{_OBJECT}\n</longcat_tool_call>", separator="\n"),
    "llama3_json": CallFormat('{"name": "NAME", "parameters": ARGUMENTS}', separator="; "),
    "mistral": CallFormat("[TOOL_CALLS]NAME[ARGS]ARGUMENTS"),
    "qwen3_coder": _QWEN,
    "qwen4": _QWEN,
    "mimo": CallFormat(
        "<tool_call><function=NAME>ARGUMENTS</function></tool_call>",
        _elements("<parameter={key}>{value}</parameter>"),
        unwritable="</parameter>",
    ),
    "glm47": CallFormat("<tool_call>NAMEARGUMENTS</tool_call>", _GLM, unwritable="</arg_value>"),
    "hy_v4": CallFormat(
        "<tool_call>NAMEARGUMENTS</tool_call>", _GLM, "<tool_calls>", "", "</tool_calls>", "</arg_value>"
    ),
    "minimax_m2": CallFormat(
        '<invoke name="NAME">\nARGUMENTS</invoke>\n',
        _elements('<parameter name="{key}">{value}</parameter>\n'),
        opening="\n<minimax:tool_call>\n",
        closing="</minimax:tool_call>",
        unwritable="</parameter>",
    ),
    "deepseek_v3": CallFormat(
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\nARGUMENTS\n```<｜tool▁call▁end｜>",
        separator="\n",
        **_DEEPSEEK,
    ),
    "deepseek_v31": CallFormat("<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>ARGUMENTS<｜tool▁call▁end｜>", **_DEEPSEEK),
    "deepseek_v32": _dsml("function_calls", ""),
    "deepseek_v4": _dsml("tool_calls", ""),
    "deepseek_v41": _dsml(" calls", " "),
    "kimi_k2": CallFormat(
        "<|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>ARGUMENTS<|tool_call_end|>",
        opening="<|tool_calls_section_begin|>",
        closing="<|tool_calls_section_end|>",
    ),
    "plamo3": CallFormat(
        _PLAMO.replace("@", "<|plamo:constrain|>json<|plamo:msg|>ARGUMENTS"),
        opening="<|plamo:begin_tool_requests:plamo|>",
        closing="<|plamo:end_tool_requests:plamo|>",
    ),
    "gemma4": CallFormat("<|tool_call>call:NAMEARGUMENTS<tool_call|>", _gemma),
    "pythonic": _PYTHONIC,
    "llama4_pythonic": _PYTHONIC._replace(opening="<|python_start|>[", closing="]<|python_end|>"),
}
FORMATS = FAMILIES | {
    # A parser without a format to enforce gets a list of objects when a call is forced.
    "xlam": CallFormat('{"name": "NAME", "parameters": ARGUMENTS}', opening="[", separator=", ", closing="]"),
    "openai": CallFormat("<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS"),
    "kimi_k3": CallFormat(
        '<|open|>call tool="NAME" index="1"<|sep|>ARGUMENTS<|close|>call<|sep|>',
        _elements('<|open|>argument key="{key}" type="{kind}"<|sep|>{value}<|close|>argument<|sep|>'),
        opening="<|close|>response<|sep|><|open|>tools<|sep|>",
        closing="<|close|>tools<|sep|>",
    ),
}


def written(parser, name, arguments):
    return all_written(parser, [(name, arguments)])


def all_written(parser, calls):
    form = FORMATS[parser]
    before, _, after = form.call.partition("ARGUMENTS")
    texts = [before.replace("NAME", name) + form.arguments(arguments) + after for name, arguments in calls]
    return form.opening + form.separator.join(texts) + form.closing
