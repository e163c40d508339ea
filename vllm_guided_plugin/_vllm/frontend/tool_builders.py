"""Some of vLLM's builders of tags spell a tool's arguments out themselves, and lose most of the schema on the way.

Here they hand the schema on whole, and do not ask xgrammar about it. Each patch can go when its builder does that.
"""

import json
from types import ModuleType
from typing import Any

from ..patching import Call, wraps
from .tool_tags import call_list, is_marked


def patch_tag_check(module: ModuleType) -> None:
    wraps(module, "validate_structural_tag_payload")(lambda call: None)


def patch_support_check(module: ModuleType) -> None:
    wraps(module, "_xgrammar_supports")(lambda call: True)


def patch_registry(module: ModuleType) -> None:
    @wraps(module, "_k3_arguments_block")
    def _(call: Call) -> Any:
        if not isinstance(parameters := call["parameters"], dict):
            return call.proceed()
        return module.JSONSchemaFormat(json_schema=parameters, style="kimi_k3_xml")


def patch_call_list(module: ModuleType) -> None:
    """For a parser without a tag, vLLM moves every tool's `$defs` into one map, and refuses names that clash."""

    @wraps(module, "_get_tool_schema_defs")
    def _(call: Call) -> Any:
        schemas = [getattr(tool, "function", tool).parameters for tool in call["tools"]]
        return {} if all(map(is_marked, schemas)) else call.proceed()


def patch_cohere(module: ModuleType) -> None:
    """Cohere's calls are a JSON list, which vLLM has xgrammar turn into a grammar."""

    @wraps(module, "convert_schema_to_structural_tags")
    def _(call: Call) -> Any:
        tools = module._tool_definitions_to_schema_list(call["tools"] or [])
        if not tools or not all(is_marked(tool["parameters"]) for tool in tools):
            return call.proceed()
        call["tools"] = [{"name": "placeholder"}]
        if (text := call.proceed()) is None:
            return None
        number, gap = {"type": "string", "pattern": "^[0-9]{1,9}$"}, {"type": "regex", "pattern": r"[ \t\n]{0,64}"}
        calls = [
            {"tool_call_id": number, "tool_name": {"const": tool["name"]}, "parameters": tool["parameters"]}
            for tool in tools
        ]
        tag = json.loads(text)
        tag["format"]["tags"][-1]["content"] = {"type": "sequence", "elements": [gap, call_list(calls, None), gap]}
        return json.dumps(tag)
