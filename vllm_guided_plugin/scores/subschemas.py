"""Steps from a JSON schema to its parts, as it was written. The schema has been planned, so it need not be checked."""

from typing import Any
from urllib.parse import unquote


def listed(value: Any) -> list[Any]:
    """A keyword's array, which is empty if it has none."""
    return value if isinstance(value, list) else []


def item_of(schema: dict[str, Any], index: int) -> Any:
    """The subschema for an array's item, in any draft's spelling. None if there is none."""
    is_old_tuple = isinstance(schema.get("items"), list)
    first, rest = ("items", "additionalItems") if is_old_tuple else ("prefixItems", "items")
    return schema[first][index] if index < len(listed(schema.get(first))) else schema.get(rest)


def target_of(reference: str, root: Any) -> Any:
    """The subschema that a `$ref` leads to. None unless that is a JSON pointer into the schema itself."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    found = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found
