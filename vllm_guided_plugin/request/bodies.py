"""The constraints in the JSON body of a request, in each spelling that vLLM's endpoints have."""

import json
from dataclasses import fields
from typing import Any, NamedTuple

from ..constraint import LENIENT_TOOLS, SOURCE_OPTION, LenientTools
from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..plan import Note
from .messages import texts_of_messages
from .spellings import (
    CONSTRAINT_FIELDS,
    GUIDED_FIELDS,
    Spelled,
    fields_of_no_endpoint,
    formats,
    object_in,
    only_one,
    parsed,
    without_envelopes,
)
from .tools import allowed_tools, arguments_of, definition, definitions, input_format, with_strict_inside

ENDPOINTS = ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages")
_PARTS = (*GUIDED_FIELDS, "structured_outputs", "response_format", "messages", "prompt", "input", "tools")


def is_request(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint(_PARTS) and "type" not in document


def body_in(document: Any) -> Any:
    """The request in a line of a `run-batch` file or of a capture, or else the document itself."""
    for key in ("body", "request", "request_body") if isinstance(document, dict) and not is_request(document) else ():
        if is_request(inner := body_in(parsed(document.get(key)))):
            return inner
    return document


def without_constraints(body: dict[str, Any]) -> dict[str, Any]:
    """The same request with a free output. Its tools stay in the prompt, and the model may call them as it likes."""
    body, dropped = without_envelopes(body), (*CONSTRAINT_FIELDS, "tool_choice", "extra_body", "nvext")
    free = {name: value for name, value in body.items() if name not in dropped and not name.startswith("guided_")}
    if "output_config" in body:
        free["output_config"] = {
            name: value for name, value in object_in(body, "output_config").items() if name != "format"
        }

    def loosened(tool: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in tool.items() if name not in ("strict", "format")}
        return kept | {key: loosened(kept[key]) for key in ("function", "custom") if isinstance(kept.get(key), dict)}

    return free | ({"tools": list(map(loosened, _tools(body)))} if _tools(body) else {})


def is_constrained(body: dict[str, Any]) -> bool:
    """Whether a request has a constraint, or tools that must be enforced. Raises if one is malformed."""
    is_restricted = allowed_tools(body.get("tool_choice")) is not None
    return is_restricted or not all(asked.is_free or asked.is_optional for asked in read_request(body).values())


def endpoint_of(body: dict[str, Any]) -> str:
    """The endpoint that a body is most likely meant for."""
    if "messages" not in body and ("prompt" in body or "prompt_embeds" in body) and "input" not in body:
        return "/v1/completions"
    if body.keys() & {"output_config", "output_format", "system"} or any("input_schema" in t for t in _tools(body)):
        return "/v1/messages"
    is_flat = any("function" not in tool and "custom" not in tool for tool in _tools(body))
    is_responses = "messages" not in body and (is_flat or body.keys() & {"input", "text"})
    return "/v1/responses" if is_responses else "/v1/chat/completions"


def tool_names(body: dict[str, Any]) -> list[str]:
    return [tool["name"] for tool in definitions(_tools(body)) if isinstance(tool.get("name"), str)]


def _tools(body: dict[str, Any]) -> list[dict[str, Any]]:
    return [tool for tool in body["tools"] if isinstance(tool, dict)] if isinstance(body.get("tools"), list) else []


class Asked(NamedTuple):
    """One constraint, with the options that go with it."""

    params: GuidedDecodingParams
    options: dict[str, Any]
    # The JSON schema that it enforces, if any.
    schema: Any = None
    # Whether it is a tool that `tool_choice` does not let the model call.
    is_free: bool = False
    # How a server with the plugin treats it otherwise than one without.
    changes: tuple[str, ...] = ()
    warnings: tuple[Note, ...] = ()
    # Whether it is a tool that is enforced by default alone: it is not strict, and no call is forced.
    is_optional: bool = False
    # In a schema from a file, the references to documents that are not beside it.
    unresolved: tuple[str, ...] = ()


def read_request(body: dict[str, Any]) -> dict[str, Asked]:
    """The output's constraint and each tool's arguments, by name, for those that have no server to ask."""
    body = with_strict_inside(without_envelopes(body))
    found = fields_of_no_endpoint(body)
    ignored = [each.field for each in found] + ["output_format"] * bool(body.get("output_format"))
    outputs = object_in(body, "structured_outputs")
    if unknown := outputs.keys() - {field.name for field in fields(GuidedDecodingParams)}:
        raise ConstraintError("option", "unknown field", f"structured_outputs/{min(unknown)}")
    style = {name: value for name, value in outputs.items() if name.startswith(("disable_", "whitespace_"))}
    found += [Spelled("structured_outputs", k, v) for k, v in outputs.items() if k not in style and v is not None]
    found += formats(body)
    if body.get("guided_whitespace_pattern") is not None:
        style["whitespace_pattern"] = body["guided_whitespace_pattern"]
    options = dict(object_in(body, "vllm_xargs"))
    if body.get("guided_decoding_backend") is not None:
        options["guided_decoding_backend"] = body["guided_decoding_backend"]
    if "x-guided-quote" in str(body):
        given = body.get("messages") or body.get("input") or body.get("prompt") or ""
        options.setdefault(SOURCE_OPTION, texts_of_messages(given) if isinstance(given, list) else str(given))
    constraints = {}
    if output := only_one(found):
        _, kind, value = output
        schema = output.parsed if kind == "json" else None
        changes = tuple(f"{name} is enforced, and no longer ignored" for name in ignored)
        constraints["output"] = Asked(
            GuidedDecodingParams(**{kind: value}, **style), options, schema, is_free=False, changes=changes
        )
    choice = body.get("tool_choice") or "auto"
    mode = (
        allowed[0] if (allowed := allowed_tools(choice)) else choice.get("type") if isinstance(choice, dict) else choice
    )
    named = definition(choice).get("name") if isinstance(choice, dict) else None
    for tool in definitions(_tools(body)):
        name = str(tool.get("name"))
        schema = next((tool[key] for key in ("parameters", "input_schema", "inputSchema") if key in tool), None)
        grammar = input_format(name, tool.get("format"))
        if grammar or isinstance(schema, dict):
            listed = {"name": name} | ({"format": grammar} if grammar else {"parameters": schema})
            tag = json.dumps({"type": "structural_tag", "format": arguments_of(0), "tools": [listed]})
            is_strict = bool(grammar) or tool.get("strict") is True
            lenient = {} if is_strict else {LENIENT_TOOLS: LenientTools([0])}
            is_free, is_optional = mode == "none" or named not in (None, name), mode == "auto" and not is_strict
            changes = ("a call's arguments are enforced without strict",) * (not is_free and not is_strict)
            params = GuidedDecodingParams(structural_tag=tag, **style)
            constraints[f"tool {name}"] = Asked(params, options | lenient, schema, is_free, changes, (), is_optional)
    return constraints
