"""OpenAPI's `discriminator`: a key whose value names the branch of a `oneOf` that an object takes."""

from typing import Any

from .formulas import Tag
from .literals import one_of_values


def tags_of(schema: dict[str, Any], place: str) -> list[Tag | None]:
    """One for each branch, or none at all. A branch has no name unless it is a reference."""
    discriminator = schema.get("discriminator")
    if not isinstance(discriminator, dict) or not isinstance(key := discriminator.get("propertyName"), str):
        return []
    mapping = discriminator["mapping"] if isinstance(discriminator.get("mapping"), dict) else {}

    def tag(branch: Any) -> Tag | None:
        if not isinstance(branch, dict) or not isinstance(reference := branch.get("$ref"), str):
            return None
        name = reference.rpartition("/")[2]
        names = [value for value, target in mapping.items() if target in (reference, name)]
        return Tag(key, one_of_values(names or [name], place))

    return [tag(branch) for branch in schema["oneOf"]]
