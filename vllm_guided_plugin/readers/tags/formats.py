"""The shape of xgrammar's structural tags, checked before anything reads one."""

from collections.abc import Iterator
from typing import Any

from ...errors import ConstraintError

Format = dict[str, Any]

_TEXT, _FLAG, _COUNT, _TOKEN = (str,), (bool,), (int, type(None)), (int, str)
_CALLS = {"tags": ["tag"], "at_least_one?": _FLAG, "stop_after_first?": _FLAG}
# Each format's fields: a tuple of types, the name of a nested form, or a list of either. "?" marks an optional one.
FIELDS: dict[str, dict[str, Any]] = {
    "const_string": {"value": _TEXT},
    "json_schema": {"json_schema": (dict, bool), "style?": _TEXT, "excludes?": [_TEXT], "max_whitespace_cnt?": _COUNT}
    | {"suffix?": _TEXT, "verbatim?": _FLAG},
    "qwen_xml_parameter": {"json_schema": (dict, bool)},
    "any_text": {"excludes?": [_TEXT], "max_chars?": _COUNT, "max_tokens?": _COUNT},
    "regex": {"pattern": _TEXT, "not_at_start?": _TEXT},
    "grammar": {"grammar": _TEXT, "not_at_start?": _TEXT},
    "sequence": {"elements": ["format"]},
    "or": {"elements": ["format"]},
    "optional": {"content": "format"},
    "plus": {"content": "format"},
    "star": {"content": "format"},
    "repeat": {"content": "format", "min": (int,), "max": (int,)},
    "tag": {"begin": "edge", "content": "format", "end": "edges"},
    "triggered_tags": {"triggers": [_TEXT], "excludes?": [_TEXT]} | _CALLS,
    "tags_with_separator": {"separator": _TEXT} | _CALLS,
    "dispatch": {"rules": ["rule"], "loop?": _FLAG, "excludes?": [_TEXT]},
    "token": {"token": _TOKEN},
    "exclude_token": {"exclude_tokens?": [_TOKEN]},
    "any_tokens": {"exclude_tokens?": [_TOKEN], "max_tokens?": _COUNT},
    "token_triggered_tags": {"trigger_tokens": [_TOKEN], "exclude_tokens?": [_TOKEN]} | _CALLS,
    "token_dispatch": {"rules": ["rule"], "loop?": _FLAG, "exclude_tokens?": [_TOKEN]},
    # The plugin's own: a JSON list of one or more objects. Each of `calls` has the keys and values of one, in order.
    "call_list": {"calls": [["rule"]], "max?": _COUNT},
    # Also its own: like `dispatch`, with all or some special tokens in its text, which cannot start as a regex does.
    "prose": {"rules": ["rule"], "loop": _FLAG, "excludes": [_TEXT], "special_tokens": "texts or all"}
    | {"not_at_start?": _TEXT},
}


def current_form(document: Any) -> Format:
    """The tag's format, with the old `structures` and `triggers` form rewritten."""
    if not isinstance(document, dict) or ("format" not in document and "structures" not in document):
        raise ConstraintError("malformed", "a structural tag needs a format, or structures and triggers", "#")
    if "structures" not in document:
        return document["format"]
    check_fields(document, {"structures": [(dict,)], "triggers": [_TEXT]}, "#")
    tags = []
    for index, old in enumerate(document["structures"]):
        check_fields(old, {"begin": _TEXT, "schema": (dict, bool), "end": _TEXT}, f"#/structures/{index}")
        content = {"type": "json_schema", "json_schema": old["schema"]}
        tags.append({"type": "tag", "begin": old["begin"], "content": content, "end": old["end"]})
    return {"type": "triggered_tags", "triggers": document["triggers"], "tags": tags}


def checked(node: Any, place: str, default: str | None = None) -> list[tuple[str, Format]]:
    """The format and all inside it, each with its place."""
    kind = node.setdefault("type", default) if isinstance(node, dict) else None
    if not isinstance(kind, str) or kind not in FIELDS or (default and kind != default):
        raise ConstraintError("malformed", f"expected a format of type {default or ', '.join(FIELDS)}", place)
    return [(place, node), *check_fields(node, FIELDS[kind], place)]


def check_fields(node: Format, fields: dict[str, Any], place: str) -> list[tuple[str, Format]]:
    found: list[tuple[str, Format]] = []
    for field, form in fields.items():
        if (name := field.removesuffix("?")) in node:
            found += _check(node[name], form, f"{place}/{name}")
        elif name == field:
            raise ConstraintError("malformed", f"{name} is missing", place)
    return found


def _check(value: Any, form: Any, place: str) -> Iterator[tuple[str, Format]]:
    if form == "texts or all":
        form = [_TEXT] if isinstance(value, list) else _FLAG
    if form == "edges":
        form = [_TEXT] if isinstance(value, list) and value else "edge"
    if form == "edge":
        form = "token" if isinstance(value, dict) else _TEXT
    if form == "rule":
        if not (isinstance(value, list) and len(value) == 2 and type(value[0]) in _TOKEN):
            raise ConstraintError("malformed", "expected a trigger and a format", place)
        yield from checked(value[1], f"{place}/1")
    elif isinstance(form, str):
        yield from checked(value, place, None if form == "format" else form)
    elif type(value) not in ((list,) if isinstance(form, list) else form):
        raise ConstraintError("malformed", f"expected {'list' if isinstance(form, list) else form[0].__name__}", place)
    elif isinstance(form, list):
        for index, item in enumerate(value):
            yield from _check(item, form[0], f"{place}/{index}")
