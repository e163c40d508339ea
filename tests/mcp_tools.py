"""120 model-written tools in the manner of MCP servers, each with arguments that are valid for it."""

import random

_TEXT = {"type": "string"}
# Each field's schema, and a value for it.
_FIELDS = {
    "assignees": ({"type": "array", "items": _TEXT, "maxItems": 10}, ["ana", "bo"]),
    "author": ({"$ref": "#/$defs/person"}, {"name": "Ana", "email": "ana@example.com"}),
    "body": (_TEXT | {"maxLength": 65536}, "Fails when `k < parameters.length`.\n\n  #include <functional>"),
    "branch": (_TEXT | {"pattern": "^[A-Za-z0-9._/-]+$", "maxLength": 255}, "fix/null-check"),
    "cursor": ({"anyOf": [_TEXT, {"type": "null"}], "default": None}, "Y3Vyc29y"),
    "direction": (_TEXT | {"enum": ["asc", "desc"]}, "desc"),
    "draft": ({"type": "boolean"}, False),
    "files": (
        {"type": "array", "items": {"properties": {"content": _TEXT, "path": _TEXT}, "required": ["path", "content"]}},
        [{"path": "a.py", "content": "print('a')\n"}],
    ),
    "filter": ({"$ref": "#/definitions/filter"}, {"all": [{"equals": "open", "field": "state"}]}),
    "labels": ({"type": "array", "items": {"enum": ["bug", "docs", "ui"]}, "uniqueItems": True}, ["ui", "bug"]),
    "message": (_TEXT | {"minLength": 1}, "    indented = True"),
    "owner": (_TEXT | {"minLength": 1, "maxLength": 39}, "octo-org"),
    "page": ({"type": "number", "minimum": 1}, 2),
    "payload": ({"type": "object", "additionalProperties": True}, {"retries": 3, "tags": ["a"], "on": None}),
    "perPage": ({"type": "integer", "minimum": 1, "maximum": 100}, 30),
    "query": (_TEXT | {"maxLength": 256}, "is:open <b>label</b>:bug"),
    "settings": ({"type": "object", "properties": {}}, {"theme": "dark"}),
    "since": (_TEXT | {"format": "date-time"}, "2026-03-01T09:30:00Z"),
    "state": (_TEXT | {"enum": ["open", "closed", "all"]}, "open"),
    "title": (_TEXT | {"maxLength": 64}, "Crash on an empty list"),
    "url": (_TEXT | {"format": "uri"}, "https://example.com/a?b=c"),
}
_DEFINITIONS = {
    "author": {"$defs": {"person": {"properties": {"email": _TEXT, "name": _TEXT}, "required": ["name"]}}},
    "filter": {
        "definitions": {
            "filter": {
                "type": "object",
                "properties": {
                    "all": {"type": "array", "items": {"$ref": "#/definitions/filter"}},
                    "equals": _TEXT,
                    "field": _TEXT,
                },
            }
        }
    },
}
_VERBS = "add close create delete export get list merge search update"
_THINGS = "alert branch comment gist issue issue_comment label milestone project release review workflow"


def mcp_tools(seed=0):
    """For each tool's name: its schema, whose keys are alphabetical, and arguments in another order."""
    rng, tools = random.Random(seed), {}
    for name in (f"{verb}_{thing}" for verb in _VERBS.split() for thing in _THINGS.split()):
        keys = sorted(rng.sample(sorted(_FIELDS), rng.randint(0, 8)))
        properties = {key: _FIELDS[key][0] | {"description": f"The {key} for {name}."} for key in keys}
        schema = {"type": "object", "properties": properties, "required": rng.sample(keys, len(keys) // 2)}
        for key in keys:
            schema |= _DEFINITIONS.get(key, {})
        given = [key for key in rng.sample(keys, len(keys)) if key in schema["required"] or rng.random() < 0.7]
        tools[name] = schema, {key: _FIELDS[key][1] for key in given}
    return tools
