"""Pydantic classes as JSON schemas that allow only what the class accepts. Pydantic is imported on first use."""

import inspect
from typing import Any


def as_schema(value: Any) -> Any:
    """The schema of a pydantic class, and any other value as it is."""
    if not hasattr(value, "model_json_schema"):
        return value
    parameters = inspect.signature(value.model_json_schema).parameters.values()
    if not any(each.name == "schema_generator" or each.kind is each.VAR_KEYWORD for each in parameters):
        # The class writes its own schema.
        return value.model_json_schema()
    from .generator import AcceptedValues

    return value.model_json_schema(schema_generator=AcceptedValues)
