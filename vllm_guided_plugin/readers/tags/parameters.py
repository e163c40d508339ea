"""Tool arguments in the XML-like styles: one element for each key, with strings unquoted and the rest as JSON."""

import re
from functools import cache
from typing import NamedTuple

from ...language.automata import intersect
from ...language.nodes import ANYTHING, EMPTY, EPSILON, Node, Rule, alt, lexeme, optional, seq, text
from ...language.reading import Reading
from ...language.roster import Entry, Punctuation
from ...language.rules import fused
from ..markers import Markers
from ..regex import read_regex
from ..schema import Compiler
from ..schema.formulas import Conjunction
from ..schema.objects import ObjectSyntax
from ..schema.shapes import Strings


class Element(NamedTuple):
    """`opening KEY middle VALUE closing`. In `middle`, `{gap}` is whitespace and `{type}` one of `types`.

    `breaks` is a regex for what vLLM's parser would take for markup, and `trim` is what it trims from a string.
    """

    opening: str
    middle: str
    closing: str
    breaks: str
    trim: str = ""
    types: tuple[tuple[str, str], ...] = ()


def _deepseek(space: str) -> Element:
    tag = f"｜DSML｜{space}parameter"
    return Element(f'<{tag} name="', '" string="{type}">', f"</{tag}>", "｜DSML｜", "", (("string", "true"),))


# A key that the plugin adds to a schema whose elements carry a suffix.
SUFFIX_KEY = "x-guided-suffix"
STYLES = {
    "qwen_xml": Element("<parameter=", ">", "</parameter>", r"<\s*/?\s*parameter|</?function|</?tool_call>", "newline"),
    "glm_xml": Element(
        "<arg_key>", "</arg_key>{gap}<arg_value>", "</arg_value>", "</?arg_key|</?arg_value|</?tool_call", "space"
    ),
    "minimax_xml": Element(
        '<parameter name="', '">', "</parameter>", r"<\s*/?\s*parameter|</?invoke|</?minimax:tool_call>", "space"
    ),
    "deepseek_xml": _deepseek(""),
    "deepseek_v4_1_xml": _deepseek(" "),
    "kimi_k3_xml": Element(
        '<|open|>argument key="',
        '" type="{type}"<|sep|>',
        "<|close|>argument<|sep|>",
        r"<\|(?:open|close|sep)\|>",
        types=tuple((kind, kind) for kind in ("null", "boolean", "number", "string", "array", "object")),
    ),
}
# Parsers guess a value's type from its text, so beside these kinds a string must not look like one of them.
_LOOKALIKES = {
    "boolean": r"\s*(?i:true|false|[01])\s*",
    "number": r"\s*[-+]?(?:[\d_.][\d_.eE+-]*|(?i:inf|infinity|nan))\s*",
    "array": r"\s*\[.*",
    "object": r"\s*\{.*",
}


@cache
def regex(source: str) -> Node:
    return read_regex(f"(?as){source}", Reading())


def suffixed(element: Element, suffix: str) -> Element:
    """Hunyuan's elements are GLM's with a suffix, as in `<arg_key:v2>`, and no whitespace after the key."""
    opening, middle, closing = (part.replace("{gap}", "").replace(">", f"{suffix}>") for part in element[:3])
    return element._replace(opening=opening, middle=middle, closing=closing)


class Parameters:
    def __init__(self, element: Element, compiler: Compiler, markers: Markers) -> None:
        self.element, self.compiler, self.markers = element, compiler, markers
        self.gap = compiler.style.gap

    def grammar(self, end: Node) -> Node:
        """The arguments and then `end`, which joins the whitespace before it so that a greedy lexer is safe."""
        closing = lexeme(seq(self.gap, end))
        lead = lexeme(seq(self.gap, self.markers.literal(self.element.opening)))
        syntax = ObjectSyntax(Punctuation(EPSILON, lead, lead, EPSILON, closing, closing), self._entry)
        if "object" not in self.compiler.normal_form.kinds(self.compiler.root):
            return EMPTY
        return self.compiler.of_kind(self.compiler.root, "object", syntax=syntax)

    def _entry(self, key: str | Node, value: Conjunction) -> Entry:
        if isinstance(key, str):
            name = EMPTY if re.search('[<>"&]|^\\s|\\s$|^$', key) else self.markers.free(text(key))
        else:
            name = intersect([key, regex(r"[A-Za-z_][\w.-]*")])
        closing = self.markers.literal(self.element.closing)
        is_typed = bool(self.element.types)
        kinds = self.compiler.normal_form.kinds(value) if value or is_typed else ["string"]
        scalars, containers = [], []
        present = {kind: self.compiler.of_kind(value, kind) for kind in kinds}
        present = {kind: node for kind, node in present.items() if node is not EMPTY}
        for kind, node in present.items():
            start = seq(name, self._middle(kind))
            if kind == "string":
                rivals = [] if is_typed else [regex(_LOOKALIKES[other]) for other in present if other in _LOOKALIKES]
                scalars.append(seq(start, self._string(value, rivals), closing))
            elif kind in ("array", "object"):
                inside = Rule(node, is_json=True)
                containers.append(seq(lexeme(seq(start, self.gap)), inside, lexeme(seq(self.gap, closing))))
            else:
                # Parsers take a null with other whitespace around it for a string.
                gap = self.gap if kind != "null" else optional(text("\n" * (self.element.trim == "newline")))
                scalars.append(seq(start, gap, fused(node) or EMPTY, gap, closing))
        return Entry((), alt(lexeme(alt(*scalars)), *containers))

    def _middle(self, kind: str) -> Node:
        middle = self.element.middle.replace("{type}", dict(self.element.types).get(kind, "false"))
        before, gap, after = middle.partition("{gap}")
        return seq(self.markers.literal(before), self.gap if gap else EPSILON, self.markers.literal(after))

    def _string(self, value: Conjunction, rivals: list[Node]) -> Node:
        shapes = [shape for shape in self.compiler.shapes(value, "string") if isinstance(shape, Strings)]
        decoded = alt(*map(self.compiler.decoded, shapes))
        unwanted = [self.compiler.style.unwanted, *rivals]
        if decoded is ANYTHING or not self.element.trim:
            return self.markers.free(intersect([decoded], unwanted))
        if self.element.trim == "space":
            return self.markers.free(intersect([decoded], [*unwanted, regex(r"(?u:\s).*|.*(?u:\s)")]))
        wrapped = seq(text("\n"), intersect([decoded], unwanted), text("\n"))
        return self.markers.free(alt(wrapped, intersect([decoded], [*unwanted, regex(r"\n.*|.*\n")])))
