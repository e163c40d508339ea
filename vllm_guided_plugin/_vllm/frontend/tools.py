"""Tool calls: enforce the arguments of a forced call, and keep xgrammar's checks off the event loop.

Can go when vLLM does so by default, and leaves the checking of tags to the backend.
"""

import json
from types import ModuleType
from typing import Any

from ...readers.tags import SUFFIX_KEY, TOOLS_KEY
from ..patching import Call, wrapped, wraps


def with_tool_names(outputs: Any, request: Any) -> None:
    """Tell the planner which tools are strict, in a constraint that a tool parser has made."""
    functions = [getattr(tool, "function", tool) for tool in request.tools]
    functions += [inner for function in functions for inner in getattr(function, "tools", None) or ()]
    tools = {f.name: getattr(f, "strict", None) is True for f in functions if isinstance(getattr(f, "name", None), str)}
    choice = getattr(request.tool_choice, "function", request.tool_choice)
    if outputs.structural_tag is not None:
        outputs.structural_tag = f"{outputs.structural_tag.rstrip()[:-1]}, {json.dumps({TOOLS_KEY: tools})[1:]}"
    elif isinstance(outputs.json, dict):
        name = getattr(choice, "name", None)
        outputs.json = outputs.json | {TOOLS_KEY: {name: tools[name]} if name in tools else tools}


def patch_tag_check(module: ModuleType) -> None:
    wraps(module, "validate_structural_tag_payload")(lambda call: None)


def patch_parser(module: ModuleType) -> None:
    wraps(module, "_xgrammar_supports")(lambda call: True)

    @wraps(module.DelegatingParser, "adjust_request")
    def _(call: Call) -> Any:
        parser, request = call["self"], call["request"]
        if parser.tool_strict_level is not None or not request.tools or request.tool_choice in (None, "none"):
            return call.proceed()
        if request.tool_choice != "auto":
            parser.tool_strict_level = module.ToolStrictLevel.PARAMETER
        elif request.extract_structured_outputs() is not None:
            # Without a tag, the response format alone would apply, and no tool could be called.
            parser.tool_strict_level = module.ToolStrictLevel.FUNCTION
        try:
            return call.proceed()
        finally:
            vars(parser).pop("tool_strict_level", None)


def patch_builders(module: ModuleType) -> None:
    """These two spell the arguments out themselves, and lose most of the schema on the way."""

    @wraps(module, "_k3_arguments_block")
    def _(call: Call) -> Any:
        if not isinstance(parameters := call["parameters"], dict):
            return call.proceed()
        return module.JSONSchemaFormat(json_schema=parameters, style="kimi_k3_xml")

    def hy_v4(call: Call) -> Any:
        tag, tools, suffix = call.proceed(), call["tools"], call["token_suffix"]
        schemas = {f"<tool_call{suffix}>{t.function.name}": module.get_function_parameters(t.function) for t in tools}
        pending = [tag.format]
        for node in pending:
            if isinstance(schema := schemas.get(getattr(node, "begin", "")), dict):
                node.content = module.JSONSchemaFormat(json_schema=schema | {SUFFIX_KEY: suffix}, style="glm_xml")
            else:
                pending += [*getattr(node, "elements", ()), *getattr(node, "tags", ())]
                pending += filter(None, [getattr(node, "content", None)])
        return tag

    builders = module._VLLM_STRUCTURAL_TAG_REGISTRY
    builders["hy_v4"] = wrapped(builders["hy_v4"], hy_v4)
