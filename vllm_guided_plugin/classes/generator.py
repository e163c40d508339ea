"""Pydantic's schema generator, corrected where its schema and its validator disagree."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any
from zoneinfo import available_timezones

from pydantic.json_schema import GenerateJsonSchema

from . import times, urls

Schema = dict[str, Any]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_EMAIL = r"[\w+-]+(?:\.[\w+-]+)*@(?:[a-zA-Z0-9]+[.-])*[a-zA-Z0-9]+\.[a-zA-Z]+"
_REAL = r"\d+(?:\.\d+)?"
# Formats of pydantic's own, which no validator knows.
_PATTERNS = {
    "fraction": r"^-?\d{1,100}(?:/[1-9]\d{0,99}|\.\d{1,100})?$",
    "name-email": rf"^(?:[^\x00-\x20\"<>@,;:()\[\]\\]+ )+<{_EMAIL}>$|^{_EMAIL}$",
}


class AcceptedValues(GenerateJsonSchema):
    """Each method gets a schema of pydantic's own kind, and gives a JSON schema."""

    def generate_inner(self, schema: Any) -> Schema:
        result = super().generate_inner(schema)
        for branch in (result, *result.get("anyOf", ())):
            if (name := branch.get("format")) in _PATTERNS:
                branch.setdefault("pattern", _PATTERNS[name])
            elif name == "zoneinfo":
                branch.setdefault("enum", sorted(available_timezones()))
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        numbers = list(_decimals(schema))
        return {"anyOf": [*numbers, *map(self._as_string, numbers)]}

    def complex_schema(self, schema: Any) -> Schema:
        return {"type": "string", "pattern": f"^-?{_REAL}(?:j|[+-]{_REAL}j)?$"}

    def str_schema(self, schema: Any) -> Schema:
        result = super().str_schema(schema)
        if schema.get("strip_whitespace") and (least := schema.get("min_length")):
            # The length is checked once the string is stripped.
            result["allOf"] = [{"pattern": r"\S" if least == 1 else rf"^\s*\S[\s\S]{{{least - 2},}}\S\s*$"}]
        return result

    def date_schema(self, schema: Any) -> Schema:
        return times.date_schema(schema)

    def datetime_schema(self, schema: Any) -> Schema:
        return times.datetime_schema(schema)

    def time_schema(self, schema: Any) -> Schema:
        return times.time_schema(schema)

    def timedelta_schema(self, schema: Any) -> Schema:
        result = super().timedelta_schema(schema)
        return times.timedelta_schema(schema) if result["type"] == "string" else result

    def url_schema(self, schema: Any) -> Schema:
        return _without_format(super().url_schema(schema)) | {"pattern": urls.pattern(schema)}

    def multi_host_url_schema(self, schema: Any) -> Schema:
        return _without_format(super().multi_host_url_schema(schema)) | {"pattern": urls.pattern(schema)}

    def dict_schema(self, schema: Any) -> Schema:
        result = super().dict_schema(schema)
        if "patternProperties" in result:
            result["additionalProperties"] = False
        elif "keys_schema" in schema:
            keys = self.resolve_ref_schema(self.generate_inner(schema["keys_schema"]))
            if keys.get("type") != "string" and keys.keys() & {"type", "anyOf", "enum"}:
                result["propertyNames"] = self._as_string(keys)
        return result

    def _as_string(self, schema: Schema) -> Schema:
        """The strings that pydantic turns into these values."""
        schema = self.resolve_ref_schema(schema)
        if "anyOf" in schema:
            return {"anyOf": list(map(self._as_string, schema["anyOf"]))}
        if "enum" in schema:
            return {"enum": list(map(str, schema["enum"]))}
        if schema.get("type") in ("integer", "number"):
            return {"type": "string", "x-guided-number": schema}
        return {"enum": ["true", "false"]} if schema.get("type") == "boolean" else schema


def _without_format(schema: Schema) -> Schema:
    return {name: value for name, value in schema.items() if name != "format"}


def _decimals(schema: Any) -> Iterator[Schema]:
    """A schema for each way to share `max_digits` between the two sides of the point."""
    digits, places = schema.get("max_digits"), schema.get("decimal_places")
    for decimals in range(digits + 1) if places is None and digits is not None else [places]:
        number: Schema = {"type": "number"}
        number |= {keyword: float(schema[name]) for name, keyword in _BOUNDS.items() if schema.get(name) is not None}
        steps = [Fraction(str(schema["multiple_of"]))] if schema.get("multiple_of") else []
        if steps := steps + ([] if decimals is None else [Fraction(1, 10**decimals)]):
            numerator = math.lcm(*(step.numerator for step in steps))
            number["multipleOf"] = numerator / math.gcd(*(step.denominator for step in steps))
        if digits is not None:
            limit = 10.0 ** max(digits - decimals, 0)
            number["exclusiveMaximum"] = min(limit, number.get("exclusiveMaximum", limit))
            number["exclusiveMinimum"] = max(-limit, number.get("exclusiveMinimum", -limit))
        yield number
