"""Arguments that nest as JSON does, and are spelled otherwise: Gemma's, and Python's.

A value that has to be canonical, such as an item that must be unique, is written as JSON in both.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import avoiding, intersect
from ...language.demands import Demands
from ...language.derivatives import matches
from ...language.nodes import (
    EMPTY,
    EPSILON,
    Chars,
    Node,
    Text,
    alt,
    chars,
    lexeme,
    member,
    seq,
    text,
    with_leaves,
    words,
)
from ...language.reading import Reading
from ...language.unordered import Entry, Punctuation, unordered_group
from ..markers import Markers, containing
from ..schema import Compiler, Style
from ..schema.arrays import ArrayGrammar
from ..schema.formulas import Conjunction
from ..schema.objects import ObjectSyntax
from ..schema.quotes import is_enforced_quote, quoted
from ..schema.shapes import Arrays, Booleans, Numbers, Shape, Strings
from ..schema.spelling import punctuation, spelled_character
from .custom_tools import escaped_input, raw_input
from .styles import GEMMA_QUOTE, regex


class Dialect(Compiler, ABC):
    """A compiler whose strings, keys and words are the dialect's."""

    def __init__(self, document: Any, style: Style, reading: Reading, markers: Markers) -> None:
        super().__init__(document, style, reading, is_arguments=True)
        self.markers = markers

    @abstractmethod
    def string(self, decoded: Node) -> Node:
        """The spellings of these strings, as a regular expression."""

    @abstractmethod
    def quote(self, shape: Strings) -> Node:
        """The spellings of a piece of the source."""

    @abstractmethod
    def only_argument(self, key: str, language: Node) -> Node:
        """Arguments that are one string, from a regular language or a grammar."""

    @abstractmethod
    def syntaxes(self) -> list[ObjectSyntax]:
        """The ways to write an object."""

    def arguments(self) -> Node:
        return self.value(self.root)

    def words_for(self, word: str) -> list[str]:
        """For one of JSON's `true`, `false` and `null`."""
        return [word]

    def of_kind(
        self, conjunction: Conjunction, kind: str, *, canonical: bool = False, syntax: ObjectSyntax | None = None
    ) -> Node:
        syntaxes = self.syntaxes() if kind == "object" and not (canonical or syntax) else [syntax]
        return alt(*[Compiler.of_kind(self, conjunction, kind, canonical=canonical, syntax=each) for each in syntaxes])

    def _shape(self, shape: Shape, *, canonical: bool, place: str) -> Node:
        if canonical or isinstance(shape, Numbers):
            return super()._shape(shape, canonical=canonical, place=place)
        if isinstance(shape, Strings):
            return lexeme(
                self.quote(shape) if is_enforced_quote(shape, self.reading) else self.string(self.decoded(shape))
            )
        if isinstance(shape, Arrays):
            return _Array(self._with_enforceable_uniqueness(shape, place), self, place).build()
        plain = [str(value).lower() for value in shape.values] if isinstance(shape, Booleans) else ["null"]
        return lexeme(words(spelled for word in plain for spelled in self.words_for(word)))

    def _with_enforceable_uniqueness(self, shape: Arrays, place: str) -> Arrays:
        """To make a model leave its own spelling is worse than to let a tool that is not strict repeat an item."""
        is_spelled_alike = not shape.prefix and set(self.normal_form.kinds(shape.rest)) <= {"number"}
        if not shape.unique or is_spelled_alike or _Array(shape, self, place).labels():
            return shape
        if self.reading.best_effort:
            reason = "in this model's calls, that would take items written as JSON"
            self.reading.cannot_enforce(ConstraintError("unsupported", reason, f"{place}/uniqueItems"))
            return replace(shape, unique=False)
        self.reading.narrow(place, "unique items are written as JSON")
        return shape

    def punctuation(self, opening: str, closing: str) -> Punctuation:
        """As in markup, the opening leads to a member, and no name is known by its quotes."""
        usual = punctuation(self.style.gap, opening, closing)
        empty = lexeme(seq(text(opening), self.style.gap, text(closing)))
        return Punctuation(EPSILON, usual.opening, usual.comma, EPSILON, usual.closing, empty)

    def syntax(self, brackets: str, spelled: Callable[[Node], Node], colon: str) -> ObjectSyntax:
        """For objects in which `spelled` gives the spellings of keys."""
        gap = self.style.gap

        def entry(key: str | Node, value: Conjunction) -> Entry:
            if isinstance(key, str):
                return Entry((), seq(lexeme(seq(spelled(text(key)), text(colon), gap)), self.value(value)))
            # With its colon, a free key is one whole text for the guard against repeats.
            name = member(lexeme(seq(spelled(key), text(colon))))
            return Entry((), seq(name, alt(EPSILON, lexeme(text(" "))), self.value(value)))

        return ObjectSyntax(self.punctuation(*brackets), entry)

    def bare(self, allowed: str, keys: Node) -> Node:
        """Those of the keys that the regex allows, as they are."""
        if type(keys) is Text:
            return self.markers.free(keys) if matches(regex(allowed), keys.data.decode()) else EMPTY
        return self.markers.free(intersect([keys, regex(allowed)]))


class _Array(ArrayGrammar):
    def __init__(self, shape: Arrays, dialect: Dialect, place: str) -> None:
        super().__init__(shape, dialect, canonical=False, place=place)
        self.dialect = dialect

    def _unordered(self, labels: list[str]) -> Node:
        spelled = [self.dialect.string(text(label)) for label in labels]
        entries = [Entry((), lexeme(label)) for label in spelled if label is not EMPTY]
        return unordered_group(
            self.dialect.punctuation("[", "]"), entries, Demands(least=self.shape.least, most=self.most)
        )


class Gemma(Dialect):
    """`{key:<|"|>text<|"|>,other:[1,true]}`. A string has no escapes."""

    _KEY = r"""[^\s:,{}\[\]()<"'](?:[^\n:,{}\[\]<"]*[^\s:,{}\[\]<"])?"""

    def string(self, decoded: Node) -> Node:
        quote, inside = self.markers.literal(GEMMA_QUOTE), avoiding(decoded, self._unwanted)
        return seq(quote, self.markers.free(inside), quote)

    def quote(self, shape: Strings) -> Node:
        mark, inside = self.markers.literal(GEMMA_QUOTE), avoiding(shape.language, self._unwanted)
        return seq(mark, quoted(shape, self.markers.free(inside), text(GEMMA_QUOTE)), mark)

    def only_argument(self, key: str, language: Node) -> Node:
        quote, gap = self.markers.literal(GEMMA_QUOTE), self.style.gap
        inside = raw_input(language, self._unwanted, self._unwanted, self.markers, self.reading)
        return seq(text("{"), gap, text(f"{key}:"), gap, quote, inside, quote, gap, text("}"))

    def syntaxes(self) -> list[ObjectSyntax]:
        return [self.syntax("{}", partial(self.bare, self._KEY), ":")]

    @property
    def _unwanted(self) -> Node:
        return containing(text(GEMMA_QUOTE))


class Pythonic(Dialect):
    """`(key='text', other=[1, True])`. A string takes either quote, and JSON's escapes."""

    _KEYWORD = r"[\w$@.-]+"

    def string(self, decoded: Node) -> Node:
        return alt(self._double_quoted(decoded), self._single_quoted(decoded))

    def quote(self, shape: Strings) -> Node:
        spellings = {b'"': self._double_quoted(shape.language), b"'": self._single_quoted(shape.language)}
        return alt(*(quoted(shape, relaxed, self.style.markup, mark) for mark, relaxed in spellings.items()))

    def only_argument(self, key: str, language: Node) -> Node:
        gap = self.style.gap
        spelled = [escaped_input(language, '"', self.style.escaped)]
        # A grammar's rules are changed in place, so it can have one spelling only.
        spelled += [self._single_quoted(language)] if language.regular else []
        return seq(text("("), gap, text(f"{key}="), gap, alt(*spelled), gap, text(")"))

    def syntaxes(self) -> list[ObjectSyntax]:
        """The keys of one object all take the same quote, so that none can be repeated under the other."""
        return [self.syntax("{}", spelled, ":") for spelled in (self._double_quoted, self._single_quoted)]

    def arguments(self) -> Node:
        if "object" not in self.normal_form.kinds(self.root):
            return EMPTY
        return self.of_kind(self.root, "object", syntax=self.syntax("()", partial(self.bare, self._KEYWORD), "="))

    def words_for(self, word: str) -> list[str]:
        return [word, "None" if word == "null" else word.capitalize()]

    def _double_quoted(self, decoded: Node) -> Node:
        string = self.style.string(decoded)
        return string if string.regular else string.parts[0]

    def _single_quoted(self, decoded: Node) -> Node:
        return self.markers.free(seq(text("'"), with_leaves(decoded, _within_single_quotes), text("'")))


def _within_single_quotes(leaf: Node) -> Node:
    if type(leaf) is Text:
        return seq(
            *(_within_single_quotes(chars(charset.of(c))) if c >= "\x7f" else _ascii(c) for c in leaf.data.decode())
        )
    if type(leaf) is not Chars:
        return leaf
    quotes = [_ascii(quote) for quote in "'\"" if charset.contains(leaf.members, ord(quote))]
    return alt(spelled_character(charset.subtract(leaf.members, charset.of("'\""))), *quotes)


def _ascii(character: str) -> Node:
    if character in "'\"":
        return text("\\'" if character == "'" else character)
    return spelled_character(charset.of(character))


DIALECTS: dict[str, type[Gemma | Pythonic]] = {"gemma": Gemma, "pythonic": Pythonic}
