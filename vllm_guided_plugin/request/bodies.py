"""The constraints in the JSON body of a request, in each spelling that vLLM's endpoints have."""

import json
from dataclasses import fields
from typing import Any, NamedTuple

from ..constraint import LENIENT_TOOLS, LenientTools
from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..plan import Note
from .tools import allowed_tools, arguments_of, definition, definitions, input_format

# Each old field's kind, the types that it takes, and how a message describes them.
GUIDED_FIELDS: dict[str, tuple[str, Any, str]] = {
    "guided_json": ("json", dict | str, "a JSON schema, as an object or a string"),
    "guided_regex": ("regex", str, "a string"),
    "guided_choice": ("choice", list, "a list of strings"),
    "guided_grammar": ("grammar", str, "a string"),
}
GUIDED_OPTIONS = ("guided_whitespace_pattern", "guided_decoding_backend")
ENDPOINTS = ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages")
_PARTS = (*GUIDED_FIELDS, "structured_outputs", "response_format", "messages", "prompt", "input", "tools")


def is_request(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint(_PARTS) and "type" not in document


def body_in(document: Any) -> Any:
    """The request in a line of a `run-batch` file or of a capture, or else the document itself."""
    for key in ("body", "request", "request_body") if isinstance(document, dict) and not is_request(document) else ():
        if is_request(inner := body_in(_parsed("json", document.get(key)))):
            return inner
    return document


def without_constraints(body: dict[str, Any]) -> dict[str, Any]:
    """The same request with a free output. Its tools stay in the prompt, and the model may call them as it likes."""
    dropped = (
        "structured_outputs",
        "response_format",
        "text",
        "output_format",
        "json_schema",
        "grammar",
        "tool_choice",
    )
    free = {name: value for name, value in body.items() if name not in dropped and not name.startswith("guided_")}
    if "output_config" in body:
        free["output_config"] = {
            name: value for name, value in _object(body, "output_config").items() if name != "format"
        }

    def loosened(tool: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in tool.items() if name not in ("strict", "format")}
        return kept | {key: loosened(kept[key]) for key in ("function", "custom") if isinstance(kept.get(key), dict)}

    return free | ({"tools": list(map(loosened, _tools(body)))} if _tools(body) else {})


def guided_fields(body: dict[str, Any]) -> list[tuple[str, str, Any]]:
    """The `guided_*` constraints, type-checked, each as its field, kind and value."""
    found = []
    for name, value in body.items():
        if not name.startswith("guided_") or value is None:
            continue
        if name in GUIDED_FIELDS:
            kind, types, expected = GUIDED_FIELDS[name]
            if not isinstance(value, types) or (kind == "choice" and not all(isinstance(v, str) for v in value)):
                raise ConstraintError("malformed", f"expected {expected}", name)
            found.append((name, kind, value))
        elif name not in GUIDED_OPTIONS:
            known = ", ".join([*GUIDED_FIELDS, *GUIDED_OPTIONS])
            raise ConstraintError(
                "option", f"unknown field; the fields are {known}, and options go in vllm_xargs", name
            )
        elif not isinstance(value, str):
            raise ConstraintError("malformed", "expected a string", name)
    return found


def other_servers_fields(body: dict[str, Any]) -> list[tuple[str, str, Any]]:
    """Like `guided_fields`, for those of llama.cpp's clients. OpenAI's old `functions` are refused."""
    if body.get("functions") and body.get("function_call") != "none":
        reason = 'this is not read; write "tools": [{"type": "function", "function": FUNCTION}] and "tool_choice"'
        raise ConstraintError("unsupported", reason, "functions")
    found = []
    for name, like in (("json_schema", "guided_json"), ("grammar", "guided_grammar")):
        if (value := body.get(name)) not in (None, ""):
            kind, types, expected = GUIDED_FIELDS[like]
            if not isinstance(value, types):
                raise ConstraintError("malformed", f"expected {expected}", name)
            found.append((name, kind, value))
    return found


def with_one_messages_format(body: dict[str, Any]) -> dict[str, Any]:
    """A body of `/v1/messages` as vLLM needs it, which ignores `output_format` and an empty schema."""
    config, older = _object(body, "output_config"), body.get("output_format")
    if not isinstance(wanted := config.get("format") or older, dict):
        if older is not None:
            raise ConstraintError("malformed", "expected an object", "output_format")
        return body
    if older not in (None, wanted):
        raise ConstraintError("option", "output_config gives another format", "output_format")
    if (schema := wanted.get("schema")) is None:
        raise ConstraintError("malformed", "a json_schema format needs a schema", "output_config/format")
    schema = {"description": "any JSON value"} if schema == {} else schema
    return body | {"output_config": config | {"format": wanted | {"schema": schema}}}


def is_constrained(body: dict[str, Any]) -> bool:
    """Whether a request has a constraint, or tools that must be enforced. Raises if one is malformed."""
    is_restricted = allowed_tools(body.get("tool_choice")) is not None
    return is_restricted or not all(asked.is_free for asked in read_request(body).values())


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


def only_one(found: list[tuple[str, str, Any]]) -> tuple[str, Any] | None:
    """The same constraint may be given twice, since some clients send both spellings."""
    for name, kind, value in found[1:]:
        if (kind, _parsed(kind, value)) != (found[0][1], _parsed(*found[0][1:])):
            raise ConstraintError("option", f"a request takes one constraint, but {found[0][0]} gives another", name)
    return found[0][1:] if found else None


def _parsed(kind: str, value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and kind in ("json", "structural_tag") else value
    except (ValueError, RecursionError):
        return value


class Asked(NamedTuple):
    """One constraint, with the options that go with it."""

    params: GuidedDecodingParams
    options: dict[str, Any]
    # The JSON schema that it enforces, if any.
    schema: Any = None
    # Whether it is a tool that a server leaves free, since it is not strict and no call is forced.
    is_free: bool = False
    # How a server with the plugin treats it otherwise than one without.
    changes: tuple[str, ...] = ()
    warnings: tuple[Note, ...] = ()


def read_request(body: dict[str, Any]) -> dict[str, Asked]:
    """The output's constraint and each tool's arguments, by name, for those that have no server to ask."""
    found = guided_fields(body) + other_servers_fields(body)
    ignored = [name for name, _, _ in found] + ["output_format"] * bool(body.get("output_format"))
    outputs = _object(body, "structured_outputs")
    if unknown := outputs.keys() - {field.name for field in fields(GuidedDecodingParams)}:
        raise ConstraintError("option", "unknown field", f"structured_outputs/{min(unknown)}")
    style = {name: value for name, value in outputs.items() if name.startswith(("disable_", "whitespace_"))}
    found += [("structured_outputs", k, v) for k, v in outputs.items() if k not in style and v is not None]
    formats = {
        "response_format": _object(body, "response_format"),
        "text": _object(_object(body, "text"), "format"),
        "output_config": _object(_object(body, "output_config"), "format"),
        "output_format": _object(body, "output_format"),
    }
    for name, wanted in formats.items():
        if wanted.get("type") == "json_object":
            found.append(
                (name, "json_object", True) if wanted.get("schema") is None else (name, "json", wanted["schema"])
            )
        elif wanted.get("type") == "structural_tag":
            found.append((name, "structural_tag", wanted))
        elif wanted.get("type") == "json_schema":
            if (schema := (_object(wanted, "json_schema") or wanted).get("schema")) is None:
                raise ConstraintError("malformed", "a json_schema format needs a schema", name)
            found.append((name, "json", schema))
    if body.get("guided_whitespace_pattern") is not None:
        style["whitespace_pattern"] = body["guided_whitespace_pattern"]
    options = dict(_object(body, "vllm_xargs"))
    if body.get("guided_decoding_backend") is not None:
        options["guided_decoding_backend"] = body["guided_decoding_backend"]
    constraints = {}
    if output := only_one(found):
        kind, value = output
        schema = _parsed(kind, value) if kind == "json" else None
        changes = tuple(f"{name} is enforced, and no longer ignored" for name in ignored)
        constraints["output"] = Asked(GuidedDecodingParams(**{kind: value}, **style), options, schema, False, changes)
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
            is_free = mode == "none" or named not in (None, name) or (mode == "auto" and not is_strict)
            changes = ("a forced call's arguments are enforced without strict",) * (not is_free and not is_strict)
            params = GuidedDecodingParams(structural_tag=tag, **style)
            constraints[f"tool {name}"] = Asked(params, options | lenient, schema, is_free, changes)
    return constraints


def _object(holder: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := holder.get(name) or {}, dict):
        raise ConstraintError("malformed", "expected an object", name)
    return value
