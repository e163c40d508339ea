"""The XML-like styles of tool arguments, each as vLLM's parser for it reads them."""

import re
from functools import cache
from typing import NamedTuple

from ...language.derivatives import after
from ...language.nodes import EMPTY, Node
from ...language.reading import Reading
from ..regex import read_regex
from .formats import Format


class Element(NamedTuple):
    """`opening KEY middle VALUE closing`. In `middle`, `{gap}` is whitespace and `{type}` one of `types`."""

    opening: str
    middle: str
    closing: str
    # Regexes for what the parser would take for markup in a value. A space stands for any run of whitespace.
    markup: tuple[str, ...]
    # Whether the parser takes one line break off each end of a string.
    trims_line_breaks: bool = False
    types: tuple[tuple[str, str], ...] = ()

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
        "<parameter=", ">", "</parameter>", ("< parameter =", "< / parameter >", "<function=", "</function>"), True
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


def element_of(node: Format, end: Node) -> Element | None:
    """For a `json_schema` format that `end` follows. None if its style is JSON."""
    element = STYLES.get(node.get("style", "json"))
    if element is None:
        return None
    if "suffix" in node:
        return _suffixed(element, node["suffix"])
    # MiMo uses Qwen's elements without their line breaks, and its parser trims none.
    return element._replace(trims_line_breaks=False) if after(end, b"</function>") is not EMPTY else element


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
