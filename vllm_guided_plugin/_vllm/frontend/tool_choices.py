"""`allowed_tools` and custom tools with a grammar, which vLLM's requests refuse or ignore.

Each is rewritten into what vLLM takes, and the rest rides in an extra field until `tools.py` enforces it. A client that
sets such a field itself only narrows its own request. Can go when vLLM serves both.
"""

from types import ModuleType
from typing import Any, NamedTuple

from ...errors import ConstraintError
from ...readers.tags.tools import place_of_tool
from ...request.tools import allowed_tools, definition, described, flat_name, input_format, with_strict_inside
from ..patching import Call, prepares_body, wraps, wraps_validator
from .custom_calls import as_function_calls
from .errors import as_validation_errors, as_vllm_errors

_CHOICE, _CUSTOM = "allowed_tool_choice", "custom_tool_formats"


class Offered(NamedTuple):
    """One of a request's tools, or one member of a namespace."""

    tool: Any
    namespace: Any = None

    @property
    def name(self) -> str | None:
        """None for a built-in tool."""
        return getattr(getattr(self.tool, "function", self.tool), "name", None)

    @property
    def full_name(self) -> str | None:
        return self.name if self.namespace is None else flat_name(self.namespace.name, self.name)

    def alone(self) -> Any:
        """As an entry of a request's `tools`."""
        return self.tool if self.namespace is None else self.namespace.model_copy(update={"tools": [self.tool]})


def offered_by(request: Any) -> list[Offered]:
    offered = []
    for tool in request.tools or ():
        offered += [Offered(member, tool) for member in tool.tools] if tool.type == "namespace" else [Offered(tool)]
    return offered


def allowed_by(request: Any) -> list[Offered] | None:
    """The tools that the request's `allowed_tools` lists, if it has that."""
    if (choice := allowed_tools((request.model_extra or {}).get(_CHOICE))) is None:
        return None
    offered = offered_by(request)
    listed = {id(each) for wanted in choice[1] for each in _meant_by(wanted, offered)}
    return [each for each in offered if id(each) in listed]


def _meant_by(wanted: dict[str, Any], offered: list[Offered]) -> list[Offered]:
    """A member of a namespace goes by `namespace` and `name`, by its full name or, if no other has it, by its own."""
    name, kind = wanted.get("name"), wanted.get("type")
    if kind == "namespace":
        found = [each for each in offered if each.namespace is not None and each.namespace.name == name]
    elif name is None:
        found = [each for each in offered if each.name is None and each.tool.type == kind]
    else:
        name = name if wanted.get("namespace") is None else flat_name(wanted["namespace"], name)
        found = [each for each in offered if each.full_name == name]
        if not found and len(found := [each for each in offered if each.name == name]) > 1:
            reason = f'allowed_tools lists {name!r}, which several namespaces have; add its "namespace"'
            raise ConstraintError("malformed", reason, "tool_choice")
    if not found:
        reason = f"allowed_tools lists {name or kind!r}, which is not among the tools"
        raise ConstraintError("malformed", reason, "tool_choice")
    return found


def chat_s_custom_formats(request: Any) -> dict[str, Any]:
    """The `format` of each function that stands for a custom tool of Chat, by name."""
    formats = (request.model_extra or {}).get(_CUSTOM)
    return formats if isinstance(formats, dict) else {}


def grammar_of(offered: Offered, request: Any) -> dict[str, Any] | None:
    """A tag's format for the input of a custom tool. None for free text, and for any other tool."""
    if offered.tool.type == "custom":
        return input_format(str(offered.full_name), offered.tool.model_dump()["format"])
    return input_format(str(offered.name), chat_s_custom_formats(request).get(str(offered.name)))


class Function(NamedTuple):
    """A function that the model may call. `shown` is the tool as vLLM shows it to the model."""

    name: str
    parameters: dict[str, Any] | None
    is_strict: bool
    input_format: dict[str, Any] | None
    shown: Any

    def listed(self) -> dict[str, Any]:
        """As a tag lists it."""
        schema = {"format": self.input_format} if self.input_format else {"parameters": self.parameters or {}}
        return {"name": self.name} | schema


def callable_functions(request: Any, parser: Any) -> tuple[list[Function], list[Any]]:
    """The functions that `tool_choice` leaves, or all under `none`, and the other tools, such as built-in ones."""
    from vllm.tool_parsers.utils import get_function_tools

    allowed = allowed_by(request) if request.tool_choice != "none" else None
    named = getattr(getattr(request.tool_choice, "function", request.tool_choice), "name", None)
    is_built_in_forced = named is None and not isinstance(request.tool_choice, str | None)
    # gpt-oss is shown a namespace as it is, and not the functions in it.
    keeps_namespaces = getattr(parser.tool_parser, "structural_tag_model", None) == "harmony"
    functions: dict[str, Function] = {}
    others = []
    for each in offered_by(request) if allowed is None else allowed:
        grammar, is_kept = grammar_of(each, request), keeps_namespaces and each.namespace is not None
        if is_kept and grammar and request.tool_choice != "none":
            reason = "this server's tool parser cannot enforce a grammar inside a namespace"
            raise ConstraintError("unsupported", reason, place_of_tool(str(each.full_name)))
        shown = [] if is_kept else get_function_tools([each.alone()])
        others += [] if shown else [each.alone()]
        for tool in shown:
            inner = getattr(tool, "function", tool)
            if named in (None, inner.name) and not is_built_in_forced:
                is_strict = inner.strict is True or bool(grammar)
                functions[inner.name] = Function(inner.name, inner.parameters, is_strict, grammar, tool)
    return list(functions.values()), others


def needs_enforcing(request: Any, *, has_format: bool = False) -> bool:
    """Whether a request says more of its calls than that the model may make them as it likes."""
    if not getattr(request, "tools", None) or request.tool_choice == "none":
        return False
    if has_format or request.tool_choice not in (None, "auto") or allowed_by(request) is not None:
        return True
    return any(
        getattr(getattr(each.tool, "function", each.tool), "strict", None) or grammar_of(each, request)
        for each in offered_by(request)
    )


def patch_chat(module: ModuleType) -> None:
    @prepares_body(module.ChatCompletionRequest)
    def _(body: dict[str, Any]) -> dict[str, Any]:
        if isinstance(body.get("messages"), list):
            body = body | {"messages": list(map(as_function_calls, body["messages"]))}
        with as_validation_errors():
            return _with_plain_choice(_with_functions(with_strict_inside(body)))


def patch_responses(module: ModuleType) -> None:
    # Before 0.36, vLLM refuses a custom tool with a grammar.
    if hasattr(module.ResponsesRequest, "check_custom_tool_format"):
        wraps_validator(module.ResponsesRequest, "check_custom_tool_format")(lambda call: call["data"])

    @prepares_body(module.ResponsesRequest)
    def _(body: dict[str, Any]) -> dict[str, Any]:
        with as_validation_errors():
            return _with_plain_choice(body)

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
        """From 0.36 on, vLLM shows the model the grammar itself."""
        function, tool = call.proceed(), call["tool"]
        if function["description"] != tool.description:
            return function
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
