"""The XML-like styles of tool arguments, and how the type of a value is told in them."""

import re
from functools import cache
from typing import NamedTuple

from ...language.derivatives import after
from ...language.nodes import EMPTY, Node
from ...language.reading import Reading
from ..regex import read_regex
from .formats import Format

GEMMA_QUOTE = '<|"|>'
# Stands for the keys that a schema does not name. No element can have it.
ANY_KEY = ""
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_ATOM = rf'(?:"(?:[^"\\]|\\.)*"|{_NUMBER}|true|false|null)\s*'
# What is between the brackets of any JSON array or object, and of little else.
_INSIDE = rf"(?:[\s\[\]{{}},:]|{_ATOM}[,:\]}}])*(?:{_ATOM})?"
# For each kind of value but strings, a regex for the texts that may be read as one.
LOOKALIKES = {
    "null": "null",
    "boolean": "true|false|True|False",
    "integer": r"-?(?:0|[1-9][0-9]*)(?:\.0)?",
    "number": _NUMBER,
    "array": rf"\[{_INSIDE}\]",
    "object": rf"\{{{_INSIDE}\}}",
}


class Element(NamedTuple):
    """`opening KEY middle VALUE closing`. In `middle`, `{gap}` is whitespace and `{type}` one of `types`."""

    opening: str
    middle: str
    closing: str
    # Regexes for what vLLM's parser would take for markup in a value. A space stands for any run of whitespace.
    markup: tuple[str, ...]
    # Whether the parser takes one line break off each end of a string.
    trims_line_breaks: bool = False
    types: tuple[tuple[str, str], ...] = ()

    def verbatim(self) -> "Element":
        """For the plugin's own reader, to which only the closing is markup."""
        return self._replace(markup=(re.escape(self.closing).replace("\\ ", r"\x20"),))

    def breaks(self) -> Node:
        return _any_of(self.markup)

    def starts_of_breaks(self) -> Node:
        """Without the punctuation at their ends, which a grammar cannot spare."""
        return _any_of(tuple(markup.rstrip(" =>") for markup in self.markup))


def _deepseek(space: str) -> Element:
    tag = f"｜DSML｜{space}parameter"
    return Element(f'<{tag} name="', '" string="{type}">', f"</{tag}>", ("｜DSML｜",), types=(("string", "true"),))


STYLES = {
    "qwen_xml": Element(
        "<parameter=",
        ">",
        "</parameter>",
        ("< parameter =", "< / parameter >", "<function=", "</function>"),
        trims_line_breaks=True,
    ),
    "glm_xml": Element("<arg_key>", "</arg_key>{gap}<arg_value>", "</arg_value>", ("</arg_value>", "</tool_call>")),
    "minimax_xml": Element(
        '<parameter name="', '">', "</parameter>", (r"< parameter\s name =", "< / parameter >", "</invoke>")
    ),
    "deepseek_xml": _deepseek(""),
    "deepseek_v4_1_xml": _deepseek(" "),
    "kimi_k3_xml": Element(
        '<|open|>argument key="',
        '" type="{type}"<|sep|>',
        "<|close|>argument<|sep|>",
        (r"<\|(?:open|close|sep)\|>",),
        types=tuple((kind, kind) for kind in ("null", "boolean", "number", "string", "array", "object")),
    ),
}


# MiMo uses Qwen's elements without their line breaks.
STYLES["mimo_xml"] = STYLES["qwen_xml"]._replace(trims_line_breaks=False)


def element_for(style: str, suffix: str | None) -> Element | None:
    """None unless the style is XML-like."""
    element = STYLES.get(style)
    return element if element is None or suffix is None else _suffixed(element, suffix)


def element_of(node: Format, end: Node) -> Element | None:
    """For a `json_schema` format that `end` follows."""
    style = node.get("style", "json")
    if node.get("verbatim"):
        element = element_for(style, node.get("suffix"))
        return element and element.verbatim()
    # xgrammar has one name for Qwen's style and MiMo's.
    is_mimo = style == "qwen_xml" and after(end, b"</function>") is not EMPTY
    return element_for("mimo_xml" if is_mimo else style, node.get("suffix"))


def _suffixed(element: Element, suffix: str) -> Element:
    """Hunyuan's elements are GLM's with a suffix, as in `<arg_key:v2>`, and no whitespace after the key."""
    opening, middle, closing = (part.replace("{gap}", "").replace(">", f"{suffix}>") for part in element[:3])
    escaped = re.escape(suffix).replace("\\ ", r"\x20")
    return Element(
        opening, middle, closing, (f"</?(?:arg_key|arg_value|tool_call){escaped}>", f"</tool_calls{escaped}>")
    )


def _any_of(markup: tuple[str, ...]) -> Node:
    return regex("|".join(markup).replace(" ", r"\s*"))


@cache
def regex(source: str) -> Node:
    return read_regex(f"(?s){source}", Reading())
