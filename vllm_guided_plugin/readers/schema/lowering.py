"""A schema to the grammar of its JSON texts."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ...errors import ConstraintError
from ...language import charset
from ...language.automata import TooComplexError
from ...language.nodes import (
    ANY_CHAR,
    EMPTY,
    And,
    Chars,
    Node,
    Repeat,
    Rule,
    alt,
    and_,
    chars,
    lexeme,
    rule,
    text,
    with_leaves,
    words,
)
from ...language.reading import Reading
from ...language.rules import pruned
from .arrays import ArrayGrammar
from .branches import OVERLAP, needs_junk, sharing_keys
from .clashes import clash
from .context import Built
from .formulas import AS_MEANT, Conjunction, MatchedWhole, Unresolved, joined
from .normal_form import WHOLE_PATTERN, NormalForm
from .numbers import number_language
from .objects import ObjectSyntax, json_syntax, object_grammar
from .quotes import is_enforced_quote, quoted
from .reader import read_formula
from .shapes import Arrays, Booleans, Numbers, Objects, Shape, Strings
from .spelling import Style

_DISPUTED_SPACES = charset.of("\x1c\x1d\x1e\x1f\x85\ufeff")


def read_schema(document: Any, style: Style, reading: Reading) -> Node:
    compiler = Compiler(document, style, reading)
    compiler.take_as_any_value(any_value(style.gap))
    node = compiler.finished(compiler.value(compiler.root))
    if node is EMPTY:
        raise compiler.why_nothing(compiler.root)
    return node


@lru_cache(maxsize=32)
def any_value(gap: Node) -> Node:
    """With this whitespace. Most schemas have a place for any value, and its grammar is the same in all of them."""
    return Compiler({}, Style(gap, extra_keys=True, key_order="any"), Reading()).value(())


class Compiler:
    def __init__(self, document: Any, style: Style, reading: Reading, *, is_arguments: bool = False) -> None:
        self.style, self.reading = style, reading
        self.root = joined((read_formula(document, reading, is_arguments=is_arguments),))
        self.normal_form = NormalForm(reading)
        self._values: dict[tuple[object, bool], Node | None] = {}
        self._rules: dict[Node, Node] = {}
        self._recursive = False
        self._open_optional_keys = 0

    def value(self, conjunction: Conjunction, *, canonical: bool = False) -> Node:
        """A `canonical` value is compared with others, so it is written as JSON whatever the dialect."""
        key = (essence := self.normal_form.essence(conjunction)), canonical
        if key in self._values:
            if (known := self._values[key]) is None:
                known = self._values[key] = Rule()
                # Any value at all is recursive too, but never needs pruning.
                self._recursive = self._recursive or essence != self.normal_form.essence(())
            return known
        self._values[key] = None
        node = alt(*[self.of_kind(conjunction, kind, canonical=canonical) for kind in essence.kinds])
        if isinstance(promised := self._values[key], Rule):
            promised.body = node
        self._values[key] = found = promised if promised and node is not EMPTY else self.rule(node)
        return found

    def take_as_any_value(self, node: Node) -> None:
        self._values[self.normal_form.essence(()), False] = node

    def optional(self, value: Conjunction, build: Callable[[], list[Built]]) -> list[Built]:
        """What `build` makes of the value of an optional key, which is left out if it cannot be written."""
        for formula in value:
            if self.normal_form.is_impossible((formula,)) and not self.normal_form.forbids((formula,)):
                cause = clash((formula,), self.normal_form.is_impossible)
                reason = "no value can meet this schema, so its key is left out"
                self.reading.narrow(formula.place, f"{reason}: {cause}" if cause else reason)
        self._open_optional_keys += 1
        try:
            return build()
        finally:
            self._open_optional_keys -= 1

    def rule(self, body: Node) -> Node:
        """Subschemas that come to the same grammar share it, since an engine's time goes by the number of rules."""
        return self._rules.get(body) or self._rules.setdefault(body, rule(body))

    def of_kind(
        self, conjunction: Conjunction, kind: str, *, canonical: bool = False, syntax: ObjectSyntax | None = None
    ) -> Node:
        place = _place(conjunction)
        try:
            shapes = self.shapes(conjunction, kind)
            if kind == "object":
                return self._objects(shapes, syntax or json_syntax(self, canonical=canonical), place)
            return alt(*[self._shape(shape, canonical=canonical, place=place) for shape in shapes])
        except TooComplexError:
            self.reading.cannot_enforce(ConstraintError("limit", f"this {kind} needs too large an automaton", place))
            return self.of_kind((), kind, canonical=canonical, syntax=syntax)

    def _objects(self, shapes: tuple[Shape, ...], syntax: ObjectSyntax, place: str) -> Node:
        """Closing is a convention, and yields where the schema cannot be met without other keys."""
        objects = list(self._natural([shape for shape in shapes if isinstance(shape, Objects)]))
        if not self.style.extra_keys:
            if (closed := sharing_keys(objects, self.normal_form)) is None:
                self.reading.narrow(place, "with this many keys, an object has those of one branch only")
            node = alt(
                *(
                    object_grammar(shape, self, syntax, closed=shape.is_closed, place=place)
                    for shape in closed or objects
                )
            )
            if node is not EMPTY:
                return node
        return alt(*(object_grammar(shape, self, syntax, closed=False, place=place) for shape in objects))

    def _natural(self, shapes: list[Objects]) -> Iterator[Objects]:
        """Without the branches of a `oneOf` in which a model would be made to add a wrong key."""
        for shape in shapes:
            if not needs_junk(shape, self.normal_form):
                yield shape
            elif self.reading.best_effort:
                self.reading.cannot_enforce(ConstraintError("unsupported", OVERLAP, shape.rivals[0].place))
                yield shape.without_rivals()
            elif self.style.extra_keys:
                self.reading.warn(shape.rivals[0].place, OVERLAP)
                yield shape
            else:
                self.reading.narrow(shape.rivals[0].place, OVERLAP)

    def shapes(self, conjunction: Conjunction, kind: str) -> tuple[Shape, ...]:
        shapes, losses = self.normal_form.union(conjunction, kind)
        for loss in losses:
            if isinstance(loss, Unresolved):
                if not self._open_optional_keys:
                    raise ConstraintError("malformed", loss.reason, loss.place)
                self.reading.narrow(loss.place, f"{loss.reason}, so what needs it is left out")
            elif loss != AS_MEANT:
                self.reading.narrowed[loss._replace(place=loss.place or _place(conjunction))] = None
        return shapes

    def finished(self, node: Node) -> Node:
        return pruned(node) if self._recursive else node

    def _shape(self, shape: Shape, *, canonical: bool, place: str) -> Node:
        if isinstance(shape, Strings):
            string = self.style.string(self.decoded(shape))
            if is_enforced_quote(shape, self.reading) and string is not EMPTY:
                return lexeme(quoted(shape, string.parts[0], self.style.markup, b'"'))
            return string
        if isinstance(shape, Numbers):
            node, is_cut = number_language(shape)
            if is_cut:
                self.reading.narrow(place, "only the smaller multiples of this step are kept")
            return lexeme(node)
        if isinstance(shape, Arrays):
            return ArrayGrammar(shape, self, canonical=canonical, place=place).build()
        if isinstance(shape, Booleans):
            return lexeme(words(str(value).lower() for value in shape.values))
        return lexeme(text("null"))

    def decoded(self, shape: Strings) -> Node:
        for whole in shape.whole_patterns if shape.matched_whole else ():
            self.reading.narrowed[MatchedWhole(whole.place, WHOLE_PATTERN)] = None
        language = (shape.matched_whole or shape).language
        if not shape.mentions_space:
            return language
        if type(language) is And and len(language.parts) == language.split == 2:
            # A length is cheap only as a count of any characters, and the pattern beside it has left those out.
            pattern, length = language.parts
            if type(length) is Repeat and length.parts[0] is ANY_CHAR:
                return and_([with_leaves(pattern, _undisputed), length])
        return with_leaves(language, _undisputed)

    def why_nothing(self, conjunction: Conjunction) -> ConstraintError:
        """Follow required keys and items down to the innermost schema that no value meets."""
        seen, place, field = {conjunction}, _place(conjunction) or "#", ""
        while True:
            causes = [(name, inner) for name, inner in self._demands(conjunction) if inner not in seen]
            failing = next(((n, inner) for n, inner in causes if pruned(self.value(inner)) is EMPTY), None)
            if failing is None:
                break
            field, conjunction = failing[0] or field, failing[1]
            seen.add(conjunction)
            place = _place(conjunction) or place
        subject = f"the required field {field!r}" if field else "the schema"
        losses = [note for note in self.reading.narrowed if not isinstance(note, MatchedWhole)]
        lost = [note for note in losses if note.place.startswith(place)] or losses
        if lost and not self.normal_form.is_impossible(conjunction):
            return ConstraintError("unsupported", f"no value for {subject} can be enforced: {lost[0]}", place)
        cause = clash(conjunction, self._has_no_value)
        return ConstraintError("unsatisfiable", f"no value can meet {subject}{': ' * bool(cause)}{cause}", place)

    def _has_no_value(self, conjunction: Conjunction) -> bool:
        try:
            return pruned(self.value(conjunction)) is EMPTY
        except ConstraintError:
            return False

    def _demands(self, conjunction: Conjunction) -> list[tuple[str, Conjunction]]:
        demands: list[tuple[str, Conjunction]] = []
        for kind in self.normal_form.kinds(conjunction):
            shape = self.normal_form.unconditional(conjunction, kind)
            if isinstance(shape, Objects):
                demands += [(name, shape.value(name)) for name in shape.required]
            elif isinstance(shape, Arrays):
                demands += [("", shape.item(index)) for index in range(min(shape.least, len(shape.prefix) + 1))]
        return demands


def _undisputed(leaf: Node) -> Node:
    """Python's \\s and ECMA-262's disagree on a few characters, and an output should pass both validators."""
    return chars(charset.subtract(leaf.members, _DISPUTED_SPACES)) if type(leaf) is Chars else leaf


def _place(conjunction: Conjunction) -> str:
    for formula in conjunction:
        if formula.place:
            return formula.place
    return ""
