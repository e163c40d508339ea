"""The constraints in the JSON body of a request, in each spelling that vLLM's endpoints have."""

import json
from dataclasses import fields
from typing import Any

from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..readers.tags import TOOLS_KEY

# Each old field's kind, the types that it takes, and how a message describes them.
GUIDED_FIELDS: dict[str, tuple[str, Any, str]] = {
    "guided_json": ("json", dict | str, "a JSON schema, as an object or a string"),
    "guided_regex": ("regex", str, "a string"),
    "guided_choice": ("choice", list, "a list of strings"),
    "guided_grammar": ("grammar", str, "a string"),
}
GUIDED_OPTIONS = ("guided_whitespace_pattern", "guided_decoding_backend")
_PARTS = (*GUIDED_FIELDS, "structured_outputs", "response_format", "messages", "prompt", "input", "tools")


def is_request(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint(_PARTS) and "type" not in document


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


def read_request(body: dict[str, Any]) -> tuple[dict[str, GuidedDecodingParams], dict[str, Any]]:
    """The output's constraint and each tool's parameters, by name, and the request's options."""
    found = guided_fields(body)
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
            found.append((name, "json_object", True))
        elif wanted.get("type") == "structural_tag":
            found.append((name, "structural_tag", wanted))
        elif wanted.get("type") == "json_schema":
            if (schema := (_object(wanted, "json_schema") or wanted).get("schema")) is None:
                raise ConstraintError("malformed", "a json_schema format needs a schema", name)
            found.append((name, "json", schema))
    if body.get("guided_whitespace_pattern") is not None:
        style["whitespace_pattern"] = body["guided_whitespace_pattern"]
    constraints = {}
    if output := only_one(found):
        constraints["output"] = GuidedDecodingParams(**{output[0]: output[1]}, **style)
    tools = body.get("tools")
    for tool in (tool for tool in (tools if isinstance(tools, list) else ()) if isinstance(tool, dict)):
        function = _object(tool, "function") or tool
        schema, name = function.get("parameters", function.get("input_schema")), str(function.get("name"))
        if isinstance(schema, dict):
            marked = schema | {TOOLS_KEY: {name: function.get("strict") is True}}
            constraints[f"tool {name}"] = GuidedDecodingParams(json=marked, **style)
    options = dict(_object(body, "vllm_xargs"))
    if body.get("guided_decoding_backend") is not None:
        options["guided_decoding_backend"] = body["guided_decoding_backend"]
    return constraints, options


def _object(holder: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := holder.get(name) or {}, dict):
        raise ConstraintError("malformed", "expected an object", name)
    return value
