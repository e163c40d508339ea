"""The text that a Lark grammar ignores between its tokens, which is whitespace and comments."""

from collections.abc import Iterable
from itertools import groupby

from ...language import charset
from ...language.automata import alphabet, first_chars, intersect, longest, non_empty
from ...language.charset import CharSet
from ...language.derivatives import after, matches
from ...language.lexing import overruns
from ...language.nodes import (
    ANYTHING,
    EMPTY,
    EPSILON,
    Alt,
    Node,
    Repeat,
    Seq,
    Text,
    alt,
    chars,
    lexeme,
    optional,
    repeat,
    seq,
    text,
)
from ...language.nodes import rule as named
from ...limits import MOST_BLANK_LINES, MOST_WHITESPACE

_MOST_ROWS = 64
_TRAILING_BLANKS = 2
_LINE_ENDS = charset.of("\r\n")
_NEWLINE = seq(optional(text("\r")), text("\n"))
_REST_OF_LINE = seq(repeat(chars(charset.negate(charset.of("\n")))), text("\n"))


class Gaps:
    """`ignored` has the texts of each ignored terminal."""

    def __init__(self, ignored: list[Node], *, is_indented: bool) -> None:
        kinds = [(kind, whole) for whole in ignored for kind in _blanks_apart(whole)]
        self.blanks = charset.union(*(alphabet(kind) for kind, _ in kinds if _is_blank(kind)))
        self.space = repeat(chars(self.blanks), 1, MOST_WHITESPACE)
        # lark skips all that an ignored terminal matches, so no token can start with these after whitespace.
        self.swallowed = charset.union(*(overruns(kind, whole) for kind, whole in kinds if _is_blank(kind)))
        self.comments = [self.without_margin(kind) for kind, _ in kinds if not _is_blank(kind)]
        self.is_indented = is_indented
        # Those that go on until something ends them, as a line comment does.
        self.open_comments = list(filter(self._is_open, self.comments))
        # What ignored text can start with even right after a word.
        self.starts = charset.union(self.blanks, *map(first_chars, self.open_comments))

    def has_only_line_comments(self) -> bool:
        """Among the open ones."""
        return not any(charset.subtract(charset.negate(overruns(c, c)), _LINE_ENDS) for c in self.open_comments)

    def starts_blank(self, language: Node) -> bool:
        return bool(charset.intersect(first_chars(language), self.blanks))

    def without_margin(self, language: Node) -> Node:
        """What may start with whitespace leaves that to the gap, if it loses no text by that."""
        solid = self._solid(language)
        if solid is language or intersect([language], [seq(repeat(chars(self.blanks)), solid)]) is EMPTY:
            return solid
        return language

    def fitted_to_lexer(self, language: Node) -> Node:
        """Its texts that do not start with whitespace. If there are none, it takes in the whitespace around it."""
        if (solid := self._solid(language)) is not EMPTY:
            return solid
        before = repeat(chars(self.blanks), 0, 0 if self.swallowed else _TRAILING_BLANKS)
        return seq(before, language, optional(self.space))

    def gap(self, space: Node, comments: list[Node], word: CharSet) -> Node:
        """Some ignored text. A comment that starts as a `word` does would run into the token before it."""

        def with_ending(comment: Node) -> Node:
            if self._is_open(comment):
                return seq(_run_of(comment), lexeme(starting_outside(space, overruns(comment, comment))))
            return seq(lexeme(comment), optional(lexeme(space)))

        first = [with_ending(starting_outside(comment, word)) for comment in comments]
        return named(seq(alt(lexeme(space), *first), repeat(alt(*map(with_ending, comments)))))

    def last_comment(self) -> Node:
        """What the text may end in, after its last gap."""
        return optional(alt(*map(_run_of, self.open_comments)))

    def token(self, language: Node, barred: CharSet = ()) -> Node:
        """A terminal's texts that start with none of `barred`, or that follow an open comment which they end."""
        endings = [(comment, starting_outside(language, overruns(comment, comment))) for comment in self.open_comments]
        commented = [seq(_run_of(comment), self.pieces(ending)) for comment, ending in endings]
        return alt(self.pieces(starting_outside(language, barred)), *commented)

    def pieces(self, language: Node) -> Node:
        """`"NOT IN"` as three tokens. A lexer that never backtracks would lose `"NOT"` at the space."""
        if not charset.intersect(alphabet(language), self.blanks):
            return lexeme(language)
        if (rows := self._rows(language)) is None:
            return lexeme(language)

        def piece(parts: Iterable[Node], *, is_blank: bool) -> Node:
            run = seq(*parts)
            return lexeme(intersect([run, self.space]) if is_blank and not is_finite(run) else run)

        runs = [groupby(row, lambda part: bool(charset.intersect(alphabet(part), self.blanks))) for row in rows]
        return alt(*(seq(*(piece(run, is_blank=is_blank) for is_blank, run in row)) for row in runs))

    def line_break(self, language: Node, steps: list[str], word: CharSet) -> Node:
        """Up to the last line break before the next token, with the blank lines and comments that it may hold."""

        def fits(*parts: Node) -> bool:
            return intersect([seq(*parts)], [language]) is EMPTY

        newline = _NEWLINE if fits(_NEWLINE) else text("\n")
        breaks = repeat(newline, 1, MOST_BLANK_LINES) if fits(repeat(newline, 1)) else newline
        margin = repeat(chars(charset.of("".join(steps))), 1, MOST_WHITESPACE)
        blank_lines = repeat(seq(lexeme(margin), lexeme(breaks)), 0, 2 * fits(breaks, margin, breaks))
        end = named(seq(lexeme(breaks), blank_lines))
        # A comment with its line break, where the terminal takes one at its start or after another line break.
        line = seq(chars(charset.negate(charset.union(self.blanks, _LINE_ENDS))), _REST_OF_LINE)
        first = starting_outside(intersect([language, line]), word)
        later = intersect([after(language, b"\n"), line])
        if not fits(alt(newline, first), repeat(seq(optional(margin), alt(newline, later))), optional(margin)):
            first = later = EMPTY
        trailing = optional(alt(*map(lexeme, self.open_comments)))
        more = alt(blank_lines, end)
        start = alt(seq(trailing, end), seq(lexeme(first), more))
        return named(seq(start, repeat(seq(optional(lexeme(margin)), lexeme(later), more))))

    def _is_open(self, comment: Node) -> bool:
        # Beside indentation, one that takes in the whitespace after it has ended, since no token starts with that.
        ended_by = charset.union(self.blanks, _LINE_ENDS) if self.is_indented else ()
        return bool(charset.subtract(overruns(comment, comment), ended_by))

    def _solid(self, language: Node) -> Node:
        """Without the texts that start with whitespace, and in a form that `pieces` can still split."""
        if not self.starts_blank(language) or (rows := self._rows(language)) is None:
            return starting_outside(language, self.blanks)
        return alt(*(seq(*row) for row in rows if not self.starts_blank(seq(*row))))

    def _rows(self, node: Node) -> list[tuple[Node, ...]] | None:
        """The node as a few sequences of parts that are each all whitespace or have none. None if it is not that."""
        blanks = charset.intersect(alphabet(node), self.blanks)
        if not blanks and node.nullable and node is not EPSILON:
            return [(), (non_empty(node),)]
        if not blanks or (blanks == alphabet(node) and not node.nullable):
            return [(node,)] if node is not EPSILON else [()]
        if type(node) is Text:
            return [tuple(map(text, node.data.decode()))]
        is_optional = type(node) is Repeat and node.high == 1
        if not (is_optional or type(node) in (Alt, Seq)):
            return None
        rows: list[tuple[Node, ...]] = [] if type(node) is Alt else [()]
        for part in node.parts:
            if (inner := self._rows(part)) is None or len(rows) > _MOST_ROWS:
                return None
            rows = [(*row, *more) for row in rows for more in inner] if type(node) is Seq else [*rows, *inner]
        return rows


def _blanks_apart(language: Node) -> list[Node]:
    """One ignored terminal may be a choice between whitespace and comments."""
    return list(language.parts) if type(language) is Alt and any(map(_is_blank, language.parts)) else [language]


def _is_blank(language: Node) -> bool:
    members = alphabet(language)
    is_few = charset.size(members) < 40
    return is_few and all(chr(p).isspace() and matches(language, chr(p)) for p in charset.points(members))


def _run_of(comment: Node) -> Node:
    """A line comment, and any further ones that start with what ends it."""
    return seq(lexeme(comment), repeat(lexeme(starting_outside(comment, overruns(comment, comment)))))


def is_finite(language: Node) -> bool:
    return longest(language) < float("inf")


def starting_outside(language: Node, barred: CharSet) -> Node:
    first = first_chars(language)
    if not charset.intersect(first, barred):
        return language
    return intersect([language, seq(chars(charset.subtract(first, barred)), ANYTHING)])
