"""Regex text to `Syntax`."""

import re
import unicodedata
from functools import partial

from ...errors import Cause, ConstraintError, line_and_column, refusal_at
from ...language import charset
from ...language.charset import CharSet
from ...settings import Settings
from . import classes
from .surrogates import SURROGATES, with_pairs_joined
from .syntax import Backreference, Choice, Class, Concat, End, Group, Look, Loop, Start, Syntax

_COUNT = re.compile(r"\{([0-9]*)(,([0-9]*))?\}")
_FLAGS = re.compile(r"\?([aimsux]*)(?:-([imsx]+))?([:)])")
_NAMED = re.compile(r"\?P?<(\w+)>")
_POSIX = re.compile(r"\[:(\^?)([a-z]+):\]")
# Java's intersection and union, and .NET's subtraction. Each is only read where a stray ] would follow otherwise.
_INNER_CLASS = r"\[(?:[^\[\]\\]|\\.)+\]"
_CLASS_OPERATOR = re.compile(rf"(&&(?=\[)|-(?={_INNER_CLASS}\])|(?=\[\^?\w-\w(?:[^\[\]\\]|\\.)*\]\]))\[")
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_NEWLINE = Class(members=((10, 10),))


def _any_of(points: CharSet) -> Class:
    return Class(members=charset.intersect(points, charset.ALL), surrogates=charset.intersect(points, SURROGATES))


class Parser:
    """Both dialects, each also taking the other's spellings where its own would have no meaning."""

    def __init__(self, source: str, *, ecma: bool, settings: Settings) -> None:
        self.source, self.ecma, self.settings = source, ecma, settings
        self.at = 0
        self.flags: set[str] = set()
        self.groups = 0
        self.names: dict[str, int] = {}
        self.closed: set[int] = set()

    def parse(self) -> Syntax:
        tree = self._choice(0)
        if self.at < len(self.source):
            raise self._error("unbalanced parenthesis", self.at)
        return tree

    def _error(self, reason: str, offset: int, cause: Cause = "malformed") -> ConstraintError:
        return refusal_at(cause, reason, self.source, offset)

    def _take(self, expected: str) -> bool:
        found = self.source.startswith(expected, self.at)
        self.at += len(expected) * found
        return found

    def _match(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self.source, self.at):
            self.at = found.end()
        return found

    def _choice(self, depth: int) -> Syntax:
        if depth > self.settings.max_nesting:
            place = line_and_column(self.source, self.at)
            raise self.settings.exceeded("max_nesting", "groups are nested too deeply", place)
        branches = [self._concat(depth)]
        while self._take("|"):
            branches.append(self._concat(depth))
        return Choice(tuple(branches)) if len(branches) > 1 else branches[0]

    def _concat(self, depth: int) -> Syntax:
        items: list[Syntax] = []
        repeated = False
        while self.at < len(self.source) and (character := self.source[self.at]) not in "|)":
            start = self.at
            if "x" in self.flags and self._match(r"[ \t\n\r\f\v]+|#.*"):
                continue
            if character == "(" and self._match(r"\(\?#[^)]*\)"):
                continue
            if character in "*+?{" and (bounds := self._quantifier()):
                if not items or repeated:
                    raise self._error("multiple repeat" if repeated else "nothing to repeat", start)
                lazy = self._take("?")
                last = items.pop()
                if not lazy and self._take("+"):
                    items.append(self._possessive(last, *bounds, start))
                else:
                    items.append(Loop((last,), *bounds, lazy))
                repeated = True
            elif atom := self._atom(depth):
                items.append(atom)
                repeated = False
        items = with_pairs_joined(items) if self.ecma else items
        return items[0] if len(items) == 1 else Concat(tuple(items))

    def _quantifier(self) -> tuple[int, int | None] | None:
        start = self.at
        if simple := {"*": (0, None), "+": (1, None), "?": (0, 1)}.get(self.source[start]):
            self.at += 1
            return simple
        count = _COUNT.match(self.source, start)
        if not count or not (count[1] or (count[2] and not self.ecma)):
            return None
        if max(len(count[1]), len(count[3] or "")) > 10:
            raise self._error("the count is too large", start, "limit")
        self.at = count.end()
        low = int(count[1] or 0)
        high = int(count[3]) if count[3] else None if count[2] else low
        if high is not None and high < low:
            raise self._error("the minimum count is greater than the maximum", start)
        return low, high

    def _possessive(self, body: Syntax, low: int, high: int | None, start: int) -> Syntax:
        if not isinstance(body, Class):
            raise self._error("a possessive quantifier is only supported on one character", start, "unsupported")
        stopped = Concat((Loop((body,), low, high), Look((body,), negated=True, offset=start)))
        return stopped if high is None else Choice((Loop((body,), high, high), stopped))

    def _atom(self, depth: int) -> Syntax | None:
        start, character = self.at, self.source[self.at]
        self.at += 1
        if character == "(":
            return self._group(start, depth)
        if character == "[":
            return _any_of(self._class(start))
        if character == "\\":
            return self._escape(start)
        if character == ".":
            breaks = "" if "s" in self.flags else "\n\r\u2028\u2029" if self.ecma else "\n"
            return Class(members=charset.negate(charset.of(breaks)))
        if character == "^":
            return Choice((Start(), Look((_NEWLINE,), behind=True, offset=start))) if "m" in self.flags else Start()
        if character == "$":
            if "m" in self.flags:
                return Look((Choice((End(), _NEWLINE)),), offset=start)
            return End() if self.ecma else Look((Concat((Loop((_NEWLINE,), 0, 1), End())),), offset=start)
        return self._character(ord(character))

    def _character(self, point: int) -> Syntax:
        return _any_of(self._folded(((point, point),)))

    def _folded(self, members: CharSet) -> CharSet:
        return (
            classes.ignoring_case(members, ascii_only="a" in self.flags or self.ecma) if "i" in self.flags else members
        )

    def _group(self, start: int, depth: int) -> Syntax | None:
        outer_flags = set(self.flags)
        shell: Syntax
        if look := self._match(r"\?(<?)([=!])"):
            shell = Look(behind=bool(look[1]), negated=look[2] == "!", offset=start)
        elif reference := self._match(r"\?P=(\w+)\)"):
            return self._backreference(self.names.get(reference[1], 0), start)
        elif flags := self._match(_FLAGS):
            self.flags = (self.flags - {"a"} if "u" in flags[1] else self.flags) | set(flags[1])
            self.flags -= set(flags[2] or "")
            if flags[3] == ")":
                return None
            shell = Concat()
        elif (named := self._match(_NAMED)) or not self._take("?"):
            self.groups += 1
            shell = Group(number=self.groups)
            if named:
                self.names[named[1]] = self.groups
        elif kind := {">": "atomic groups", "(": "conditional groups"}.get(self.source[self.at : self.at + 1]):
            raise self._error(f"{kind} are not supported", start, "unsupported")
        else:
            raise self._error("unknown kind of group", start)
        body = self._choice(depth + 1)
        if not self._take(")"):
            raise self._error("missing )", start)
        self.flags = outer_flags
        if isinstance(shell, Group):
            self.closed.add(shell.number)
        return shell.over(body)

    def _backreference(self, number: int, start: int) -> Syntax:
        if number not in self.closed:
            raise self._error("no such group has been closed here", start)
        fold = partial(classes.ignoring_case, ascii_only="a" in self.flags or self.ecma) if "i" in self.flags else None
        return Backreference(number=number, offset=start, fold=fold)

    def _escape(self, start: int) -> Syntax:
        if self._take("A"):
            return Start()
        if self._take("Z") or self._take("z"):
            return End()
        if boundary := self._match("[bB]"):
            return self._boundary(wanted=boundary[0] == "b", start=start)
        if reference := self._match(r"(?![0-7]{3})[1-9][0-9]?"):
            return self._backreference(int(reference[0]), start)
        if reference := self._match(r"k<(\w+)>"):
            return self._backreference(self.names.get(reference[1], 0), start)
        item = self._class_escape(start)
        return self._character(item) if isinstance(item, int) else Class(members=item)

    def _boundary(self, *, wanted: bool, start: int) -> Syntax:
        word = (Class(members=classes.shorthand("w", ascii_only="a" in self.flags, ecma=self.ecma)),)
        sides = [
            Concat(
                (
                    Look(word, behind=True, negated=before, offset=start),
                    Look(word, behind=False, negated=before != wanted, offset=start),
                )
            )
            for before in (False, True)
        ]
        if wanted or self.ecma:
            return Choice(tuple(sides))
        # Python's \B does not match the empty text.
        return Concat((Choice(tuple(sides)), Choice((Look((End(),), negated=True), Look((Start(),), negated=True)))))

    def _class_escape(self, start: int) -> int | CharSet:
        """What follows a backslash, inside or outside brackets."""
        if found := self._match("[dDwWsS]"):
            return classes.shorthand(found[0], ascii_only="a" in self.flags, ecma=self.ecma)
        if found := self._match(r"([pP])(?:\{([\w =&^-]+)\}|([A-Z]))"):
            members = classes.unicode_property(found[2] or found[3])
            if members is None:
                raise self._error("unknown Unicode property", start)
            return members if found[1] == "p" else charset.negate(members)
        if self.ecma and (found := self._match(r"(?i)u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})")):
            return ord(bytes.fromhex(found[1] + found[2]).decode("utf-16-be"))
        if found := self._match(r"x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[ux]\{[0-9a-fA-F]{1,6}\}"):
            if (point := int(found[0][1:].strip("{}"), 16)) > 0x10FFFF:
                raise self._error("no such character", start)
            return point
        if found := self._match("[0-7]{1,3}"):
            return int(found[0], 8)
        if found := self._match(r"N\{([^}]+)\}"):
            try:
                return ord(unicodedata.lookup(found[1]))
            except (KeyError, TypeError, UnicodeError):
                raise self._error("unknown character name", start) from None
        if self.ecma and (found := self._match("c([A-Za-z])")):
            return ord(found[1]) % 32
        if not (found := self._match("(?s).")):
            raise self._error("a backslash ends the pattern", start)
        if found[0] in _CONTROLS or found[0] == "b":
            return _CONTROLS.get(found[0], 8)
        if found[0].isascii() and found[0].isalnum():
            raise self._error(f"unknown escape \\{found[0]}", start)
        return ord(found[0])

    def _class(self, start: int) -> CharSet:
        negated = self._take("^")
        spans: list[tuple[int, int]] = []
        named: list[CharSet] = []
        first, allowed, removed = self.at, charset.union(charset.ALL, SURROGATES), charset.of("")
        # In Python a leading ] is a member; in ECMA-262 it closes an empty class.
        while (self.at == first and not self.ecma) or not self._take("]"):
            offset = self.at
            if offset > first and (operator := self._match(_CLASS_OPERATOR)):
                inner = self._class(self.at - 1)
                allowed = charset.intersect(allowed, inner) if operator[1] == "&&" else allowed
                removed = inner if operator[1] == "-" else removed
                named += [] if operator[1] else [inner]
                continue
            if offset > first and self._match(r"&&(?=\\[pPdDwWsS]|\w-)"):
                raise self._error(
                    "dialects disagree on &&; write &&[...] to intersect, or one &", offset, "unsupported"
                )
            low = self._class_item(start)
            is_range = self.source.startswith("-", self.at) and not _CLASS_OPERATOR.match(self.source, self.at)
            if isinstance(low, int) and is_range and self._match(r"-(?!\])"):
                high = self._class_item(start)
                if not isinstance(high, int):
                    spans += [(low, low), (0x2D, 0x2D)]
                    named.append(high)
                elif high < low:
                    raise self._error("the range runs backwards", offset)
                else:
                    spans.append((low, high))
            elif isinstance(low, int):
                spans.append((low, low))
            else:
                named.append(low)
                spans += [(0x2D, 0x2D)] * (is_range and self._take("-"))
        members = charset.intersect(charset.union(self._folded(charset.union(spans)), *named), allowed)
        return charset.subtract(charset.negate(members) if negated else members, removed)

    def _class_item(self, start: int) -> int | CharSet:
        if self.at == len(self.source):
            raise self._error("missing ]", start)
        if posix := self._match(_POSIX):
            if posix[2] not in classes.POSIX:
                raise self._error("unknown POSIX class", posix.start())
            members = self._folded(classes.POSIX[posix[2]])
            return charset.negate(members) if posix[1] else members
        self.at += 1
        character = self.source[self.at - 1]
        return self._class_escape(self.at - 1) if character == "\\" else ord(character)
