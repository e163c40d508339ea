"""The labels that a schema lists for a place in a document.

The list may hold labels that other keywords rule out. The masks know better, and give those no probability.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .scalars import Path
from .subschemas import item_of, listed, target_of

# The values by their JSON text, in the schema's order. None stands for values that are not listed, or are not scalars.
Labels = dict[str, Any] | None


class Enums:
    """The labels in one document. `written` holds its scalars so far, which tell the branches of a union apart."""

    def __init__(self, schema: Any, written: Mapping[Path, Any]) -> None:
        self._root, self._written = schema, written
        self._listed: dict[int, Labels] = {}
        self._path: Path = ()
        # For that path, by subschema, depth and whether it is a branch. It also ends a cycle of references.
        self._found: dict[tuple[int, int, bool], Labels] = {}

    def at(self, path: Path) -> Labels:
        self._path, self._found = path, {}
        try:
            labels = self._within(self._root, 0)
        except RecursionError:
            # Under a recursive schema, an output can nest as deep as it is long.
            return None
        return None if not labels or labels == {"null": None} else labels

    def _within(self, schema: Any, depth: int, *, is_branch: bool = False) -> Labels:
        """The labels that are left by a subschema of the value that the first `depth` steps of the path lead to."""
        if not isinstance(schema, dict):
            return {} if schema is False else None
        if (key := (id(schema), depth, is_branch)) not in self._found:
            self._found[key] = labels = None
            for more in self._conditions(schema, depth, is_branch=is_branch):
                if labels is None:
                    labels = more
                elif more is not None:
                    labels = {text: value for text, value in labels.items() if text in more}
            self._found[key] = labels
        return self._found[key]

    def _conditions(self, schema: dict[str, Any], depth: int, *, is_branch: bool) -> Iterator[Labels]:
        """What each keyword leaves. All of them hold."""
        if depth < len(self._path):
            yield self._of_member(schema, depth, is_branch=is_branch)
        else:
            yield self._own(schema)
        if isinstance(reference := schema.get("$ref"), str):
            yield self._within(target_of(reference, self._root), depth, is_branch=is_branch)
        for part in listed(schema.get("allOf")):
            yield self._within(part, depth)
        for branches in filter(None, (listed(schema.get("anyOf")), listed(schema.get("oneOf")))):
            found = [self._within(branch, depth, is_branch=True) for branch in branches]
            if None not in found:
                yield {text: value for labels in found for text, value in (labels or {}).items()}

    def _own(self, schema: dict[str, Any]) -> Labels:
        if id(schema) not in self._listed:
            types, values = _types(schema), [schema["const"]] if "const" in schema else listed(schema.get("enum"))
            if not values and types and types <= {"boolean", "null"}:
                values = [True, False] * ("boolean" in types) + [None] * ("null" in types)
            is_listed = values and not any(isinstance(value, dict | list) for value in values)
            self._listed[id(schema)] = {_text(value): value for value in values} if is_listed else None
        return self._listed[id(schema)]

    def _of_member(self, schema: dict[str, Any], depth: int, *, is_branch: bool) -> Labels:
        step, types = self._path[depth], _types(schema)
        if (types and ("array" if isinstance(step, int) else "object") not in types) or self._own(schema):
            return {}
        if isinstance(step, int):
            return self._within(item_of(schema, step), depth + 1)
        properties = schema.get("properties")
        properties = properties if isinstance(properties, dict) else {}
        if is_branch and self._is_ruled_out(properties, self._path[:depth]):
            return {}
        if step in properties:
            return self._within(properties[step], depth + 1)
        if schema.get("patternProperties"):
            return None
        # A branch that declares other keys is taken to be closed.
        others = schema.get("additionalProperties", not (is_branch and properties))
        return self._within(others, depth + 1)

    def _is_ruled_out(self, properties: dict[str, Any], place: Path) -> bool:
        """Whether the object there has a value already that these properties do not list."""
        for name, schema in properties.items():
            if (*place, name) in self._written and isinstance(schema, dict):
                labels = self._own(schema)
                if labels and _text(self._written[*place, name]) not in labels:
                    return True
        return False


def _text(value: Any) -> str:
    """The same for values that JSON Schema takes as equal, such as 1 and 1.0."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, ensure_ascii=False)


def _types(schema: dict[str, Any]) -> set[str]:
    given = schema.get("type")
    names = {name for name in ([given] if isinstance(given, str) else listed(given)) if isinstance(name, str)}
    return names | {"null"} if names and schema.get("nullable") is True else names
