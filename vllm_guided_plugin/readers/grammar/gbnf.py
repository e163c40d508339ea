"""llama.cpp's GBNF, and xgrammar's EBNF, which adds little to it."""

import re

from ...errors import Cause, ConstraintError, line_and_column, refusal_at
from ...language import charset
from ...language.counts import counted
from ...language.nodes import ANY_CHAR, EMPTY, Node, Rule, alt, chars, seq, text
from ...language.reading import Language, Reading
from ...language.rules import as_loop, inlined, pruned, with_whole_runs
from ...vocabulary import Vocabulary
from ..markers import MarkerNeededError, Markers, markers_of
from .token_references import TOKEN_REFERENCE, other_than, token_text

_SPACE = re.compile(r"(?:\s+|#.*)*+")
_NAME = re.compile(r"[A-Za-z0-9_][\w-]*+(?:\.[\w-]+)*+")
_DEFINITION = re.compile(rf"({_NAME.pattern})(\[[^\]\n]*\])?{_SPACE.pattern}::=")
_COUNT = re.compile(r"\{\s*([0-9]{0,10})\s*(,\s*([0-9]{0,10}|-1)\s*)?\}")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|([\W_abefnrtv0]))", re.S)
_CONTROLS = {"a": 7, "b": 8, "e": 27, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11, "0": 0}
_MACRO = re.compile(r"(?:TagDispatch|Token|ExcludeToken|TokenTagDispatch|Regex|Substring)\(")


class XgrammarOnlyError(Exception):
    """The grammar uses xgrammar's macros or rule attributes."""


def starts_with_rule(source: str) -> bool:
    space = _SPACE.match(source)
    return bool(_DEFINITION.match(source, space.end() if space else 0))


def read_gbnf(source: str, reading: Reading, vocabulary: Vocabulary | None) -> Language:
    markers = markers_of(vocabulary, enabled=False) if vocabulary else None
    try:
        root = _Reader(source, reading, markers).read()
    except MarkerNeededError:
        root = _Reader(source, reading, markers := markers_of(vocabulary, enabled=True)).read()
    root = root if (root := pruned(root)) is EMPTY else with_whole_runs(inlined(root))
    return Language(root, "markers" if markers and markers.enabled else "text")


class _Reader:
    """A rule runs up to the next `name ::=`, so line breaks and indentation mean nothing."""

    def __init__(self, source: str, reading: Reading, markers: Markers | None) -> None:
        self.source, self.reading, self.settings, self.markers = source, reading, reading.settings, markers
        self.at = 0
        self.rules: dict[str, Rule] = {}
        self.undefined: dict[str, int] = {}

    def read(self) -> Node:
        defined = set()
        while self._peek():
            if not (found := _DEFINITION.match(self.source, self.at)):
                raise self._error("expected a rule, as in name ::= ...")
            if found[2]:
                raise XgrammarOnlyError
            if found[1] in defined:
                raise self._error(f"the rule {found[1]} is defined twice")
            defined.add(found[1])
            self.at = found.end()
            rule = self.rules.setdefault(found[1], Rule())
            rule.body = as_loop(rule, self._alternatives(0))
        for name, offset in self.undefined.items():
            if name not in defined:
                raise self._error(f"the rule {name} is not defined", offset)
        if "root" not in defined:
            raise self._error("there is no rule named root", 0)
        return self.rules["root"]

    def _error(self, reason: str, offset: int | None = None, cause: Cause = "malformed") -> ConstraintError:
        return refusal_at(cause, reason, self.source, self.at if offset is None else offset)

    def _peek(self) -> str:
        space = _SPACE.match(self.source, self.at)
        self.at = space.end() if space else self.at
        return self.source[self.at : self.at + 1]

    def _alternatives(self, depth: int) -> list[list[Node]]:
        if depth > self.settings.max_nesting:
            place = line_and_column(self.source, self.at)
            raise self.settings.exceeded("max_nesting", "groups are nested too deeply", place)
        options: list[list[Node]] = [[]]
        while (character := self._peek()) not in ("", ")") and not _DEFINITION.match(self.source, self.at):
            if character == "|":
                self.at += 1
                options.append([])
            elif character in "*+?{":
                if not options[-1]:
                    raise self._error("nothing to repeat")
                options[-1].append(counted(options[-1].pop(), *self._count(character)))
            elif self.source.startswith("(=", self.at):
                # xgrammar's look-ahead only tells its compiler what the grammar says anyway.
                self._group(2, depth)
            else:
                options[-1].append(self._atom(character, depth))
        return options

    def _count(self, character: str) -> tuple[int, int | None]:
        if character != "{":
            self.at += 1
            return int(character == "+"), 1 if character == "?" else None
        count = _COUNT.match(self.source, self.at)
        if not count or not (count[1] or count[3]):
            raise self._error("expected a count, as in {2} or {1,5}")
        low = int(count[1] or 0)
        high = low if not count[2] else None if count[3] in ("", "-1") else int(count[3])
        if high is not None and high < low:
            raise self._error("the minimum count is greater than the maximum")
        self.at = count.end()
        return low, high

    def _group(self, opening: int, depth: int) -> Node:
        start = self.at
        self.at += opening
        options = self._alternatives(depth + 1)
        if self._peek() != ")":
            raise self._error("missing )", start)
        self.at += 1
        return alt(*(seq(*parts) for parts in options))

    def _atom(self, character: str, depth: int) -> Node:
        start = self.at
        if character == "(":
            return self._group(1, depth)
        if _MACRO.match(self.source, start):
            raise XgrammarOnlyError
        if name := _NAME.match(self.source, start):
            self.at = name.end()
            self.undefined.setdefault(name[0], start)
            return self.rules.setdefault(name[0], Rule())
        if reference := TOKEN_REFERENCE.match(self.source, start):
            return self._token(reference)
        characters = self._characters(character, start)
        return self.markers.free(characters) if self.markers else characters

    def _token(self, reference: re.Match[str]) -> Node:
        self.at = reference.end()
        if self.markers is None or (name := token_text(reference, self.markers.vocabulary)) is None:
            reason = "no token of this vocabulary is named so and is whole text"
            raise self._error(
                reason if self.markers else "a token cannot be named here", reference.start(), "unsupported"
            )
        if not reference["negated"]:
            return self.markers.literal(name)
        run = self._peek() if self._peek() in ("*", "+") else ""
        self.at += len(run)
        if not run or name not in self.markers.vocabulary.special:
            reason = "other tokens are narrowed to text without this one's" + ("" if run else ", one character long")
            self.reading.narrow(line_and_column(self.source, reference.start()), reason)
        return other_than(name, run, self.markers)

    def _characters(self, character: str, start: int) -> Node:
        self.at += 1
        if character == ".":
            return ANY_CHAR
        if character == "[":
            return self._class(start)
        if character in "\"'":
            points = []
            while not self._closes(character, start):
                points.append(self._character())
            return text("".join(map(chr, points)))
        raise self._error(f"unexpected {character!r}", start)

    def _closes(self, closer: str, start: int) -> bool:
        if self.at == len(self.source):
            raise self._error(f"missing {closer}", start)
        found = self.source[self.at] == closer
        self.at += found
        return found

    def _class(self, start: int) -> Node:
        negated = self.source.startswith("^", self.at)
        self.at += negated
        spans = []
        while not self._closes("]", start):
            offset = self.at
            low = high = self._character()
            if self.source.startswith("-", self.at) and self.source[self.at + 1 : self.at + 2] not in ("]", ""):
                self.at += 1
                if (high := self._character()) < low:
                    raise self._error("the range runs backwards", offset)
            spans.append((low, high))
        members = charset.union(spans)
        return chars(charset.negate(members) if negated else charset.intersect(members, charset.ALL))

    def _character(self) -> int:
        if self.source[self.at] != "\\":
            self.at += 1
            return ord(self.source[self.at - 1])
        escape = _ESCAPE.match(self.source, self.at)
        if not escape or int(escape[3] or "0", 16) > 0x10FFFF:
            raise self._error("unknown escape")
        self.at = escape.end()
        return _CONTROLS.get(escape[4], ord(escape[4])) if escape[4] else int(escape[0][2:], 16)
