"""The fields in which clients write a constraint: vLLM's own, its old ones, and those of other servers."""

import json
from typing import Any, NamedTuple

from ..errors import ConstraintError
from .tools import definition

# Each old field's kind, the types that it takes, and how a message describes them.
GUIDED_FIELDS: dict[str, tuple[str, Any, str]] = {
    "guided_json": ("json", dict | str, "a JSON schema, as an object or a string"),
    "guided_regex": ("regex", str, "a string"),
    "guided_choice": ("choice", list, "a list of strings"),
    "guided_grammar": ("grammar", str, "a string"),
}
GUIDED_OPTIONS = ("guided_whitespace_pattern", "guided_decoding_backend")
# Those of llama.cpp and SGLang, and one more that vLLM once had.
_OTHER_FIELDS: dict[str, tuple[str, Any, str]] = {
    "json_schema": GUIDED_FIELDS["guided_json"],
    "grammar": GUIDED_FIELDS["guided_grammar"],
    "regex": GUIDED_FIELDS["guided_regex"],
    "ebnf": GUIDED_FIELDS["guided_grammar"],
    "structural_tag": ("structural_tag", dict | str, "a structural tag, as an object or a string"),
}
# `format` is Ollama's. `text` and `output_config` hold a `format` among other things.
CONSTRAINT_FIELDS = ("structured_outputs", "response_format", "output_format", "format", "text", *_OTHER_FIELDS)
# OpenAI's SDK merges `extra_body` into the body, but a client that writes its own JSON copies the name.
_ENVELOPES = ("extra_body", "nvext")


class Spelled(NamedTuple):
    """A constraint, and the field that gave it."""

    field: str
    kind: str
    value: Any

    @property
    def parsed(self) -> Any:
        return parsed(self.value) if self.kind in ("json", "structural_tag") else self.value


def parsed(value: Any) -> Any:
    """The value of JSON text, and anything else as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def object_in(holder: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := holder.get(name) or {}, dict):
        raise ConstraintError("malformed", "expected an object", name)
    return value


def only_one(found: list[Spelled]) -> Spelled | None:
    """The same constraint may be given twice, since some clients send both spellings."""
    for other in found[1:]:
        if (other.kind, other.parsed) != (found[0].kind, found[0].parsed):
            reason = f"a request takes one constraint, but {found[0].field} gives another"
            raise ConstraintError("option", reason, other.field)
    return found[0] if found else None


def without_envelopes(body: dict[str, Any]) -> dict[str, Any]:
    """The body with the constraints of `extra_body` and `nvext` at its top."""
    for envelope in _ENVELOPES:
        if not isinstance(body.get(envelope), dict):
            continue
        inner, moved = body[envelope], (*CONSTRAINT_FIELDS, "output_config", "tools", "tool_choice", "nvext")
        for name, value in inner.items():
            if value is None or not (name in moved or name.startswith("guided_")):
                continue
            if body.get(name) not in (None, value):
                raise ConstraintError("option", f"the request gives another {name}", f"{envelope}/{name}")
            body = body | {name: value}
        if options := {k: v for k, v in object_in(inner, "vllm_xargs").items() if k.startswith("guided_")}:
            body = body | {"vllm_xargs": options | object_in(body, "vllm_xargs")}
    return body


def guided_fields(body: dict[str, Any]) -> list[Spelled]:
    """The `guided_*` constraints, type-checked."""
    found = []
    for name, value in body.items():
        if not name.startswith("guided_") or value is None:
            continue
        if name in GUIDED_FIELDS:
            found.append(_checked(name, value, *GUIDED_FIELDS[name]))
        elif name not in GUIDED_OPTIONS:
            known = ", ".join([*GUIDED_FIELDS, *GUIDED_OPTIONS])
            reason = f"unknown field; the fields are {known}, and options go in vllm_xargs"
            raise ConstraintError("option", reason, name)
        elif not isinstance(value, str):
            raise ConstraintError("malformed", "expected a string", name)
    return found


def _checked(name: str, value: Any, kind: str, types: Any, expected: str) -> Spelled:
    if not isinstance(value, types) or (kind == "choice" and not all(isinstance(each, str) for each in value)):
        raise ConstraintError("malformed", f"expected {expected}", name)
    return Spelled(name, kind, json.dumps(value) if kind == "structural_tag" and isinstance(value, dict) else value)


def fields_of_no_endpoint(body: dict[str, Any]) -> list[Spelled]:
    """The constraints that stock vLLM ignores wherever they are sent. OpenAI's old `functions` are refused."""
    if body.get("functions") and body.get("function_call") != "none":
        reason = 'this is not read; write "tools": [{"type": "function", "function": FUNCTION}] and "tool_choice"'
        raise ConstraintError("unsupported", reason, "functions")
    found = guided_fields(body)
    found += [_checked(n, body[n], *like) for n, like in _OTHER_FIELDS.items() if body.get(n) not in (None, "")]
    wanted = parsed(body.get("format"))
    if wanted == "json":
        found.append(Spelled("format", "json_object", value=True))
    elif isinstance(wanted, dict):
        is_format = wanted.get("type") in ("text", "json_object", "json_schema")
        found += _in_format("format", wanted) if is_format else [Spelled("format", "json", wanted)]
    return found


def formats(body: dict[str, Any]) -> list[Spelled]:
    """The constraints in the format field of any endpoint."""
    found = _in_format("response_format", object_in(body, "response_format"))
    for holder in ("text", "output_config"):
        found += _in_format(holder, object_in(body[holder], "format")) if isinstance(body.get(holder), dict) else []
    return found + _in_format("output_format", object_in(body, "output_format"))


def schema_in(wanted: dict[str, Any]) -> Any:
    """The schema of a format, in the spelling of Chat or of Responses. Some clients give one to `json_object` too."""
    inner = object_in(wanted, "json_schema")
    if wanted.get("type") == "json_object" and inner.keys() - {"name", "description", "schema", "strict"}:
        return inner.get("schema", inner)
    return (inner if inner.get("schema") is not None else wanted).get("schema")


def _in_format(name: str, wanted: dict[str, Any]) -> list[Spelled]:
    kind = wanted.get("type")
    if kind == "structural_tag":
        return [Spelled(name, kind, json.dumps(wanted))]
    if kind in (None, "text"):
        return []
    if kind not in ("json_object", "json_schema"):
        raise ConstraintError("malformed", 'expected a type of "json_schema", "json_object" or "text"', name)
    if (schema := schema_in(wanted)) is None and kind == "json_schema":
        raise ConstraintError("malformed", "a json_schema format needs a schema", name)
    return [Spelled(name, "json_object", value=True) if schema is None else Spelled(name, "json", schema)]


def fields_that_vllm_ignores(unread: dict[str, Any]) -> list[Spelled]:
    """The constraints among the fields that an endpoint does not read."""
    tools = (
        [definition(t) for t in unread["tools"] if isinstance(t, dict)] if isinstance(unread.get("tools"), list) else []
    )
    choice = unread.get("tool_choice")
    if tools and choice != "none" and (choice not in (None, "auto") or any(tool.get("strict") for tool in tools)):
        raise ConstraintError("unsupported", "this endpoint has no tools; send them to /v1/chat/completions", "tools")
    return fields_of_no_endpoint(unread) + formats(unread)


def with_one_messages_format(body: dict[str, Any]) -> dict[str, Any]:
    """A body of `/v1/messages` with its constraint in `output_config`, the one place where vLLM reads it."""
    outputs = [
        Spelled("structured_outputs", *item)
        for item in object_in(body, "structured_outputs").items()
        if item[1] not in (None, False)
    ]
    if (wanted := only_one(formats(body) + fields_of_no_endpoint(body) + outputs)) is None:
        return body
    if wanted.kind not in ("json", "json_object") or not isinstance(wanted.parsed, dict | bool):
        reason = 'this endpoint takes only "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}'
        raise ConstraintError("unsupported", f"{reason}; send other constraints to /v1/chat/completions", wanted.field)
    # vLLM ignores an empty schema.
    schema = (
        {"type": "object"}
        if wanted.kind == "json_object"
        else {"description": "any JSON value"}
        if wanted.parsed == {}
        else wanted.parsed
    )
    return body | {
        "output_config": object_in(body, "output_config") | {"format": {"type": "json_schema", "schema": schema}}
    }
