"""A structural tag to a grammar."""

import re
from dataclasses import replace
from typing import Any

from ...errors import ConstraintError
from ...language.automata import intersect
from ...language.nodes import (
    ANY_CHAR,
    ANYTHING,
    EMPTY,
    EPSILON,
    Node,
    Rule,
    alt,
    lexeme,
    optional,
    repeat,
    rule,
    seq,
    text,
    with_leaves,
    words,
)
from ...language.reading import Language, Native, Reading
from ...language.rules import joining_terminals, with_terminals
from ...vocabulary import Vocabulary
from ..grammar import read_grammar
from ..markers import MarkerNeededError, Markers, markers_of
from ..regex import read_regex
from ..schema import Style
from .arguments import read_arguments
from .formats import Format, checked, current_form
from .passthrough import needs_xgrammar, passed_through
from .tools import tools_of


def read_tag(document: Any, style: Style, vocabulary: Vocabulary, reading: Reading) -> Language:
    top = current_form(document)
    nodes = checked(top, "#/format")
    if any(needs_xgrammar(node) for _, node in nodes):
        return Language(passed_through(top, nodes, reading), "native")
    places = {id(node): place for place, node in nodes}
    if "structures" in document:
        places |= {id(tag["content"]): f"#/structures/{index}/schema" for index, tag in enumerate(top["tags"])}
    tools = tools_of(document)
    try:
        root, marked = _Reader(places, tools, style, markers_of(vocabulary, False), reading).read(top, ()), False
    except MarkerNeededError:
        root, marked = _Reader(places, tools, style, markers_of(vocabulary, True), reading).read(top, ()), True
    if root is EMPTY:
        raise ConstraintError("unsatisfiable", "no text matches the tag", "#/format")
    return Language(root, "markers" if marked else "text")


class _Reader:
    """`ends` are the strings that close the enclosing tag, and that free text inside it cannot hold."""

    def __init__(
        self, places: dict[int, str], tools: dict[str, bool], style: Style, markers: Markers, reading: Reading
    ) -> None:
        self.places, self.tools, self.style, self.markers, self.reading = places, tools, style, markers, reading
        self.tool: str | None = None

    def read(self, node: Format, ends: tuple[str, ...]) -> Node:
        match node["type"]:
            case "const_string":
                return self.markers.literal(node["value"])
            case "token":
                return self.markers.literal(self._string(node, node))
            case "json_schema" | "qwen_xml_parameter":
                return self._schema(node, EPSILON)
            case "any_text" | "any_tokens":
                length = repeat(ANY_CHAR, 0, node.get("max_chars"))
                return self.markers.text_without(words(self._excluded(node, ends)), length)
            case "regex" | "grammar":
                return self._embedded(node)
            case "sequence":
                return joining_terminals(seq(*self._sequence(node["elements"], ends)))
            case "or":
                return alt(*(self.read(element, ends) for element in node["elements"]))
            case "optional" | "plus" | "star" | "repeat":
                low = node["min"] if node["type"] == "repeat" else int(node["type"] == "plus")
                high = node["max"] if node["type"] == "repeat" else 1 if node["type"] == "optional" else -1
                return repeat(self.read(node["content"], ends), max(low, 0), None if high < 0 else high)
            case "tag":
                return self._tag(node, 0)
            case "tags_with_separator":
                call = rule(alt(*(self._tag(tag, 0) for tag in node["tags"])))
                more = repeat(seq(self.markers.literal(node["separator"]), call))
                calls = call if node.get("stop_after_first") else seq(call, more)
                return calls if node.get("at_least_one") else optional(calls)
            case "dispatch" | "token_dispatch":
                rules = [(self._string(trigger, node), self.read(inner, ())) for trigger, inner in node["rules"]]
                return self._dispatch(node, rules, node.get("loop", True), ends)
        return self._triggered(node, ends)

    def _sequence(self, elements: list[Format], ends: tuple[str, ...]) -> list[Node]:
        outer, parts = self.tool, []
        for element in elements:
            if element["type"] == "const_string":
                self._notice_tool(element["value"])
            parts.append(self.read(element, ends))
        self.tool = outer
        return parts

    def _tag(self, node: Format, skipped: int) -> Node:
        """Without the first `skipped` characters of its beginning."""
        begin = self._string(node["begin"], node)
        ends = tuple(node["end"]) if isinstance(node["end"], list) else (self._string(node["end"], node),)
        opening = self.markers.literal(begin) if not skipped else text(self.markers.marked(begin)[skipped:])
        closing = alt(*map(self.markers.literal, ends))
        outer, content = self.tool, node["content"]
        self._notice_tool(begin)
        rest = self._schema(content, closing) if "json_schema" in content else seq(self.read(content, ends), closing)
        self.tool = outer
        return joining_terminals(seq(opening, rest))

    def _triggered(self, node: Format, ends: tuple[str, ...]) -> Node:
        triggers = [
            self._string(trigger, node)
            for trigger in node["triggers" if node["type"] == "triggered_tags" else "trigger_tokens"]
        ]
        rests: dict[str, list[Node]] = {trigger: [] for trigger in triggers}
        for tag in node["tags"]:
            begin = self.markers.marked(self._string(tag["begin"], tag))
            trigger = next((t for t in triggers if t and begin.startswith(self.markers.marked(t))), None)
            if trigger is None:
                raise ConstraintError("malformed", "no trigger starts this tag", self.places[id(tag)])
            rests[trigger].append(self._tag(tag, len(self.markers.marked(trigger))))
        rules = [(trigger, rule(alt(*options))) for trigger, options in rests.items()]
        once = bool(node.get("stop_after_first"))
        if not node.get("at_least_one"):
            return self._dispatch(node, rules, not once, ends)
        first = alt(*(seq(lexeme(self.markers.literal(trigger)), lexeme(rest)) for trigger, rest in rules))
        return first if once else seq(first, self._dispatch(node, rules, True, ends))

    def _dispatch(self, node: Format, rules: list[tuple[str, Node]], loop: bool, ends: tuple[str, ...]) -> Node:
        """Free text, in which each trigger commits the output to what follows it."""
        triggers = [trigger for trigger, _ in rules]
        # An excluded string may be part of a trigger, so only the text before the trigger is held to it.
        free = self.markers.text_without(words([*triggers, *self._excluded(node, ends)]))
        overshoot = seq(ANYTHING, alt(*map(self.markers.literal, triggers)), ANY_CHAR, ANYTHING)
        calls = alt(
            *(
                seq(lexeme(intersect([seq(free, self.markers.literal(trigger))], [overshoot])), lexeme(rest))
                for trigger, rest in rules
            )
        )
        return seq(repeat(calls), lexeme(free)) if loop else alt(calls, lexeme(free))

    def _excluded(self, node: Format, ends: tuple[str, ...]) -> list[str]:
        tokens = [self._string(token, node) for token in node.get("exclude_tokens", ())]
        return [string for string in (*node.get("excludes", ()), *tokens, *ends) if string]

    def _string(self, value: Any, owner: Format) -> str:
        """A string, or the text of a token that is given by its number."""
        value = value["token"] if isinstance(value, dict) else value
        if isinstance(value, str):
            return value
        if (found := self.markers.vocabulary.text_of(value)) is None:
            raise ConstraintError("unsupported", f"the token {value} is not whole text", self.places[id(owner)])
        return found

    def _notice_tool(self, literal: str) -> None:
        """A tag does not say which tool a schema belongs to, but the call spells out its name first."""
        if self.tool is None and self.tools:
            spelled = re.findall(r"[\w.-]+", literal)
            spelled = [part for word in spelled for part in (word, word.removeprefix("functions."))]
            markup = ("name", "arguments", "parameters", "function", "tool_call", "tool")
            named = [word for word in spelled if word in self.tools]
            named = named or [name for name in self.tools if not re.fullmatch(r"[\w.-]+", name) and name in literal]
            self.tool = min(named, key=lambda name: name in markup, default=None)

    def _schema(self, node: Format, end: Node) -> Node:
        place, style = self.places[id(node)], self.style
        if node["type"] == "qwen_xml_parameter":
            node = node | {"style": "qwen_xml"}
        if self.tool is not None:
            place = f"tool {self.tool!r}"
            if node["json_schema"] in (True, {}):
                node = node | {"json_schema": {"type": "object"}}
        if style.key_order == "auto":
            style = replace(style, key_order="any" if self.tool is not None or node.get("any_order") else "required")
        if (most := node.get("max_whitespace_cnt")) is not None:
            style = replace(style, gap=intersect([style.gap, repeat(ANY_CHAR, 0, most)]))
        lenient = self.tool is not None and not self.tools[self.tool]
        try:
            value, inner = read_arguments(node, end, style, self.markers, self.reading, lenient)
        except ConstraintError as error:
            raise error.within(place) from None
        self.reading.absorb(inner, place)
        return value

    def _embedded(self, node: Format) -> Node:
        place, inner = self.places[id(node)], Reading(self.reading.settings)
        try:
            is_regex = node["type"] == "regex"
            found = read_regex(node["pattern"], inner) if is_regex else read_grammar(node["grammar"], inner).root
            if isinstance(found, Native):
                raise ConstraintError("unsupported", f"a grammar in {found.feature} cannot be part of a tag")
        except ConstraintError as error:
            raise error.within(place) from None
        self.reading.absorb(inner, place)
        marked = with_terminals(found, lambda terminal: with_leaves(terminal, self.markers.leaf))
        return marked if marked.regular else Rule(marked)
