"""A Lark grammar whose terminals are tokens: whitespace may separate any two, and each ends where a lexer ends it."""

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import alphabet, ending_in, first_chars, intersect, non_empty
from ...language.charset import CharSet
from ...language.derivatives import matches
from ...language.lexing import last_chars, overruns
from ...language.nodes import EMPTY, EPSILON, Node, Text, alt, and_, chars, lexeme, optional, repeat, seq, text
from ...language.reading import Language
from ...language.rules import pruned
from ...limits import DEEPEST_INDENTATION, MOST_LLGUIDANCE_SYMBOLS, MOST_TERMINALS_OF_SMALL_GRAMMAR, MOST_WHITESPACE
from .indentation import STEPS, Bracketed, Margin, indented
from .lark_gaps import Gaps, is_finite
from .lark_neighbours import Neighbours, word_characters
from .lark_source import Loaded
from .lark_terminals import Terminals
from .productions import START, Productions, Symbol, nullable_rules, with_plain_operators, without_empty
from .separators import Lead, Separated, Terminal


class Tokens:
    def __init__(self, loaded: Loaded, terminals: Terminals) -> None:
        self.loaded, self.terminals, self.reading = loaded, terminals, terminals.reading
        self.languages = {name: non_empty(language) for name, language in terminals.languages.items()}
        self.names = [name for name in loaded.patterns if name in loaded.used and name != loaded.line_break]
        for name in set(loaded.ignored).intersection(terminals.anywhere):
            self.languages[name] = non_empty(terminals.anywhere[name])
        if loaded.line_break in terminals.anywhere:
            self.languages[str(loaded.line_break)] = non_empty(terminals.beside(str(loaded.line_break), (), ()))
        self.gaps = Gaps([self.languages[name] for name in loaded.ignored], is_indented=bool(loaded.line_break))
        self.is_large = len(self.names) > MOST_TERMINALS_OF_SMALL_GRAMMAR

    def have_separators(self) -> bool:
        """Whether whitespace is ignored, and the grammar needs it between tokens or loses nothing else by that."""
        gaps = self.gaps
        if not gaps.blanks or any(map(gaps.starts_blank, gaps.comments)):
            return False
        if self.is_large or not all(map(self.terminals.holds_anywhere, self.names)):
            return True
        is_plain = set(self.terminals.anywhere).isdisjoint(self.loaded.ignored) and gaps.has_only_line_comments()
        return is_plain and not any(gaps.starts_blank(self.languages[name]) for name in self.names)

    def language(self) -> Language:
        loaded, empty = self.loaded, [name for name in self.names if self.terminals.languages[name].nullable]
        productions: Productions = {
            name: [tuple((s, "or nothing") if s in empty else s for s in option) for option in options]
            for name, options in loaded.productions.items()
        }
        productions |= {(name, "or nothing"): [(name,), ()] for name in empty}
        may_be_empty = START in nullable_rules(productions)
        productions = with_plain_operators(without_empty(productions))
        # Where llguidance is the only engine, a large grammar is narrowed to fit its lexer, and not refused.
        is_greedy = bool(loaded.line_break) or (self.is_large and self.reading.has_only_lexer)
        if not loaded.line_break:
            self._leave_leading_blanks_to_the_gap(is_greedy=is_greedy)
        productions = productions | self._with_signs_apart()
        neighbours = Neighbours(productions, self.names, self.languages, self.terminals, self.gaps)
        if loaded.line_break:
            separated = Separated(*self._with_indentation(productions, neighbours), neighbours.own_gaps)
            root = alt(separated.grammar(), EPSILON if may_be_empty else EMPTY)
            # The `Indenter` runs after a lexer, and only llguidance has one.
            if not (self.reading.has_lexer and (self.is_large or self._whitespace_ends_every_token())):
                raise ConstraintError("unsupported", "indentation needs llguidance, and terminals that a space ends")
        else:
            gap = self.gaps.gap(self.gaps.space, self.gaps.comments, neighbours.word)
            terminals: dict[Symbol, Terminal] = {name: self._terminal(name, neighbours, gap) for name in self.names}
            separated = Separated(productions, terminals, neighbours.own_gaps)
            texts = alt(separated.grammar(gap), EPSILON if may_be_empty else EMPTY)
            root = seq(texts, optional(gap), self.gaps.last_comment())
        self._note_separators(separated, neighbours.word, is_greedy=is_greedy)
        return Language(pruned(root), is_greedy=is_greedy)

    def _note_separators(self, separated: Separated, word: CharSet, *, is_greedy: bool) -> None:
        for name in [name for name in self.loaded.ignored if not self.terminals.holds_anywhere(name)]:
            self.terminals.note_look_around(name)
        has_wordy_comment = any(charset.intersect(first_chars(comment), word) for comment in self.gaps.comments)
        if separated.example or is_greedy or has_wordy_comment or not self.gaps.has_only_line_comments():
            first, second = separated.example or ("", "")
            example = f", as between {self._shown(first)} and {self._shown(second)}" if first else ""
            reason = f"terminals that could run together need ignored text between them{example}"
            self.reading.narrow(self.terminals.place("%ignore"), reason)

    def _leave_leading_blanks_to_the_gap(self, *, is_greedy: bool) -> None:
        fitted = self.gaps.fitted_to_lexer if is_greedy else self.gaps.without_margin
        for name in [name for name in self.names if self.gaps.starts_blank(self.languages[name])]:
            self.languages[name] = fitted(self.languages[name])
            reason = f"{name} can start with whitespace, so only some ignored text may stand before it"
            self.reading.narrow(self.terminals.place(name), reason)

    def _with_signs_apart(self) -> Productions:
        """A rule in place of each terminal like `"+" | "mod"`, so that only its words need a separator."""
        rules: Productions = {}
        word = word_characters()
        for name in [name for name in self.names if name not in self.terminals.anywhere]:
            language = self.languages[name]
            if type(language) is Text or language.boolean or not is_finite(language):
                continue
            signs, words = (ending_in(language, last) for last in (charset.negate(word), word))
            if signs is not EMPTY and words is not EMPTY:
                parts = {f"a sign of {name}": signs, f"a word of {name}": words}
                rules[name] = [(part,) for part in parts]
                self.names = [*(other for other in self.names if other != name), *parts]
                self.languages |= parts
        return rules

    def _shown(self, symbol: Symbol) -> str:
        name = str(symbol.symbol if isinstance(symbol, Bracketed) else symbol)
        return f'"{self.loaded.literals[name]}"' if name in self.loaded.literals else name

    def _terminal(self, name: str, neighbours: Neighbours, gap: Node) -> Terminal:
        language, is_sticky = self.languages[name], name in neighbours.sticky
        barred = {Lead.ANY: (), Lead.WORDLESS: neighbours.word, Lead.SOLID: self.gaps.swallowed}
        tokens = {each: self.gaps.token(language, each) for each in dict.fromkeys(barred.values())}
        texts = {lead: tokens[barred[lead]] for lead in Lead}
        ends_line = not is_sticky and charset.contains(last_chars(language), ord("\n"))
        return Terminal(texts, is_sticky, is_finite(language), gap, ends_line)

    def _whitespace_ends_every_token(self) -> bool:
        """So that a lexer which always goes on where it can leads into no dead end."""
        languages = [self.languages[name] for name in self.names]
        spacious = [
            language
            for language in (*languages, *self.gaps.comments)
            if charset.intersect(alphabet(language), self.gaps.blanks)
            and self.gaps.pieces(language) is lexeme(language)
        ]
        return not any(charset.intersect(overruns(a, rival), self.gaps.blanks) for a in languages for rival in spacious)

    def _with_indentation(
        self, productions: Productions, neighbours: Neighbours
    ) -> tuple[Productions, dict[Symbol, Terminal]]:
        name, place = str(self.loaded.line_break), self.terminals.place("%declare")
        line_break, gaps = self.languages[name], self.gaps
        steps = [step for step in STEPS if matches(line_break, "\n" + step * DEEPEST_INDENTATION)]
        if not steps or not matches(line_break, "\n") or charset.contains(gaps.blanks, ord("\n")):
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
        breaks = chars(charset.union(gaps.blanks, charset.of("\n")))
        may_be_empty = matches(line_break, "\n" + "".join(map(chr, charset.points(gaps.blanks)))[-1] + "\n")
        inner_space = repeat(breaks if may_be_empty else chars(gaps.blanks), 1, 2 * MOST_WHITESPACE)
        # Outside brackets, lark takes a comment for a line break wherever it can be one.
        gap = gaps.gap(gaps.space, [intersect([comment], [line_break]) for comment in gaps.comments], neighbours.word)
        inner_gap = gaps.gap(inner_space, gaps.comments, neighbours.word)
        terminals: dict[Symbol, Terminal] = {}
        for other in self.names:
            terminals[other] = self._terminal(other, neighbours, gap)
            terminals[Bracketed(other)] = terminals[other]._replace(gap=inner_gap)
        tight = {name: gaps.line_break(line_break, steps, neighbours.word)}
        tight |= {Margin(step * n): lexeme(text(step * n)) for step in steps for n in range(1, DEEPEST_INDENTATION + 1)}  # type: ignore[misc]
        terminals |= {
            symbol: Terminal(dict.fromkeys(Lead, node), is_sticky=False, is_finite=True, gap=EMPTY)
            for symbol, node in tight.items()
        }
        return written, terminals

    def _reserve_keywords(self) -> None:
        """The `Indenter` runs after a lexer, for which a keyword is never a name."""
        keywords = {name: self.loaded.literals[name] for name in self.names if name in self.loaded.literals}
        for name in (name for name in self.names if name not in keywords):
            taken = [self.languages[other] for other, word in keywords.items() if matches(self.languages[name], word)]
            self.languages[name] = and_([self.languages[name]], [alt(*taken)])
