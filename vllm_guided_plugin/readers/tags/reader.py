"""A structural tag to a grammar."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ...errors import ConstraintError
from ...language.automata import intersect
from ...language.lexing import is_greedy_safe
from ...language.nodes import (
    ANY_CHAR,
    ANYTHING,
    EMPTY,
    EPSILON,
    Lexeme,
    Node,
    Rule,
    Seq,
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
from ...language.reading import Language, Reading
from ...language.rules import joining_terminals, with_terminals
from ...plan import ValueKinds
from ...vocabulary import Vocabulary
from ..markers import MarkerNeededError, Markers, containing, markers_of
from ..regex import read_regex
from ..schema import Style
from .arguments import read_arguments
from .embedded import read_embedded
from .formats import Format, checked, current_form
from .passthrough import needs_xgrammar, passed_through
from .tools import Tool, tools_of


def read_tag(
    document: Any, style: Style, vocabulary: Vocabulary, reading: Reading, lenient_tools: Collection[int] = ()
) -> Language:
    top = current_form(document)
    nodes = checked(top, "#/format")
    tools = tools_of(document, nodes, lenient_tools)
    if any(needs_xgrammar(node) for _, node in nodes):
        return Language(passed_through(top, nodes, tools, reading), "dialect")
    places = {id(node): place for place, node in nodes}
    if "structures" in document:
        places |= {id(tag["content"]): f"#/structures/{index}/schema" for index, tag in enumerate(top["tags"])}
    try:
        # Prose is read after its calls, which would all have to be read again.
        for special in (node["special_tokens"] for _, node in nodes if node["type"] == "prose"):
            markers_of(vocabulary, enabled=False).with_special(None if special is True else special or ())
        root = (reader := _Reader(places, tools, style, markers_of(vocabulary, enabled=False), reading)).read_whole(top)
    except MarkerNeededError:
        root = (reader := _Reader(places, tools, style, markers_of(vocabulary, enabled=True), reading)).read_whole(top)
    if root is EMPTY:
        raise ConstraintError("unsatisfiable", "no text matches the tag", "#/format")
    styles = {node.get("style", "qwen_xml" if node["type"] == "qwen_xml_parameter" else "json") for _, node in nodes}
    return Language(
        root,
        "markers" if reader.markers.enabled else "text",
        has_markup=styles != {"json"},
        value_kinds=reader.value_kinds,
    )


class _Reader:
    """`ends` are the strings that close the enclosing tag, and that free text inside it cannot hold."""

    def __init__(
        self, places: dict[int, str], tools: list[Tool], style: Style, markers: Markers, reading: Reading
    ) -> None:
        self.places, self.tools, self.style, self.markers, self.reading = places, tools, style, markers, reading
        self.has_optional_text = self.keeps_optional_text_apart = False
        self.value_kinds: dict[int, ValueKinds] = {}
        self._arguments: dict[object, Node] = {}
        self._regexes: dict[object, Node] = {}

    def read_whole(self, top: Format) -> Node:
        """Optional text is one terminal with its neighbours, unless a greedy lexer can only run it apart."""
        joined = self.read(top, ())
        if not self.has_optional_text or is_greedy_safe(joined):
            return joined
        self.keeps_optional_text_apart = True
        return apart if is_greedy_safe(apart := self.read(top, ())) else joined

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
            case "regex":
                # Each tool's call has the same few.
                key = node["pattern"], node.get("not_at_start")
                return self._regexes.get(key) or self._regexes.setdefault(key, self._embedded(node))
            case "grammar":
                return self._embedded(node)
            case "sequence":
                return joining_terminals(self._sequence(node["elements"], ends, EPSILON))
            case "or":
                return _either([self.read(element, ends) for element in node["elements"]])
            case "optional" | "plus" | "star" | "repeat":
                low = node["min"] if node["type"] == "repeat" else int(node["type"] == "plus")
                high = node["max"] if node["type"] == "repeat" else 1 if node["type"] == "optional" else -1
                content = self.read(node["content"], ends)
                if node["type"] in ("optional", "star") and content.regular and node["content"]["type"] != "regex":
                    self.has_optional_text = True
                    content = lexeme(content) if self.keeps_optional_text_apart else content
                return repeat(content, max(low, 0), None if high < 0 else high)
            case "call_list":
                return self._call_list(node)
            case "tag":
                return self._tag(node, 0)
            case "tags_with_separator":
                call = rule(_either([self._tag(tag, 0) for tag in node["tags"]]))
                more = repeat(seq(self.markers.literal(node["separator"]), call))
                calls = call if node.get("stop_after_first") else seq(call, more)
                return calls if node.get("at_least_one") else optional(calls)
            case "dispatch" | "token_dispatch" | "prose":
                rules = [(self._string(trigger, node), self.read(inner, ())) for trigger, inner in node["rules"]]
                return self._dispatch(node, rules, loop=node.get("loop", True), ends=ends)
        return self._triggered(node, ends)

    def _sequence(self, elements: list[Format], ends: tuple[str, ...], end: Node) -> Node:
        """And then `end`. Arguments are given the literal text after them, to which their last whitespace belongs."""
        parts: list[Node] = []
        for element in reversed(elements):
            if element["type"] == "const_string":
                end = seq(self.read(element, ends), end)
                continue
            if element["type"] == "sequence":
                parts.append(self._sequence(element["elements"], ends, end))
            else:
                parts.append(
                    self._schema(element, end) if "json_schema" in element else seq(self.read(element, ends), end)
                )
            end = EPSILON
        return seq(end, *reversed(parts))

    def _call_list(self, node: Format) -> Node:
        style, calls = self.style, []
        for fields in node["calls"]:
            parts = [style.braces.opening]
            for index, (key, value) in enumerate(fields):
                name = lexeme(alt(*map(text, style.spellings(str(key)))))
                parts += [*[style.braces.comma] * bool(index), name, style.braces.colon, lexeme(self.read(value, ()))]
            calls.append(seq(*parts, style.braces.closing))
        call, most = rule(alt(*calls)), node.get("max")
        more = repeat(seq(style.brackets.comma, call), 0, None if most is None else most - 1)
        whole = seq(style.brackets.opening, call, more, style.brackets.closing)
        return (
            whole
            if whole is EMPTY
            else Rule(whole, is_opaque=all(v["type"] == "json_schema" for c in node["calls"] for _, v in c))
        )

    def _tag(self, node: Format, skipped: int) -> Node:
        """Without the first `skipped` characters of its beginning."""
        begin = self._string(node["begin"], node)
        ends = tuple(node["end"]) if isinstance(node["end"], list) else (self._string(node["end"], node),)
        opening = self.markers.literal(begin) if not skipped else text(self.markers.marked(begin)[skipped:])
        closing = alt(*map(self.markers.literal, ends))
        return joining_terminals(seq(opening, self._sequence([node["content"]], ends, closing)))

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
        rules = [(trigger, rule(_either(options))) for trigger, options in rests.items()]
        once = bool(node.get("stop_after_first"))
        if not node.get("at_least_one"):
            return self._dispatch(node, rules, loop=not once, ends=ends)
        first = alt(*(seq(lexeme(self.markers.literal(trigger)), lexeme(rest)) for trigger, rest in rules))
        return first if once else seq(first, self._dispatch(node, rules, loop=True, ends=ends))

    def _dispatch(self, node: Format, rules: list[tuple[str, Node]], *, loop: bool, ends: tuple[str, ...]) -> Node:
        """Free text, in which each trigger commits the output to what follows it."""
        triggers = [trigger for trigger, _ in rules]
        # An excluded string may be part of a trigger, so only the text before the trigger is held to it.
        excluded = [*triggers, *self._excluded(node, ends)]
        free = self._prose(node, excluded) if node["type"] == "prose" else self.markers.text_without(words(excluded))
        overshoot = seq(ANYTHING, alt(*map(self.markers.literal, triggers)), ANY_CHAR, ANYTHING)
        calls = alt(
            *(
                seq(lexeme(intersect([seq(free, self.markers.literal(trigger))], [overshoot])), lexeme(rest))
                for trigger, rest in rules
            )
        )
        return seq(repeat(calls), lexeme(free)) if loop else alt(calls, lexeme(free))

    def _prose(self, node: Format, excluded: list[str]) -> Node:
        """An excluded special token's name cannot be spelled out either, since a reader sees only text."""
        special = node["special_tokens"]
        anything = self.markers.with_special(None if special is True else special or ())
        unwanted = [containing(words([*excluded, *map(self.markers.marked, excluded)]))]
        if "not_at_start" in node:
            unwanted.append(self._barred_starts(node))
        return intersect([anything], unwanted)

    def _barred_starts(self, node: Format) -> Node:
        """The texts that start as the format's `not_at_start` does."""
        return seq(read_regex(f"(?a){node['not_at_start']}", Reading(self.reading.settings)), ANYTHING)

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

    def _schema(self, node: Format, end: Node) -> Node:
        tool, style = self.tools[node["tool"]] if "tool" in node else None, self.style
        # Some parsers repeat each tool a dozen times.
        if tool and (key := (repr(node), end)) in self._arguments:
            return self._arguments[key]
        place = tool.place if tool else self.places[id(node)]
        if style.key_order == "auto":
            style = replace(style, key_order="any" if tool or node.get("any_order") else "required")
        if (most := node.get("max_whitespace_cnt")) is not None:
            style = replace(style, gap=intersect([style.gap, repeat(ANY_CHAR, 0, most)]))
        styled = node | {"style": "qwen_xml"} if node["type"] == "qwen_xml_parameter" else node
        try:
            value, inner, kinds = read_arguments(styled, tool, end, style, self.markers, self.reading)
        except ConstraintError as error:
            raise error.within(place) from None
        self.reading.absorb(inner, place)
        if tool:
            self._arguments[key] = value
            self.value_kinds |= {node["tool"]: kinds} if kinds else {}
        return value

    def _embedded(self, node: Format) -> Node:
        place, inner = self.places[id(node)], Reading(self.reading.settings)
        try:
            found = read_embedded(node, inner)
        except ConstraintError as error:
            raise error.within(place) from None
        self.reading.absorb(inner, place)
        if "not_at_start" in node:
            barred = self._barred_starts(node)
            found = with_terminals(found, lambda t: t if intersect([t, barred]) is EMPTY else intersect([t], [barred]))
        marked = with_terminals(found, lambda terminal: with_leaves(terminal, self.markers.leaf))
        return marked if marked.regular else Rule(marked)


def _either(options: list[Node]) -> Node:
    """Options that differ only in their first terminal share the rest."""
    starts: dict[Node, list[Node]] = {}
    for option in options:
        first, *rest = option.parts if type(option) is Seq and type(option.parts[0]) is Lexeme else (EPSILON, option)
        starts.setdefault(seq(*rest), []).append(first.parts[0] if first.parts else first)
    return alt(*(seq(lexeme(alt(*firsts)), rest) for rest, firsts in starts.items()))
