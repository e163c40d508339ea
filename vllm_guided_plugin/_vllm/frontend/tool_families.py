"""The constraint for a request with tools, in the format of a family that the plugin has a description of."""

import json
import re
from typing import Any

from ...calls.families import FAMILIES, Family, hunyuan
from ...calls.layout import Layout
from ...calls.tags import tag_format
from ...language.reading import Reading
from ...readers.tags.formats import Format, current_form

# For parsers to which vLLM gives no tag, or one whose name does not tell them apart.
_FAMILY_OF_CLASS = {
    "Gemma4EngineToolParser": "gemma4",
    "Llama4PythonicToolParser": "llama4_pythonic",
    "MistralToolParser": "mistral",
    "PythonicToolParser": "pythonic",
    "Qwen4EngineToolParser": "qwen4",
}
_HUNYUAN_CALLS = re.compile(r"<tool_calls(:[^\s>]+)?>")
_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_IN_PLACE_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "dependencies", "enum", "const")


def family_of(parser: Any) -> Family | None:
    """None for a format that only vLLM knows. A server has one tokenizer, so the answer is kept on the class."""
    if "guided_family" not in vars(kind := type(parser)):
        kind.guided_family = _find_family(parser.tool_parser, parser.model_tokenizer)
    family: Family | None = kind.guided_family
    return family


def _find_family(tool_parser: Any, tokenizer: Any) -> Family | None:
    # Someone else's subclass may read its calls in any way.
    if not type(tool_parser).__module__.startswith("vllm."):
        return None
    name = _FAMILY_OF_CLASS.get(type(tool_parser).__name__, tool_parser.structural_tag_model)
    if name == "hy_v4":
        found = next(filter(None, map(_HUNYUAN_CALLS.fullmatch, tokenizer.get_vocab())), None)
        return hunyuan((found and found[1]) or "")
    if name != "mistral":
        return FAMILIES.get(name)
    # Before version 11 of its tokenizer Mistral writes a JSON list, and before 13 it has no tokens for thinking.
    tokens, family = tokenizer.get_vocab(), FAMILIES[name]
    if "[ARGS]" not in tokens:
        return None
    return family if "[THINK]" in tokens else family._replace(thought=None, thinks_under_constraint=False)


def laid_out(family: Family, tools: dict[str, int], request: Any, sent: Any) -> tuple[Layout, Format]:
    """The layout and the tag's format, for the tools that may be called and the constraint that the client `sent`."""
    is_forced = request.tool_choice not in (None, "auto", "none")
    is_named = is_forced and request.tool_choice != "required"
    answer = None if is_forced or sent is None else _format_of(sent)
    layout = Layout(
        family,
        tools,
        has_prose=not is_forced and answer is None,
        has_format=answer is not None,
        format_may_look_like_a_call=family.style == "json" and _may_hold_arguments(answer, request),
        is_format_json=answer is not None and answer["type"] == "json_schema" and "style" not in answer,
        is_single=is_named or request.parallel_tool_calls is False,
    )
    return layout, tag_format(layout, answer)


def _format_of(outputs: Any) -> Format:
    """vLLM's `StructuredOutputsParams` as a part of a tag."""

    def loaded(document: Any) -> Any:
        return Reading().load_json(document) if isinstance(document, str) else document

    if outputs.regex is not None:
        return {"type": "regex", "pattern": outputs.regex}
    if outputs.grammar is not None:
        return {"type": "grammar", "grammar": outputs.grammar}
    if outputs.choice is not None:
        return {"type": "or", "elements": [{"type": "const_string", "value": choice} for choice in outputs.choice]}
    if outputs.structural_tag is not None:
        return current_form(loaded(outputs.structural_tag))
    return {"type": "json_schema", "json_schema": {"type": "object"} if outputs.json is None else loaded(outputs.json)}


def _may_hold_arguments(answer: Format | None, request: Any) -> bool:
    """Whether a JSON answer might have the keys of one of Llama's calls. In doubt, it might."""
    if answer is None or "json_schema" not in answer:
        return False
    schema = answer["json_schema"]
    if not isinstance(schema, dict) or (request.vllm_xargs or {}).get("guided_extra_keys") == "allow":
        return True
    if schema.get("type") in ("array", "string", "number", "integer", "boolean"):
        return False
    is_closed = bool(schema.get("properties")) and all(schema.get(key, False) is False for key in _OPEN_KEYWORDS)
    names = json.dumps([list(schema.get("properties") or ()), schema.get("required")]) if is_closed else ""
    return (
        not is_closed
        or any(key in schema for key in _IN_PLACE_KEYWORDS)
        or bool(re.search('"(parameters|arguments)"', names))
    )
