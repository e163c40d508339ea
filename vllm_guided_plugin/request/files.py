"""Constraints in files, for the command line and for preloading."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import ConstraintError
from ..language.reading import Reading
from ..params import GuidedDecodingParams
from ..plan import Note
from ..settings import Settings
from .bodies import Asked, body_in, is_request, read_request
from .bundling import bundle

KIND_OF_SUFFIX = {
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".lark": "grammar",
    ".gbnf": "grammar",
    ".ebnf": "grammar",
    ".regex": "regex",
}
Found = dict[str, Asked]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConstraintError("malformed", "the file is not UTF-8; save it as UTF-8", f"line {line}") from None
    except OSError as error:
        raise ConstraintError("malformed", f"cannot read the file: {error.strerror}") from None


def read_file(path: Path, settings: Settings, kind: str | None = None) -> Found:
    """The file's constraints by name. A request body or a list of tools can hold several."""
    kind = kind or KIND_OF_SUFFIX.get(path.suffix.lower())
    if kind is None:
        raise ConstraintError("option", f"cannot tell the kind from the name; use one of {' '.join(KIND_OF_SUFFIX)}")
    if kind == "grammar":
        return _only(grammar=_source(path, settings))
    if kind == "regex":
        # The line break with which an editor ends a file is not part of the regex.
        return _only(regex=_source(path, settings).rstrip("\n"))
    document = _document(path, settings, kind)
    if (request := _as_request(document)) is not None:
        if not (constraints := read_request(request)):
            raise ConstraintError("malformed", "the request has no constraint and no tool")
        return constraints
    if isinstance(document, list):
        return _only(choice=document)
    if isinstance(document, dict) and document.get("type") == "structural_tag":
        return _only(structural_tag=json.dumps(document))
    schema, files, unresolved = bundle(document, path, lambda other: _other_document(other, settings))
    advice = Note("#", "a server reads no file that a $ref names; send what `vllm-guided bundle` prints")
    params = GuidedDecodingParams(json=json.dumps(schema))
    return {"output": Asked(params, {}, schema, warnings=(advice,) * bool(files), unresolved=tuple(unresolved))}


def _source(path: Path, settings: Settings) -> str:
    if path.is_file() and path.stat().st_size > 4 * settings.max_size:
        raise settings.exceeded("max_size", f"the file has {path.stat().st_size} bytes")
    return read_text(path)


def _document(path: Path, settings: Settings, kind: str) -> Any:
    source = _source(path, settings)
    return _load_yaml(source, settings) if kind == "yaml" else Reading(settings).load_json(source)


def _other_document(path: Path, settings: Settings) -> Any:
    try:
        return _document(path, settings, KIND_OF_SUFFIX[path.suffix.lower()])
    except ConstraintError as error:
        raise error.within(path.name) from None


def read_lines(path: Path, settings: Settings) -> Iterator[tuple[int, Found | ConstraintError]]:
    """For each line of a file of requests that is not blank: its number, and its constraints or what is wrong."""
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if number == 1 and line.strip() in ("[", "{"):
                    reason = "this is one JSON document over many lines, where each line should be a whole request"
                    yield number, ConstraintError("malformed", reason)
                    return
                if line.strip():
                    yield number, _read_line(line, settings)
    except UnicodeDecodeError:
        yield (
            number + 1,
            ConstraintError("malformed", "from here or soon after, the file is not UTF-8; save it as UTF-8"),
        )
    except OSError as error:
        yield number + 1, ConstraintError("malformed", f"cannot read the file: {error.strerror}")


def _read_line(line: str, settings: Settings) -> Found | ConstraintError:
    try:
        if (request := _as_request(Reading(settings).load_json(line.rstrip("\n")))) is None:
            return ConstraintError("malformed", 'expected the body of a request, by itself or under "body"')
        return read_request(request)
    except ConstraintError as error:
        return ConstraintError(error.cause, error.reason, error.place.removeprefix("line 1, "))


def _as_request(document: Any) -> dict[str, Any] | None:
    """A request, or one made around what people have at hand: tools, an MCP tool list or a response format."""
    if is_request(document := body_in(document)):
        return dict(document)
    if isinstance(document, list):
        return {"tools": document} if document and all(map(_is_tool, document)) else None
    if not isinstance(document, dict):
        return None
    if isinstance(result := document.get("result"), dict) and "tools" in result:
        return {"tools": result["tools"]}
    if document.get("type") in ("json_schema", "json_object"):
        return {"response_format": document}
    return {"tools": [document]} if _is_tool(document) else None


def _is_tool(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    has_schema = "name" in value and not value.keys().isdisjoint(["parameters", "input_schema", "inputSchema"])
    return has_schema or value.get("type") in ("function", "custom", "web_search", "mcp")


def _only(**constraint: Any) -> Found:
    return {"output": Asked(GuidedDecodingParams(**constraint), {})}


def _load_yaml(source: str, settings: Settings) -> Any:
    """With YAML 1.2's scalars, as OpenAPI has them: `no`, `12:30` and `2024-01-01` are strings."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    for name, pattern in {
        "null": "~|null|Null|NULL|",
        "bool": "true|True|TRUE|false|False|FALSE",
        "int": "-?(?:0|[1-9][0-9]*)",
        "float": r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
        "merge": "<<",
    }.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{name}", re.compile(f"(?:{pattern})$"), None)
    try:
        document = yaml.load(source, Loader)
        # An alias can stand for any amount of text, so the size is checked while writing it out.
        size, chunks = 0, []
        for chunk in json.JSONEncoder().iterencode(document):
            chunks.append(chunk)
            if (size := size + len(chunk)) > settings.max_size:
                raise settings.exceeded("max_size", "the document is too long with its aliases written out")
        return json.loads("".join(chunks))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ConstraintError("malformed", f"invalid YAML: {error.problem}", place) from None
    except ConstraintError:
        raise
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise ConstraintError("malformed", f"invalid YAML: {error}") from None
