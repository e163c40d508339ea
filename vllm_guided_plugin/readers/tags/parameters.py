"""Tool arguments in the XML-like styles: one element for each key, with strings unquoted and the rest as JSON."""

import re

from ...language.automata import complement, intersect
from ...language.nodes import ANYTHING, EMPTY, EPSILON, Node, Rule, alt, lexeme, member, optional, seq, text
from ...language.roster import Entry, Punctuation
from ...language.rules import fused, joining_terminals
from ..markers import Markers
from ..schema import Compiler
from ..schema.formulas import Conjunction
from ..schema.objects import ObjectSyntax
from ..schema.shapes import Strings
from .styles import Element, regex

# Parsers guess a value's type from its text, so beside these kinds a string must not look like one of them.
_LOOKALIKES = {
    "boolean": r"(?a)\s*(?i:true|false|[01])\s*",
    "number": r"(?a)\s*[-+]?(?:[\d_.][\d_.eE+-]*|(?i:inf|infinity|nan))\s*",
    "array": r"(?a)\s*\[.*",
    "object": r"(?a)\s*\{.*",
}
_FREE_KEY = r"[A-Za-z_][A-Za-z0-9_.-]*"


class Parameters:
    def __init__(self, element: Element, compiler: Compiler, markers: Markers) -> None:
        self.element, self.compiler, self.markers = element, compiler, markers
        self.gap = compiler.style.gap
        self.lead = lexeme(seq(self.gap, markers.literal(element.opening)))
        self.closing = markers.literal(element.closing)

    def grammar(self, end: Node) -> Node:
        """The arguments and then `end`, which joins the whitespace before it so that a greedy lexer is safe."""
        last = lexeme(seq(self.gap, end))
        syntax = ObjectSyntax(Punctuation(EPSILON, self.lead, self.lead, EPSILON, last, last), self._entry)
        if "object" not in self.compiler.normal_form.kinds(self.compiler.root):
            return EMPTY
        return self.compiler.of_kind(self.compiler.root, "object", syntax=syntax)

    def only_string(self, key: str, language: Node, end: Node) -> Node:
        """Arguments that are one string, from a language which holds no markup."""
        line_break = text("\n" * self.element.trims_line_breaks)
        element = seq(text(key), self._middle("string"), line_break, language, line_break, self.closing)
        return seq(self.lead, lexeme(joining_terminals(element)), lexeme(seq(self.gap, end)))

    def _entry(self, key: str | Node, value: Conjunction) -> Entry:
        if isinstance(key, str):
            name = EMPTY if re.search('[<>"&]|^\\s|\\s$|^$', key) else self.markers.free(text(key))
            return Entry((), self._element(name, 0, value))
        # With the character that ends it, a free key is one whole text for the guard against repeats.
        name = seq(intersect([key, regex(_FREE_KEY)]), text(self.markers.marked(self.element.middle)[0]))
        return Entry((), seq(member(lexeme(name)), self._element(EPSILON, 1, value)))

    def _element(self, name: Node, skipped: int, value: Conjunction) -> Node:
        """From the name on, but for `skipped` characters of what follows it."""
        is_typed = bool(self.element.types)
        kinds = self.compiler.normal_form.kinds(value) if value or is_typed else ["string"]
        scalars, containers = [], []
        present = {kind: self.compiler.of_kind(value, kind) for kind in kinds}
        present = {kind: node for kind, node in present.items() if node is not EMPTY}
        for kind, node in present.items():
            start = seq(name, self._middle(kind, skipped))
            if kind == "string":
                rivals = [] if is_typed else [regex(_LOOKALIKES[other]) for other in present if other in _LOOKALIKES]
                scalars.append(seq(start, self._string(value, rivals), self.closing))
            elif kind in ("array", "object"):
                inside = Rule(node, is_json=True)
                containers.append(seq(lexeme(seq(start, self.gap)), inside, lexeme(seq(self.gap, self.closing))))
            else:
                # Parsers take a null with other whitespace around it for a string.
                gap = self.gap if kind != "null" else optional(text("\n" * self.element.trims_line_breaks))
                scalars.append(seq(start, gap, fused(node) or EMPTY, gap, self.closing))
        return alt(lexeme(alt(*scalars)), *containers)

    def _middle(self, kind: str, skipped: int = 0) -> Node:
        middle = self.element.middle.replace("{type}", dict(self.element.types).get(kind, "false"))
        before, gap, after = middle.partition("{gap}")
        return seq(
            text(self.markers.marked(before)[skipped:]), self.gap if gap else EPSILON, self.markers.literal(after)
        )

    def _string(self, value: Conjunction, rivals: list[Node]) -> Node:
        shapes = [shape for shape in self.compiler.shapes(value, "string") if isinstance(shape, Strings)]
        decoded = alt(*map(self.compiler.decoded, shapes))
        unwanted = alt(self.compiler.style.unwanted, *rivals)
        string = intersect([decoded, complement(unwanted)])
        if decoded is ANYTHING or not self.element.trims_line_breaks:
            return self.markers.free(string)
        bare = intersect([decoded, complement(alt(unwanted, regex(r"\n.*|.*\n")))])
        return self.markers.free(alt(seq(text("\n"), string, text("\n")), bare))
