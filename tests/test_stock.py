"""What `explain` says of stock vLLM's engines, shown on each engine's own reader of JSON Schema."""

import json
import re

import pytest
from support import INTEGER, STRING, is_valid

from vllm_guided_plugin.stock import GAPS

PAIR = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER}}
INTEGERS = {"type": "array", "items": INTEGER}
# For each keyword, a schema, and a value on which an engine with the gap goes wrong.
CASES = {
    "uniqueItems": (INTEGERS | {"uniqueItems": True}, [1, 1]),
    "contains": (INTEGERS | {"contains": {"const": 2}}, [1]),
    "not": (INTEGER | {"not": {"const": 1}}, 1),
    "if": (INTEGER | {"if": {"const": 1}, "then": {"const": 2}}, 1),
    "dependentRequired": (PAIR | {"dependentRequired": {"a": ["b"]}}, {"a": 1}),
    "dependentSchemas": (PAIR | {"dependentSchemas": {"a": {"required": ["b"]}}}, {"a": 1}),
    "dependencies": (
        PAIR | {"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"]}},
        {"a": 1},
    ),
    "propertyNames": ({"type": "object", "propertyNames": {"maxLength": 1}}, {"ab": 1}),
    "multipleOf": ({"type": "number", "multipleOf": 0.5}, 0.7),
    "oneOf": ({"oneOf": [INTEGER, {"type": "number"}]}, 1),
    "allOf": ({"allOf": [INTEGER, {"minimum": 5}]}, 1),
    "minimum": (INTEGER | {"minimum": 5}, 1),
    "maximum": (INTEGER | {"maximum": 0}, 1),
    "minLength": (STRING | {"minLength": 1}, "a\n"),
    "maxLength": (STRING | {"maxLength": 5}, "a\n"),
    "pattern": (STRING | {"pattern": "a"}, "ab"),
}


def accepts(engine, schema, text):
    """None if the engine refuses the schema."""
    if engine == "guidance":
        from llguidance import LLMatcher, LLTokenizer

        matcher = LLMatcher(LLTokenizer("byte"), LLMatcher.grammar_from_json_schema(schema), log_level=0)
        return None if matcher.is_error() else matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()
    if engine == "xgrammar":
        import xgrammar

        matcher = xgrammar.GrammarMatcher(
            xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_json_schema(schema)
        )
        return matcher.accept_string(text) and matcher.is_completed()
    from outlines_core.json_schema import build_regex_from_schema

    return bool(re.fullmatch(build_regex_from_schema(json.dumps(schema)), text))


@pytest.mark.parametrize(("keyword", "engine"), [(keyword, engine) for keyword in GAPS for engine in GAPS[keyword]])
def test_the_gap_is_real(keyword, engine):
    schema, value = CASES[keyword]
    expected = None if GAPS[keyword][engine].startswith("refuses") else not is_valid(schema, value)
    assert accepts(engine, schema, json.dumps(value)) == expected
