"""What lark's scanner takes for each terminal, and for the ignored text between terminals."""

from collections.abc import Callable

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import alphabet, first_chars, intersect, non_empty, paths
from ...language.charset import CharSet
from ...language.lexing import EDGE, Surroundings, last_chars, neighbours, overruns
from ...language.nodes import ANY_CHAR, ANYTHING, EMPTY, EPSILON, Node, alt, chars, lexeme, optional, repeat, seq, text
from ...language.reading import Reading
from ...limits import MOST_WHITESPACE
from ..regex import read_terminal
from .lark_gaps import starting_outside


class Terminals:
    """A terminal may end anywhere that `re.match` would end on a shortened text. Ignored text may not: lark skips
    all that an ignored terminal matches, so the next character must be one that does not extend it.
    """

    def __init__(
        self, patterns: dict[str, str], ignored: list[str], place: Callable[[str], str], reading: Reading
    ) -> None:
        self.patterns, self.ignored, self.place, self.reading = patterns, ignored, place, reading
        self.languages: dict[str, Node] = {}
        self.extensions: dict[str, CharSet] = {}
        self.built: dict[str, Node] = {}
        # For those that look around: the texts that they match whatever is there.
        self.anywhere: dict[str, Node] = {}
        for name in patterns:
            self.languages[name], looks_around = self._read(name, None)
            if looks_around:
                self.anywhere[name] = self.beside(name, charset.ALL, charset.ALL)
        self._somewhere = dict(self.languages)

    def _read(self, name: str, around: Surroundings | None) -> tuple[Node, bool]:
        inner = Reading(self.reading.settings)
        try:
            found = read_terminal(self.patterns[name], inner, around)
        except ConstraintError as error:
            reason = f"in the terminal {name}: {error.reason}"
            raise ConstraintError(error.cause, reason, self.place(name), has_caret=error.has_caret) from None
        for note in inner.narrowed:
            self.reading.narrow(self.place(name), f"in the terminal {name}, {note.reason}")
        return found

    def beside(self, name: str, before: CharSet, after: CharSet) -> Node:
        """The texts that it matches alone, and between any of these characters."""
        return self._read(name, Surroundings(before, alt(EPSILON, seq(chars(after), ANYTHING))))[0]

    def ahead_of(self, name: str, before: CharSet, following: Node) -> Node:
        """The texts that it matches wherever one of `following` is the rest of the text, though perhaps not alone."""
        if following is EMPTY or following.nullable:
            return EMPTY
        texts = non_empty(self._read(name, Surroundings(before, following))[0])
        # lark finds such a match only if it is the longest.
        return EMPTY if charset.intersect(overruns(texts, self._somewhere[name]), first_chars(following)) else texts

    def holds_anywhere(self, name: str) -> bool:
        return name not in self.anywhere or intersect([self._somewhere[name]], [self.anywhere[name]]) is EMPTY

    def note_look_around(self, name: str) -> None:
        reason = f"{name} looks past its own text, so it keeps only matches that hold beside any neighbour"
        self.reading.narrow(self.place(name), reason)

    def settle(self, grammar: Callable[[Callable[[str], Node]], Node]) -> None:
        """Keep only those matches of a terminal that its neighbours cannot spoil."""
        if self.anywhere:
            alone = self._somewhere
            names = {text(f"{number};"): name for number, name in enumerate(alone)}
            stand_ins = {name: lexeme(node) for node, name in names.items()}
            follow = neighbours(grammar(stand_ins.__getitem__))
            pairs = [(names[a], names[b]) for a in follow for b in follow[a] if a in names and b in names]
            pairs += [pair for skip in self.ignored for name in alone for pair in ((skip, name), (name, skip))]
            last = {*self.ignored, *(names[a] for a in follow if a in names and EDGE in follow[a])}
            for name in [name for name in self.anywhere if not self.holds_anywhere(name)]:
                # A terminal that can be empty lets any other show through.
                ends = [charset.ALL if alone[a].nullable else last_chars(alone[a]) for a, b in pairs if b == name]
                nexts = [ANYTHING if alone[b].nullable else alone[b] for a, b in pairs if a == name]
                before = charset.union(*ends)
                kept = self.beside(name, before, charset.union(*map(first_chars, nexts)))
                if name not in last and intersect([alone[name]], [kept]) is not EMPTY:
                    kept = alt(kept, self.ahead_of(name, before, seq(alt(*nexts), ANYTHING)))
                self.languages[name] = kept
                if (ends or nexts) and intersect([alone[name]], [kept]) is not EMPTY:
                    self.note_look_around(name)
        for name in self.ignored:
            self.languages[name] = language = non_empty(self.languages[name])
            self.extensions[name] = overruns(language, language)

    def _gap(self, last: list[str]) -> Node:
        """Ignored text that ends with one of these terminals."""
        states = dict(enumerate(self.ignored, 1))
        steps = {0: {state: self.languages[name] for state, name in states.items()}}
        for source, skipped in states.items():
            barred = self.extensions[skipped]
            steps[source] = {t: starting_outside(self.languages[name], barred) for t, name in states.items()}
        gap = paths(steps, [state for state, name in states.items() if name in last])
        is_blank = not charset.subtract(alphabet(gap), charset.of(" \t\n\r\f"))
        return intersect([gap, repeat(ANY_CHAR, 0, MOST_WHITESPACE)]) if is_blank else gap

    def with_ignored_text(self, name: str) -> Node:
        if name not in self.built:
            language = non_empty(self.languages[name])
            after: dict[Node, list[str]] = {language: []}
            for skipped in self.ignored:
                after.setdefault(starting_outside(language, self.extensions[skipped]), []).append(skipped)
            self._note_overlaps(name)
            options = [
                seq(optional(gap) if node is language else gap, lexeme(node))
                for node, last in after.items()
                for gap in [lexeme(self._gap(last)) if last else EMPTY]
            ]
            self.built[name] = alt(*options, *[EPSILON] * self.languages[name].nullable)
        return self.built[name]

    def can_follow_any_ignored_text(self) -> bool:
        names = [name for name in self.languages if name not in self.ignored]
        starts = charset.union(*(first_chars(self.languages[name]) for name in names))
        return not charset.intersect(starts, charset.union(*self.extensions.values()))

    def before_ignored_text(self, name: str) -> Node:
        """The terminal, where all `can_follow_any_ignored_text`. A parser can then pick it by its first byte."""
        language = self.languages[name]
        return alt(
            seq(lexeme(non_empty(language)), optional(lexeme(self._gap(self.ignored)))), *[EPSILON] * language.nullable
        )

    def trailing(self) -> Node:
        for name in self.ignored:
            self._note_overlaps(name)
        return optional(self._gap(self.ignored))

    def _note_overlaps(self, name: str) -> None:
        """Barring a character loses nothing if it extends every match of the ignored terminal into another."""
        for skipped, extensions in self.extensions.items():
            barred = chars(charset.intersect(extensions, first_chars(self.languages[name])))
            language = self.languages[skipped]
            if intersect([seq(language, barred)], [language]) is not EMPTY:
                reason = f"{name} cannot follow the ignored {skipped} with a character that might extend it"
                self.reading.narrow(self.place(name), reason)
