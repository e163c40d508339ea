"""What each token of a Lark grammar needs of the next one, for a lexer to end it where it is meant to end."""

import re
from itertools import pairwise

from ...language import charset
from ...language.automata import first_chars, intersect, longest, non_empty, shortest
from ...language.charset import CharSet
from ...language.lexing import last_chars, overruns
from ...language.nodes import ANY_CHAR, ANYTHING, EMPTY, EPSILON, Node, alt, optional, seq
from ...language.rules import fused
from ..regex.classes import shorthand
from .lark_gaps import Gaps, is_finite, starting_outside
from .lark_terminals import Terminals
from .productions import START, Productions, Symbol, edge_terminals

_QUOTES = charset.of("\"'`")


class Neighbours:
    """For the tokens with these `names`. Those that look past their own text are narrowed in `languages`."""

    def __init__(
        self, productions: Productions, names: list[str], languages: dict[str, Node], terminals: Terminals, gaps: Gaps
    ) -> None:
        self.languages, self.terminals, self.gaps = languages, terminals, gaps
        self.word = word_characters()
        first, last = edge_terminals(productions, 0), edge_terminals(productions, -1)
        sites = {pair for options in productions.values() for option in options for pair in pairwise(option)}
        self._follow: dict[Symbol, set[Symbol]] = {}
        for ends, starts in {(last[left], first[right]) for left, right in sites}:
            for name in ends:
                self._follow.setdefault(name, set()).update(starts)
        self._endings = {name: last_chars(language) for name, language in languages.items()}
        self._starts_word = {name for name in names if charset.intersect(first_chars(languages[name]), self.word)}
        self._ends_word = {name for name in names if charset.intersect(self._endings[name], self.word)}
        # The tokens that a word cannot follow directly.
        self.sticky = self._sticky()
        # For tokens whose look-ahead rules out some ignored text after them: what may stand there.
        self.own_gaps: dict[Symbol, Node] = {}
        for name in [name for name in names if not terminals.holds_anywhere(name)]:
            self._settle(name, may_have_own_gap=name not in last[START] and not gaps.is_indented)

    def _sticky(self) -> set[str]:
        follow, starts_word, ends_word = self._follow, self._starts_word, self._ends_word
        numbers = {name for name in ends_word if (shortest(self.languages[name]) or b"").lstrip(b"+-.")[:1].isdigit()}
        endless = [self.languages[name] for name in ends_word - numbers if not is_finite(self.languages[name])]
        # A word that follows nothing but numbers is a unit, as in 10px.
        not_units = starts_word & set().union(*(each for name, each in follow.items() if name not in numbers))

        def is_sticky(name: str) -> bool:
            language = self.languages[name]
            if not charset.subtract(self.gaps.blanks, overruns(language, language)):
                # It would swallow a separator too, as a comment does.
                return False
            if name in numbers:
                return longest(language) > 1 and not not_units.isdisjoint(follow.get(name, ()))
            is_keyword = bool(re.search(rb"[A-Za-z_]{2}\Z", shortest(language) or b""))
            return is_keyword or not is_finite(language) or any(overruns(language, other) for other in endless)

        return set(filter(is_sticky, ends_word))

    def _settle(self, name: str, *, may_have_own_gap: bool) -> None:
        """Narrow a terminal that looks past its own text, or what may follow it, until its matches hold."""
        leaders = {str(other) for other, each in self._follow.items() if name in each and other in self.languages}
        followers = [other for other in self.languages if other in self._follow.get(name, ())]
        self.sticky |= {name} | (leaders & self._ends_word if name in self._starts_word else set())
        before = self._before(name, leaders)
        if intersect([self.languages[name]], [kept := self._kept(name, before, followers)]) is EMPTY:
            return
        if may_have_own_gap and (gap := self._own_gap(name, before, followers, is_lost=kept is EMPTY)) is not None:
            self.own_gaps[name] = gap
            allowed = (
                "no ignored text may" if gap is EPSILON else "no comment may" if gap.nullable else "whitespace must"
            )
            self.terminals.reading.narrow(self.terminals.place(name), f"{name} looks ahead, so {allowed} follow it")
        else:
            self.languages[name] = non_empty(kept)
            self.terminals.note_look_around(name)

    def _before(self, name: str, leaders: set[str]) -> CharSet:
        """The characters that can stand right before a terminal."""
        starts = first_chars(self.languages[name])
        # A line comment would swallow the terminal, so whitespace always comes between them.
        comments = [comment for comment in self.gaps.comments if charset.subtract(starts, overruns(comment, comment))]
        endings = charset.union(*(self._endings[leader] for leader in leaders))
        before = charset.subtract(endings, self.word if name in self._starts_word else ())
        return charset.union(before, self.gaps.blanks, *map(last_chars, comments))

    def _kept(self, name: str, before: CharSet, followers: list[str]) -> Node:
        """A terminal's matches that hold beside every neighbour that is not kept apart from it."""
        own = self.languages[name]
        starts = charset.union(
            *map(first_chars, [*(self.languages[other] for other in followers), *self.gaps.comments])
        )

        def kept(word: CharSet) -> Node:
            after = charset.union(charset.subtract(starts, word), self.gaps.starts)
            return self.terminals.beside(name, before, after)

        # Python's "" must not be followed by another quote, so quotes may count as the characters of words.
        quotes, texts = charset.intersect(first_chars(own), _QUOTES), kept(self.word)
        if quotes and intersect([own], [texts]) is not EMPTY:
            more = kept(word := charset.union(self.word, quotes))
            if intersect([more], [texts]) is not EMPTY:
                self.word, texts = word, more
        return texts

    def _own_gap(self, name: str, before: CharSet, followers: list[str], *, is_lost: bool) -> Node | None:
        """The ignored text before which all of a terminal's matches hold, if any. For `[a-z]+(?=\\()` it is empty."""
        word_starts = charset.subtract(self.word, self.gaps.starts)
        after_word = alt(EPSILON, starting_outside(seq(ANY_CHAR, ANYTHING), word_starts))
        spaced = glued = EMPTY
        for other in followers:
            language, rest = self.languages[other], after_word if other in self.sticky else ANYTHING
            spaced = alt(spaced, seq(self.gaps.space, fused(self.gaps.token(language)) or ANYTHING, rest))
            glued = alt(glued, seq(fused(self.gaps.token(language, self.word)) or ANYTHING, rest))
        # To insist on whitespace could put it into a value, so that is only for a terminal that has no text otherwise.
        choices = {optional(self.gaps.space): alt(spaced, glued), EPSILON: glued}
        if is_lost:
            choices[self.gaps.space] = spaced
        for gap, following in choices.items():
            if intersect([self.languages[name]], [self.terminals.ahead_of(name, before, following)]) is EMPTY:
                return gap
        return None


def word_characters() -> CharSet:
    return shorthand("w", ascii_only=False, ecma=False)
