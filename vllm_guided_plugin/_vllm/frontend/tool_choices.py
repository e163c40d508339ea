"""`allowed_tools` and custom tools with a grammar, which vLLM's requests refuse or ignore.

Each is rewritten into what vLLM takes, and the rest rides in an extra field until `tools.py` enforces it. A client that
sets such a field itself only narrows its own request. Can go when vLLM serves both.
"""

from types import ModuleType
from typing import Any

from ...errors import ConstraintError
from ...request.tools import allowed_tools, definition, described, input_format
from ..patching import Call, wraps, wraps_validator
from .custom_calls import as_function_calls
from .errors import as_validation_errors, as_vllm_errors

_CHOICE, _CUSTOM = "allowed_tool_choice", "custom_tool_formats"


def allowed_by(request: Any) -> list[Any] | None:
    """The tools that the request's `allowed_tools` lists, if it has that."""
    if (choice := allowed_tools((request.model_extra or {}).get(_CHOICE))) is None:
        return None
    found: dict[int, Any] = {}
    for wanted in choice[1]:
        matches = {n: tool for n, tool in enumerate(request.tools or ()) if _is_meant(tool, wanted)}
        if not matches:
            reason = f"allowed_tools lists {wanted.get('name', wanted.get('type'))!r}, which is not among the tools"
            raise ConstraintError("malformed", reason, "tool_choice")
        found |= matches
    return [found[number] for number in sorted(found)]


def _is_meant(tool: Any, wanted: dict[str, Any]) -> bool:
    name = getattr(getattr(tool, "function", tool), "name", None)
    return name == wanted.get("name") and (name is not None or tool.type == wanted.get("type"))


def custom_formats(request: Any) -> dict[str, Any]:
    """The `format` of each custom tool, by name."""
    of_chat = (request.model_extra or {}).get(_CUSTOM)
    custom = [tool for tool in request.tools or () if tool.type == "custom"]
    return of_chat if isinstance(of_chat, dict) else {tool.name: tool.model_dump()["format"] for tool in custom}


def patch_chat(module: ModuleType) -> None:
    @wraps_validator(module.ChatCompletionRequest, "check_tool_usage")
    def _(call: Call) -> Any:
        if isinstance(call["data"], dict):
            with as_validation_errors():
                call["data"] = _with_plain_choice(_with_functions(call["data"]))
        return call.proceed()

    @wraps_validator(module.ChatCompletionRequest, "_normalize_messages_before")
    def _(call: Call) -> Any:
        if isinstance(data := call["data"], dict) and isinstance(data.get("messages"), list):
            data["messages"] = list(map(as_function_calls, data["messages"]))
        return call.proceed()


def patch_responses(module: ModuleType) -> None:
    wraps_validator(module.ResponsesRequest, "check_custom_tool_format")(lambda call: call["data"])

    @wraps_validator(module.ResponsesRequest, "check_tool_usage")
    def _(call: Call) -> Any:
        if isinstance(call["data"], dict):
            with as_validation_errors():
                call["data"] = _with_plain_choice(call["data"])
        return call.proceed()

    @wraps(module.ResponsesResponse, "from_request")
    def _(call: Call) -> Any:
        """A response repeats the `tool_choice` that was sent."""
        from openai.types.responses import ToolChoiceAllowed

        response = call.proceed()
        if choice := allowed_tools((call["request"].model_extra or {}).get(_CHOICE)):
            response.tool_choice = ToolChoiceAllowed(type="allowed_tools", mode=choice[0], tools=choice[1])
        return response


def patch_shown_tools(module: ModuleType) -> None:
    @wraps(module, "custom_tool_as_function_dict")
    def _(call: Call) -> Any:
        function, tool = call.proceed(), call["tool"]
        with as_vllm_errors():
            grammar = input_format(tool.name, tool.model_dump()["format"])
        return function | {"description": described(function["description"], grammar)}


def _with_plain_choice(body: dict[str, Any]) -> dict[str, Any]:
    if (choice := allowed_tools(body.get("tool_choice"))) is None:
        return body
    mode, tools = choice
    if not tools and mode == "required":
        raise ConstraintError("unsatisfiable", "allowed_tools requires a call, and lists no tool", "tool_choice")
    return body | {"tool_choice": mode if tools else "none", _CHOICE: body["tool_choice"]}


def _with_functions(body: dict[str, Any]) -> dict[str, Any]:
    """A Chat body with each custom tool as a function of one string, as vLLM has them on Responses."""
    tools = body["tools"] if isinstance(body.get("tools"), list) else []
    if not any(map(_is_custom, tools)):
        return body
    functions, formats = [], {}
    for tool in tools:
        if _is_custom(tool):
            custom = definition(tool)
            if not isinstance(name := custom.get("name"), str):
                raise ConstraintError("malformed", "a custom tool needs a name", "tools")
            formats[name] = custom.get("format")
            description = described(custom.get("description"), input_format(name, formats[name]))
            parameters = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
            tool = {
                "type": "function",
                "function": {"name": name, "description": description, "parameters": parameters},
            }
        functions.append(tool)
    if _is_custom(choice := body.get("tool_choice", {})):
        body = body | {"tool_choice": {"type": "function", "function": {"name": definition(choice).get("name")}}}
    return body | {"tools": functions, _CUSTOM: formats}


def _is_custom(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "custom"
