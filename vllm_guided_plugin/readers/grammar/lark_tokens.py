"""A Lark grammar whose terminals are tokens: whitespace may separate any two, and each ends where a lexer ends it."""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import alphabet, ending_in, first_chars, intersect, longest, non_empty, shortest
from ...language.charset import CharSet
from ...language.derivatives import after, matches
from ...language.lexing import Surroundings, last_chars, overruns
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
    and_,
    chars,
    lexeme,
    optional,
    repeat,
    seq,
    text,
)
from ...language.nodes import rule as named
from ...language.reading import Language
from ...language.rules import pruned
from ...limits import (
    DEEPEST_INDENTATION,
    MOST_BLANK_LINES,
    MOST_LLGUIDANCE_SYMBOLS,
    MOST_TERMINALS_OF_SMALL_GRAMMAR,
    MOST_WHITESPACE,
)
from ..regex.classes import shorthand
from .indentation import STEPS, Bracketed, Margin, indented
from .lark_source import Loaded
from .lark_terminals import Terminals
from .productions import START, Productions, Symbol, edge_terminals, nullable_rules, with_plain_operators, without_empty
from .separators import Separated, Terminal

_TRAILING_BLANKS = 2
_MOST_ROWS = 64
_MOST_QUOTES = 3
_LINE_ENDS = charset.of("\r\n")
_NEWLINE = seq(optional(text("\r")), text("\n"))
_REST_OF_LINE = seq(repeat(chars(charset.negate(charset.of("\n")))), text("\n"))


class Tokens:
    def __init__(self, loaded: Loaded, terminals: Terminals) -> None:
        self.loaded, self.terminals, self.reading = loaded, terminals, terminals.reading
        self.languages = {name: non_empty(language) for name, language in terminals.languages.items()}
        self.word = shorthand("w", ascii_only=False, ecma=False)
        used = {symbol for options in loaded.productions.values() for option in options for symbol in option}
        self.names = [name for name in loaded.patterns if name in used and name != loaded.line_break]
        for name in set(loaded.ignored).intersection(terminals.looks_around):
            self.languages[name] = non_empty(terminals.anywhere(name))
        ignored = [kind for name in loaded.ignored for kind in self._blanks_apart(self.languages[name])]
        self.blanks = charset.union(*(alphabet(language) for language in ignored if self._is_blank(language)))
        self.comments = [self._without_margin(language) for language in ignored if not self._is_blank(language)]
        self.space = repeat(chars(self.blanks), 1, MOST_WHITESPACE)
        self.is_large = len(self.names) > MOST_TERMINALS_OF_SMALL_GRAMMAR

    def have_separators(self) -> bool:
        """Whether whitespace is ignored, and the grammar needs it between tokens or loses nothing else by that."""
        if not self.blanks or any(charset.intersect(first_chars(comment), self.blanks) for comment in self.comments):
            return False
        if self.is_large or not all(map(self.terminals.holds_anywhere, self.names)):
            return True
        starts = charset.union(*(first_chars(self.languages[name]) for name in self.names))
        is_plain = set(self.terminals.looks_around).isdisjoint(self.loaded.ignored) and self._has_only_line_comments()
        return is_plain and not charset.intersect(starts, self.blanks)

    def _has_only_line_comments(self) -> bool:
        """Among those that go on until something ends them."""
        return not any(charset.subtract(charset.negate(overruns(c, c)), _LINE_ENDS) for c in self._open_comments())

    def language(self) -> Language:
        loaded, empty = self.loaded, [name for name in self.names if self.terminals.languages[name].nullable]
        productions: Productions = {
            name: [tuple((s, "or nothing") if s in empty else s for s in option) for option in options]
            for name, options in loaded.productions.items()
        }
        productions |= {(name, "or nothing"): [(name,), ()] for name in empty}
        may_be_empty = START in nullable_rules(productions)
        productions = with_plain_operators(without_empty(productions))
        self._leave_leading_blanks_to_the_gap()
        productions = productions | self._with_signs_apart()
        sticky = self._sticky(productions)
        gap = self._gap(self.space, self.comments)
        if loaded.line_break:
            productions, terminals = self._with_indentation(productions, sticky)
        else:
            terminals = {name: self._terminal(name, is_sticky=name in sticky, gap=gap) for name in self.names}
        separated = Separated(productions, terminals)
        root = separated.grammar()
        if loaded.line_break:
            root = alt(root, EPSILON if may_be_empty else EMPTY)
        else:
            texts = optional(seq(root, optional(gap))) if may_be_empty else seq(root, optional(gap))
            root = seq(optional(gap), texts, optional(alt(*map(_run_of, self._open_comments()))))
        root = pruned(root)
        # The `Indenter` runs after a lexer, and only llguidance has one. Where that is the only engine, a large
        # grammar is narrowed to fit it, and not refused.
        if loaded.line_break:
            is_greedy = self.reading.has_lexer and (self.is_large or self._whitespace_ends_every_token())
            if not is_greedy:
                raise ConstraintError("unsupported", "indentation needs llguidance, and terminals that a space ends")
        else:
            is_greedy = self.is_large and self.reading.has_only_lexer
        for name in [name for name in loaded.ignored if not self.terminals.holds_anywhere(name)]:
            self.terminals.note_look_around(name)
        has_wordy_comment = any(charset.intersect(first_chars(comment), self.word) for comment in self.comments)
        if separated.example or is_greedy or has_wordy_comment or not self._has_only_line_comments():
            first, second = separated.example or ("", "")
            example = f", as between {self._shown(first)} and {self._shown(second)}" if first else ""
            reason = f"terminals that could run together need ignored text between them{example}"
            self.reading.narrow(self.terminals.place("%ignore"), reason)
        return Language(root, is_greedy=is_greedy)

    def _leave_leading_blanks_to_the_gap(self) -> None:
        """A terminal that is only whitespace, such as a line break, takes in the whitespace around it instead."""
        for name in self.names if not self.loaded.line_break else ():
            if charset.intersect(first_chars(language := self.languages[name]), self.blanks):
                solid = (
                    _starting_outside(language, self.blanks)
                    if self._rows(language) is None
                    else self._solid_rows(language)
                )
                blank = seq(repeat(chars(self.blanks), 0, _TRAILING_BLANKS), language, optional(self.space))
                self.languages[name] = blank if solid is EMPTY else solid
                self.reading.narrow(self.terminals.place(name), f"whitespace before {name} counts as ignored text")

    def _with_signs_apart(self) -> Productions:
        """A rule in place of each terminal like `"+" | "mod"`, so that only its words need a separator."""
        rules: Productions = {}
        for name in [name for name in self.names if name not in self.terminals.looks_around]:
            language = self.languages[name]
            if type(language) is Text or language.boolean or not _is_finite(language):
                continue
            signs, words = (ending_in(language, last) for last in (charset.negate(self.word), self.word))
            if signs is not EMPTY and words is not EMPTY:
                parts = {f"a sign of {name}": signs, f"a word of {name}": words}
                rules[name] = [(part,) for part in parts]
                self.names = [*(other for other in self.names if other != name), *parts]
                self.languages |= parts
        return rules

    def _shown(self, symbol: Symbol) -> str:
        name = str(symbol.symbol if isinstance(symbol, Bracketed) else symbol)
        return f'"{self.loaded.literals[name]}"' if name in self.loaded.literals else name

    def _blanks_apart(self, language: Node) -> list[Node]:
        """One ignored terminal may be a choice between whitespace and comments."""
        return (
            list(language.parts) if type(language) is Alt and any(map(self._is_blank, language.parts)) else [language]
        )

    def _is_blank(self, language: Node) -> bool:
        members = alphabet(language)
        is_few = charset.size(members) < 40
        return is_few and all(chr(p).isspace() and matches(language, chr(p)) for p in charset.points(members))

    def _without_margin(self, comment: Node) -> Node:
        """A comment that may start with whitespace leaves that to the gap, if it loses no text by that."""
        solid = _starting_outside(comment, self.blanks)
        return solid if intersect([comment], [seq(repeat(chars(self.blanks)), solid)]) is EMPTY else comment

    def _open_comments(self) -> list[Node]:
        """Those that go on until something ends them, as a line comment does."""
        return list(filter(self._is_open, self.comments))

    def _is_open(self, comment: Node) -> bool:
        # Beside indentation, one that takes in the whitespace after it has ended, since no terminal starts with that.
        ended_by = charset.union(self.blanks, _LINE_ENDS) if self.loaded.line_break else ()
        return bool(charset.subtract(overruns(comment, comment), ended_by))

    def _gap(self, space: Node, comments: list[Node]) -> Node:
        def with_ending(comment: Node) -> Node:
            if self._is_open(comment):
                return seq(_run_of(comment), lexeme(_starting_outside(space, overruns(comment, comment))))
            return seq(lexeme(comment), optional(lexeme(space)))

        # A comment that starts as a word does would run into the terminal before it.
        first = [with_ending(_starting_outside(comment, self.word)) for comment in comments]
        return named(seq(alt(lexeme(space), *first), repeat(alt(*map(with_ending, comments)))))

    def _sticky(self, productions: Productions) -> set[str]:
        """The terminals that a word cannot follow directly. Those that look around them are settled on the way."""
        first, last = edge_terminals(productions, 0), edge_terminals(productions, -1)
        sites = {pair for options in productions.values() for option in options for pair in pairwise(option)}
        follow: dict[Symbol, set[Symbol]] = {}
        for ends, starts in {(last[left], first[right]) for left, right in sites}:
            for name in ends:
                follow.setdefault(name, set()).update(starts)
        starts_word = {n for n in self.names if charset.intersect(first_chars(self.languages[n]), self.word)}
        endings = {name: last_chars(language) for name, language in self.languages.items()}
        ends_word = {name for name in self.names if charset.intersect(endings[name], self.word)}
        numbers = {name for name in ends_word if (shortest(self.languages[name]) or b"").lstrip(b"+-.")[:1].isdigit()}
        endless = [self.languages[name] for name in ends_word - numbers if not _is_finite(self.languages[name])]
        # A word that follows nothing but numbers is a unit, as in 10px.
        not_units = starts_word & set().union(*(each for name, each in follow.items() if name not in numbers))

        def is_sticky(name: str) -> bool:
            language = self.languages[name]
            if not charset.subtract(self.blanks, overruns(language, language)):
                # It would swallow a separator too, as a comment does.
                return False
            if name in numbers:
                return longest(language) > 1 and not not_units.isdisjoint(follow.get(name, ()))
            is_keyword = bool(re.search(rb"[A-Za-z_]{2}\Z", shortest(language) or b""))
            return is_keyword or not _is_finite(language) or any(overruns(language, other) for other in endless)

        sticky = set(filter(is_sticky, ends_word))
        for name in [name for name in self.names if not self.terminals.holds_anywhere(name)]:
            before = {other for other, each in follow.items() if name in each and other in self.languages}
            sticky |= {name} | (before & ends_word if name in starts_word else set())
            self._settle(
                name,
                [endings[str(other)] for other in before],
                follow.get(name, set()),
                starts_word=name in starts_word,
            )
        return sticky

    def _settle(self, name: str, endings: list[CharSet], followers: set[Symbol], *, starts_word: bool) -> None:
        """Keep the matches that hold beside every neighbour that is not kept apart from it."""
        skipped = [self.space, *self.comments]
        before = charset.subtract(charset.union(*endings), self.word if starts_word else ())
        own = self.languages[name]
        # A line comment would swallow the terminal, so whitespace always comes between them.
        adjacent = [
            each for each in skipped if each is self.space or charset.subtract(first_chars(own), overruns(each, each))
        ]
        before = charset.union(before, *map(last_chars, adjacent))
        starts = charset.union(*(first_chars(self.languages[n]) for n in self.languages if n in followers))
        starts = charset.union(starts, *map(first_chars, self.comments))
        gaps = charset.union(*map(first_chars, [self.space, *self._open_comments()]))
        # Python's "" must not be followed by another quote, so a few such characters may count as those of words.
        quotes = charset.subtract(first_chars(own), self.word)
        for more in [(), quotes] if charset.size(quotes) <= _MOST_QUOTES else [()]:
            self.word = charset.union(self.word, more)
            around = Surroundings(before, charset.union(charset.subtract(starts, self.word), gaps))
            if intersect([own], [kept := self.terminals.beside(name, around)]) is EMPTY:
                return
        self.languages[name] = non_empty(kept)
        self.terminals.note_look_around(name)

    def _terminal(self, name: str, *, is_sticky: bool, gap: Node) -> Terminal:
        language = self.languages[name]
        whole, wordless = self._pieces(language), self._pieces(_starting_outside(language, self.word))
        # A line comment that no ignored whitespace can end may still come before a terminal that ends it.
        for comment in self._open_comments():
            ending = self._pieces(_starting_outside(language, overruns(comment, comment)))
            whole, wordless = (alt(node, seq(_run_of(comment), ending)) for node in (whole, wordless))
        ends_line = not is_sticky and charset.contains(last_chars(language), ord("\n"))
        return Terminal(whole, wordless, is_sticky, _is_finite(language), gap, ends_line)

    def _pieces(self, language: Node) -> Node:
        """`"NOT IN"` as three tokens. A lexer that never backtracks would lose `"NOT"` at the space."""
        if not charset.intersect(alphabet(language), self.blanks):
            return lexeme(language)
        if (rows := self._rows(language)) is None:
            return lexeme(language)

        def piece(parts: Iterable[Node], *, is_blank: bool) -> Node:
            run = seq(*parts)
            return lexeme(intersect([run, self.space]) if is_blank and not _is_finite(run) else run)

        runs = [groupby(row, lambda part: bool(charset.intersect(alphabet(part), self.blanks))) for row in rows]
        return alt(*(seq(*(piece(run, is_blank=is_blank) for is_blank, run in row)) for row in runs))

    def _solid_rows(self, language: Node) -> Node:
        """Without the texts that start with whitespace, and in a form that `_pieces` can still split."""
        rows = [seq(*row) for row in self._rows(language) or ()]
        return alt(*(row for row in rows if not charset.intersect(first_chars(row), self.blanks)))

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

    def _whitespace_ends_every_token(self) -> bool:
        """So that a lexer which always goes on where it can leads into no dead end."""
        languages = [self.languages[name] for name in self.names]
        spacious = [
            language
            for language in (*languages, *self.comments)
            if charset.intersect(alphabet(language), self.blanks) and self._pieces(language) is lexeme(language)
        ]
        return not any(charset.intersect(overruns(a, rival), self.blanks) for a in languages for rival in spacious)

    def _with_indentation(
        self, productions: Productions, sticky: set[str]
    ) -> tuple[Productions, dict[Symbol, Terminal]]:
        name, place = str(self.loaded.line_break), self.terminals.place("%declare")
        line_break = self.languages[name]
        steps = [step for step in STEPS if matches(line_break, "\n" + step * DEEPEST_INDENTATION)]
        if not steps or not matches(line_break, "\n") or charset.contains(self.blanks, ord("\n")):
            reason = f"{name} must take a line break and the spaces after it, and line breaks must not be ignored"
            raise ConstraintError("unsupported", reason, self.terminals.place(name))
        if (written := indented(productions, name, steps)) is None:
            written = indented(productions, name, steps := steps[:1])
        if written is None:
            reason = f"with its blocks copied for each depth, the grammar has over {MOST_LLGUIDANCE_SYMBOLS:,} symbols"
            raise ConstraintError("limit", reason, place)
        step = "one step throughout" if len(steps) > 1 else repr(steps[0])
        self.reading.narrow(place, f"blocks are indented by {step}, and at most {DEEPEST_INDENTATION} deep")
        self._reserve_keywords()
        breaks = chars(charset.union(self.blanks, charset.of("\n")))
        may_be_empty = matches(line_break, "\n" + "".join(map(chr, charset.points(self.blanks)))[-1] + "\n")
        inner_space = repeat(breaks if may_be_empty else chars(self.blanks), 1, 2 * MOST_WHITESPACE)
        # Outside brackets, lark takes a comment for a line break wherever it can be one.
        gap = self._gap(self.space, [intersect([comment], [line_break]) for comment in self.comments])
        inner_gap = self._gap(inner_space, self.comments)
        terminals: dict[Symbol, Terminal] = {}
        for other in self.names:
            terminals[other] = self._terminal(other, is_sticky=other in sticky, gap=gap)
            terminals[Bracketed(other)] = terminals[other]._replace(gap=inner_gap)
        tight = {name: self._line_break(line_break, steps)}
        tight |= {Margin(step * n): lexeme(text(step * n)) for step in steps for n in range(1, DEEPEST_INDENTATION + 1)}  # type: ignore[misc]
        terminals |= {
            symbol: Terminal(node, node, is_sticky=False, is_finite=True, gap=EMPTY) for symbol, node in tight.items()
        }
        return written, terminals

    def _line_break(self, language: Node, steps: list[str]) -> Node:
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
        first = _starting_outside(intersect([language, line]), self.word)
        later = intersect([after(language, b"\n"), line])
        if not fits(alt(newline, first), repeat(seq(optional(margin), alt(newline, later))), optional(margin)):
            first = later = EMPTY
        trailing = optional(alt(*map(lexeme, self._open_comments())))
        more = alt(blank_lines, end)
        start = alt(seq(trailing, end), seq(lexeme(first), more))
        return named(seq(start, repeat(seq(optional(lexeme(margin)), lexeme(later), more))))

    def _reserve_keywords(self) -> None:
        """The `Indenter` runs after a lexer, for which a keyword is never a name."""
        keywords = {name: self.loaded.literals[name] for name in self.names if name in self.loaded.literals}
        for name in (name for name in self.names if name not in keywords):
            taken = [self.languages[other] for other, word in keywords.items() if matches(self.languages[name], word)]
            self.languages[name] = and_([self.languages[name]], [alt(*taken)])


def _run_of(comment: Node) -> Node:
    """A line comment, and any further ones that start with what ends it."""
    return seq(lexeme(comment), repeat(lexeme(_starting_outside(comment, overruns(comment, comment)))))


def _is_finite(language: Node) -> bool:
    return longest(language) < float("inf")


def _starting_outside(language: Node, barred: CharSet) -> Node:
    first = first_chars(language)
    if not charset.intersect(first, barred):
        return language
    return intersect([language, seq(chars(charset.subtract(first, barred)), ANYTHING)])
