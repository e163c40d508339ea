"""Tool arguments in the XML-like styles: one element for each key, with strings unquoted and the rest as JSON.

Most styles do not write a value's type. A reader takes text that spells a value of one of the key's other kinds for
that value, and any other text for a string. So a string must not look like one of those kinds.
"""

import re
from dataclasses import dataclass, field

from ...language.automata import avoiding, intersect
from ...language.derivatives import matches
from ...language.nodes import (
    ANYTHING,
    EMPTY,
    EPSILON,
    Node,
    Rule,
    Scope,
    alt,
    lexeme,
    member,
    optional,
    seq,
    text,
    walk,
    words,
)
from ...language.rules import fused, joining_terminals
from ...language.unordered import Entry, Punctuation, UnorderedGroup
from ...plan import ValueKinds
from ..markers import Markers
from ..schema import Compiler
from ..schema.formulas import Conjunction
from ..schema.objects import ObjectSyntax
from ..schema.quotes import is_enforced_quote, quoted, refuse_quote
from ..schema.shapes import Numbers, Strings
from .styles import ANY_KEY, LOOKALIKES, Element, regex

_BRACKETS = {"array": r"\[", "object": r"\{"}
# vLLM's parsers take more than JSON for these.
_VLLM_S_LOOKALIKES = {
    "boolean": r"(?i:true|false|[01])",
    "integer": r"[-+]?(?:[\d_.][\d_.eE+-]*|(?i:inf|infinity|nan))",
    "number": r"[-+]?(?:[\d_.][\d_.eE+-]*|(?i:inf|infinity|nan))",
}
_FREE_KEY = r"[A-Za-z_][A-Za-z0-9_.-]*"


@dataclass
class _Kinds:
    """What the values of one key can be, in any branch of the schema."""

    names: set[str] = field(default_factory=set)
    # The containers that are too rich to be one terminal. A greedy lexer must tell them from a string by the bracket.
    nested: set[str] = field(default_factory=set)


class Parameters:
    """With `is_verbatim`, the plugin reads the output. Otherwise values keep to what vLLM's parser reads back."""

    def __init__(self, element: Element, compiler: Compiler, markers: Markers, *, is_verbatim: bool) -> None:
        self.element, self.compiler, self.markers, self.is_verbatim = element, compiler, markers, is_verbatim
        self.gap = compiler.style.gap
        self.lead = lexeme(seq(self.gap, markers.literal(element.opening)))
        self.closing = markers.literal(element.closing)
        self._kinds: dict[str, _Kinds] = {}
        # Whether a key has turned out to have more kinds than an element of it was made for.
        self._is_stale = False

    @property
    def value_kinds(self) -> ValueKinds:
        """What a reader has to know of the last `grammar`."""
        return {} if self.element.types else {key: sorted(kinds.names) for key, kinds in self._kinds.items()}

    def grammar(self, end: Node) -> Node:
        """The arguments and then `end`, which joins the whitespace before it so that a greedy lexer is safe."""
        last = lexeme(seq(self.gap, end))
        syntax = ObjectSyntax(Punctuation(EPSILON, self.lead, self.lead, EPSILON, last, last), self._entry)
        if "object" not in self.compiler.normal_form.kinds(self.compiler.root):
            return EMPTY
        arguments = self.compiler.of_kind(self.compiler.root, "object", syntax=syntax)
        return self.compiler.of_kind(self.compiler.root, "object", syntax=syntax) if self._is_stale else arguments

    def only_string(self, key: str, language: Node, end: Node) -> Node:
        """Arguments that are one string, from a language which holds no markup."""
        line_break = text("\n" * self.element.trims_line_breaks)
        element = seq(text(key), self._middle("string"), line_break, language, line_break, self.closing)
        return seq(self.lead, lexeme(joining_terminals(element)), lexeme(seq(self.gap, end)))

    def _entry(self, key: str | Node, value: Conjunction) -> Entry:
        if isinstance(key, str):
            name = EMPTY if re.search('[<>"&]|^\\s|\\s$|^$', key) else self.markers.free(text(key))
            return Entry((), EMPTY if name is EMPTY else self._element(key, name, 0, value))
        # With the character that ends it, a free key is one whole text for the guard against repeats.
        name = seq(intersect([key, regex(_FREE_KEY)]), text(self.markers.marked(self.element.middle)[0]))
        return Entry((), seq(member(lexeme(name)), self._element(ANY_KEY, EPSILON, 1, value)))

    def _element(self, key: str, name: Node, skipped: int, value: Conjunction) -> Node:
        """From the name on, but for `skipped` characters of what follows it."""
        compiler, is_typed = self.compiler, bool(self.element.types)
        if not is_typed and compiler.normal_form.essence(value) == compiler.normal_form.essence(()):
            # Whatever the text is read as, it is valid.
            self._note(key, {"string", *LOOKALIKES}, set())
            return lexeme(seq(name, self._middle("string", skipped), self._string(value, []), self.closing))
        present = {kind: self._of_kind(value, kind) for kind in compiler.normal_form.kinds(value)}
        present = {kind: node for kind, node in present.items() if node is not EMPTY}
        own = {self._name_of(kind, value) for kind in present}
        is_rival = not is_typed and "string" in own | self._kinds.get(key, _Kinds()).names
        flat = {kind: _as_terminal(node) for kind, node in present.items() if kind in _BRACKETS and is_rival}
        kinds = self._note(key, own, {kind for kind, node in flat.items() if node is None})
        terminals, containers = [], []
        for kind, node in present.items():
            start = seq(name, self._middle(kind, skipped))
            if kind == "string":
                rivals = [] if is_typed else self._rivals(kinds, own, value)
                # A quote that spells null is read as null, which is then valid too.
                allows_quotes = is_typed or kinds.names - {"string"} <= own & {"null"}
                terminals.append(seq(start, self._string(value, rivals, allows_quotes=allows_quotes), self.closing))
            elif kind in _BRACKETS and (not is_rival or kind in kinds.nested):
                inside = Rule(node, is_opaque=True)
                containers.append(seq(lexeme(seq(start, self.gap)), inside, lexeme(seq(self.gap, self.closing))))
            else:
                # vLLM's parsers take a null with other whitespace around it for a string.
                gap = self.gap if kind != "null" else optional(text("\n" * self.element.trims_line_breaks))
                spelled = alt(fused(node) or EMPTY, self._python_words(node, kind, kinds))
                terminals.append(seq(start, gap, spelled, gap, self.closing))
        return alt(lexeme(alt(*terminals)), *containers)

    def _of_kind(self, value: Conjunction, kind: str) -> Node:
        """For a string, which is written otherwise here, only something that is `EMPTY` if there is none."""
        return self._decoded(value) if kind == "string" else self.compiler.of_kind(value, kind)

    def _name_of(self, kind: str, value: Conjunction) -> str:
        shapes = self.compiler.shapes(value, kind) if kind == "number" else ()
        is_whole = all(isinstance(shape, Numbers) and shape.integer and shape.values is None for shape in shapes)
        return "integer" if shapes and is_whole else kind

    def _note(self, key: str, names: set[str], nested: set[str]) -> _Kinds:
        is_known, kinds = key in self._kinds, self._kinds.setdefault(key, _Kinds())
        self._is_stale |= is_known and not (names <= kinds.names and nested <= kinds.nested)
        kinds.names |= names
        kinds.nested |= nested
        return kinds

    def _rivals(self, kinds: _Kinds, own: set[str], value: Conjunction) -> list[Node]:
        """The texts that would not be read as a string."""
        place = next((formula.place for formula in value if formula.place), "")
        rivals = []
        for kind in sorted(kinds.names - {"string"}):
            pattern = LOOKALIKES[kind] if self.is_verbatim else _VLLM_S_LOOKALIKES.get(kind, LOOKALIKES[kind])
            if kind in kinds.nested:
                pattern = f"{_BRACKETS[kind]}.*"
            rivals.append(rival := regex(rf"(?a)\s*(?:{pattern})\s*"))
            if (kind in kinds.nested or kind not in own) and intersect([self._decoded(value), rival]) is not EMPTY:
                verb = "start" if kind in kinds.nested else "read"
                self.compiler.reading.narrow(place, f"a string here cannot {verb} as this key's {kind} would")
        return rivals

    def _python_words(self, node: Node, kind: str, kinds: _Kinds) -> Node:
        """Chat templates show a model its earlier values as Python prints them."""
        if not self.is_verbatim or self.element.types:
            return EMPTY
        if kind == "boolean":
            return words(word.capitalize() for word in ("true", "false") if matches(fused(node) or EMPTY, word))
        return text("None") if kind == "null" and "string" not in kinds.names else EMPTY

    def _middle(self, kind: str, skipped: int = 0) -> Node:
        middle = self.element.middle.replace("{type}", dict(self.element.types).get(kind, "false"))
        before, gap, after = middle.partition("{gap}")
        return seq(
            text(self.markers.marked(before)[skipped:]), self.gap if gap else EPSILON, self.markers.literal(after)
        )

    def _strings(self, value: Conjunction) -> list[Strings]:
        return [shape for shape in self.compiler.shapes(value, "string") if isinstance(shape, Strings)]

    def _decoded(self, value: Conjunction) -> Node:
        return alt(*map(self.compiler.decoded, self._strings(value)))

    def _string(self, value: Conjunction, rivals: list[Node], *, allows_quotes: bool = True) -> Node:
        shapes, reading = self._strings(value), self.compiler.reading
        if not allows_quotes:
            for shape in shapes:
                refuse_quote(shape, "in this model's calls, a quote can share its key with null only", reading)
        quotes = [shape for shape in shapes if allows_quotes and is_enforced_quote(shape, reading)]
        others = alt(*(self.compiler.decoded(shape) for shape in shapes if shape not in quotes))
        return alt(self._raw(others, rivals), *map(self._quote, quotes))

    def _raw(self, decoded: Node, rivals: list[Node]) -> Node:
        unwanted = alt(self.compiler.style.unwanted, *rivals)
        string = avoiding(decoded, unwanted)
        if decoded is ANYTHING or not self.element.trims_line_breaks:
            return self.markers.free(string)
        bare = avoiding(decoded, alt(unwanted, regex(r"\n.*|.*\n")))
        return self.markers.free(alt(seq(text("\n"), string, text("\n")), bare))

    def _quote(self, shape: Strings) -> Node:
        style = self.compiler.style
        relaxed = self.markers.free(avoiding(shape.language, style.unwanted))
        quote = quoted(shape, relaxed, style.markup)
        if not self.element.trims_line_breaks:
            return quote
        return alt(seq(text("\n"), quote, text("\n")), quoted(shape, relaxed, style.markup, is_one_line=True))


def _as_terminal(node: Node) -> Node | None:
    """The same texts as one regular expression. None if it is recursive, or needs a guard."""
    is_guarded = any(type(part) in (UnorderedGroup, Scope) for part in walk(node, into_regular=False))
    return None if is_guarded else fused(node)
