"""Every keyword that asserts something. Any other keyword is an annotation."""

from functools import cache
from typing import NamedTuple

DRAFTS = {"draft-03": 4, "draft-04": 4, "draft-06": 6, "draft-07": 7, "2019-09": 2019, "2020-12": 2020}


class Keyword(NamedTuple):
    """The form of its value, and the first and last draft that define it."""

    form: str
    since: int = 4
    until: int = 2020


ENFORCED = {
    "$ref": Keyword("string"),
    "$dynamicRef": Keyword("string", 2020),
    "$recursiveRef": Keyword("string", 2019, 2019),
    "allOf": Keyword("schemas"),
    "anyOf": Keyword("schemas"),
    "oneOf": Keyword("schemas"),
    "not": Keyword("schema"),
    "if": Keyword("schema", 7),
    "then": Keyword("schema", 7),
    "else": Keyword("schema", 7),
    "type": Keyword("names"),
    "nullable": Keyword("any"),
    "enum": Keyword("list"),
    "const": Keyword("any", 6),
    "minimum": Keyword("number"),
    "maximum": Keyword("number"),
    "exclusiveMinimum": Keyword("number or boolean"),
    "exclusiveMaximum": Keyword("number or boolean"),
    "multipleOf": Keyword("positive number"),
    "minLength": Keyword("count"),
    "maxLength": Keyword("count"),
    "pattern": Keyword("string"),
    "format": Keyword("string"),
    "items": Keyword("schema or schemas"),
    "prefixItems": Keyword("schemas", 2020),
    "additionalItems": Keyword("schema", 4, 2019),
    "unevaluatedItems": Keyword("schema", 2019),
    "contains": Keyword("schema", 6),
    "minContains": Keyword("count", 2019),
    "maxContains": Keyword("count", 2019),
    "minItems": Keyword("count"),
    "maxItems": Keyword("count"),
    "uniqueItems": Keyword("boolean"),
    "properties": Keyword("map"),
    "patternProperties": Keyword("map"),
    "additionalProperties": Keyword("schema"),
    "unevaluatedProperties": Keyword("schema", 2019),
    "propertyNames": Keyword("schema", 6),
    "required": Keyword("strings or boolean"),
    "minProperties": Keyword("count"),
    "maxProperties": Keyword("count"),
    "dependencies": Keyword("map", 4, 7),
    "dependentRequired": Keyword("map", 2019),
    "dependentSchemas": Keyword("map", 2019),
    "x-guided-number": Keyword("object"),
    "x-guided-quote": Keyword("boolean"),
}
# The keywords that assert nothing and are common enough not to be taken for a mistake.
ANNOTATIONS = frozenset(
    {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$defs", "definitions"}
    | {"$comment", "title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly"}
    | {"contentEncoding", "contentMediaType", "contentSchema", "discriminator", "propertyOrdering", "propertyOrder"}
)


def draft_of(document: object) -> int | None:
    stated = document.get("$schema") if isinstance(document, dict) else None
    return next((draft for name, draft in DRAFTS.items() if name in str(stated)), None)


@cache
def foreign_keywords(draft: int) -> frozenset[str]:
    return frozenset(name for name, keyword in ENFORCED.items() if not keyword.since <= draft <= keyword.until)


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and abs(value) < float("inf"))


def is_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


# Each form's test, and how a message describes it.
FORMS = {
    "any": (lambda value: True, ""),
    "string": (lambda value: isinstance(value, str), "a string"),
    "boolean": (lambda value: isinstance(value, bool), "true or false"),
    "list": (lambda value: isinstance(value, list), "a list"),
    "map": (lambda value: isinstance(value, dict), "an object"),
    "object": (lambda value: isinstance(value, dict), "an object"),
    "names": (lambda value: isinstance(value, str) or is_strings(value), "a type's name or a list of them"),
    "number": (_is_number, "a number"),
    "number or boolean": (lambda value: _is_number(value) or isinstance(value, bool), "a number"),
    "positive number": (lambda value: _is_number(value) and value > 0, "a number above 0"),
    "count": (lambda value: _is_number(value) and value >= 0 and value % 1 == 0, "a whole number, 0 or more"),
    "schema": (lambda value: isinstance(value, dict | bool), "a schema"),
    "schemas": (lambda value: isinstance(value, list), "a list of schemas"),
    "schema or schemas": (lambda value: isinstance(value, dict | bool | list), "a schema or a list of them"),
    "strings or boolean": (lambda value: is_strings(value) or isinstance(value, bool), "a list of strings"),
}
