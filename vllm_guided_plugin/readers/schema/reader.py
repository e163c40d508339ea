"""A schema document to a formula."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from itertools import product
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import lookup_recursive_ref

from ...errors import ConstraintError
from ...language.automata import TooComplexError, intersect
from ...language.nodes import ANYTHING, EMPTY, Node
from ...language.reading import Reading
from ...plan import Note
from ..regex import read_pattern, spells_whole_value
from . import formats
from .discriminators import tags_of
from .evaluation import Evaluated, unevaluated
from .formulas import (
    AS_MEANT,
    FALSE,
    KINDS,
    TRUE,
    All,
    AnyOf,
    AtLeast,
    Atom,
    Condition,
    Format,
    Formula,
    KeyNames,
    OneOf,
    Types,
    Unenforceable,
    Unresolved,
    joined,
    negated,
)
from .keywords import ANNOTATIONS, ENFORCED, FORMS, draft_of, foreign_keywords, is_strings
from .literals import one_of_values
from .mistakes import likely_mistakes
from .numerals import number_in_string
from .quirks import as_meant, unwrapped
from .quotes import quote_formula
from .references import readings_of, specification
from .shapes import Arrays, Bound, Contains, Keys, Numbers, Objects, Strings, WholePattern, exact

_INTEGER = Atom(Numbers(step=Fraction(1), integer=True))
_OBJECT = Types(frozenset(["object"]))
# Keywords that are read as part of another.
_GROUPS = {
    "patternProperties": "properties",
    "additionalProperties": "properties",
    "prefixItems": "items",
    "additionalItems": "items",
}
_CONDITIONAL = frozenset(["if", "allOf", "dependencies", "dependentSchemas"])
_TYPES = frozenset([*KINDS, "integer"])
_ONLY_TYPED = ANNOTATIONS | {"type"}
_NO_DOCUMENTS: Registry[Any] = Registry()
_TESTS = ("if", "not", "contains")
_NEGATING = {"not", "oneOf", "if", "maxContains"}


def pointer(place: str, *steps: object) -> str:
    for step in steps:
        place += "/" + str(step).replace("~", "~0").replace("/", "~1")
    return place


@dataclass
class _Site:
    """One schema object, and what is being made of it."""

    schema: dict[str, Any]
    place: str
    resolver: Any
    formula: All
    evaluated: Evaluated
    # The schemas around it that have definitions of their own, the innermost first.
    holders: tuple[dict[str, Any], ...]
    # Whether it only tests a value that is described elsewhere, so that no convention applies to it.
    is_test: bool


def read_formula(document: Any, reading: Reading, *, is_arguments: bool = False) -> Formula:
    """A tool's arguments are an object, whatever its schema says."""
    if (inner := unwrapped(document)) is not document:
        reading.warn("#", "this is a response format's envelope, so its 'schema' is what is enforced")
        document = inner
    formula = _read(document, reading)
    if not is_arguments:
        return formula
    takes_none = isinstance(document, dict) and document.get("properties") in ({}, [])
    return All([formula, _OBJECT, *[Atom(Objects(closes=True))] * takes_none], place="#")


def _read(document: Any, reading: Reading) -> Formula:
    reader = _Reader(document, reading)
    formula = reader.read()
    if reader.is_dynamic:
        reader = _Reader(document, reading, by_scope=True)
        formula = reader.read()
    if not (reader.has_foreign_keywords and reader.negates):
        return formula
    # Another draft's keywords are enforced, as their author meant. But a validator ignores them, and under a negation
    # that makes it the stricter one, so the output must pass both readings.
    return All(
        [formula, _Reader(document, reading, by_scope=reader.is_dynamic, own_keywords_only=True).read()], place="#"
    )


def _integer_range(schema: dict[str, Any], place: str) -> Formula:
    """Values that the schema lists or demands outrank its format."""
    low, high = formats.INTEGER_RANGES[schema["format"]]
    if "enum" in schema or "const" in schema or schema.get("minimum", low) > high or schema.get("maximum", high) < low:
        return TRUE
    bounds = formats.integer_range(schema["format"])
    return AtLeast(Atom(bounds), AS_MEANT, Note(place, "a validator may ignore a format, so no number fails it"))


def _only_typed(schema: dict[str, Any], place: str) -> Formula | None:
    """The formula of a schema that has nothing but one type, as half of them do. A null default gets a warning."""
    name = schema.get("type")
    if (
        isinstance(name, str)
        and name in _TYPES
        and schema.keys() <= _ONLY_TYPED
        and schema.get("default", 0) is not None
    ):
        parts = _of_types(frozenset([name]))
        return All([*parts], ["type"] * len(parts), place=place)
    return None


@cache
def _of_types(names: frozenset[str]) -> tuple[Formula, ...]:
    """The last of them is a `Types`."""
    kinds = Types(names - {"integer"} | {"number"} if "integer" in names else names)
    return (_INTEGER, kinds) if "integer" in names and "number" not in names else (kinds,)


def _is_conditional(schema: dict[str, Any], name: str) -> bool:
    """The keys that such a keyword mentions come after those that the schema declares."""
    if name == "allOf":
        return all(isinstance(part, dict) and "if" in part for part in schema[name])
    return name in _CONDITIONAL


class _Reader:
    """With `by_scope`, a subschema is read once for each dynamic scope that reaches it, which few documents need."""

    def __init__(
        self, document: Any, reading: Reading, *, by_scope: bool = False, own_keywords_only: bool = False
    ) -> None:
        self.document, self.reading = document, reading
        self.by_scope, self.own_keywords_only = by_scope, own_keywords_only
        self.draft = draft_of(document)
        self.is_draft_3 = isinstance(document, dict) and "draft-03" in str(document.get("$schema"))
        self.foreign = foreign_keywords(self.draft or 2020)
        self.specification = specification(self.draft)
        self.root_resolver = self._resolver_for(document)
        self.sites: dict[object, _Site] = {}
        self.queue: list[_Site] = []
        self.originals: list[dict[str, Any]] = []
        self.deferred: list[Callable[[], None]] = []
        self.patterns: dict[tuple[str, bool], tuple[Node, tuple[Note, ...]]] = {}
        self.evaluated: dict[Formula, Evaluated] = {}
        self.is_dynamic = self.has_foreign_keywords = self.negates = False

    def read(self) -> Formula:
        root = self._schema(self.document, "#", self.root_resolver)
        for site in self.queue:
            self._fill(site)
        for finish in self.deferred:
            finish()
        return root

    def _schema(
        self, schema: Any, place: str, resolver: Any, holders: tuple[dict[str, Any], ...] = (), *, is_test: bool = False
    ) -> Formula:
        """The formula, to be filled in later: nothing here recurses, however long a chain of references is."""
        if isinstance(schema, bool):
            return TRUE if schema else FALSE
        if not isinstance(schema, dict) and (schema != [] or place == "#"):
            raise ConstraintError("malformed", "a schema must be an object or a boolean", place)
        if not schema:
            return TRUE
        if (typed := _only_typed(schema, place)) is not None:
            return typed
        key: object = id(schema), is_test
        if self.by_scope:
            key = key, tuple(dict.fromkeys(reversed([uri for uri, _ in resolver.dynamic_scope()])))
        if key not in self.sites:
            holders = (schema, *holders) if "$defs" in schema or "definitions" in schema else holders
            site = _Site(schema, place, resolver, All([], place=place), Evaluated(), holders, is_test)
            self.sites[key] = site
            # Its address is its key, and must not be given to another.
            self.originals.append(schema)
            self.evaluated[site.formula] = site.evaluated
            self.queue.append(site)
        return self.sites[key].formula

    def _child(self, site: _Site, *steps: Any) -> Formula:
        schema: Any = site.schema
        for step in steps:
            schema = schema[step]
        place, resolver = pointer(site.place, *steps), site.resolver
        if isinstance(schema, dict) and ("$id" in schema or "id" in schema):
            try:
                resolver = resolver.in_subresource(self.specification.create_resource(schema))
            except ValueError as error:
                raise ConstraintError("malformed", f"invalid identifier: {error}", place) from None
        return self._schema(schema, place, resolver, site.holders, is_test=site.is_test or steps[0] in _TESTS)

    def _applied(self, site: _Site, formula: Formula, *conditions: Formula) -> Formula:
        """Note that `formula` looks at the same value as `site`, so that what it evaluates counts."""
        if formula in self.evaluated:
            site.evaluated.inner.append((conditions, self.evaluated[formula]))
        return formula

    def _fill(self, site: _Site) -> None:
        site.schema = as_meant(site.schema, is_draft_3=self.is_draft_3, draft=self.draft)
        searches = self.reading.patterns == "search"
        for name, reason in likely_mistakes(
            site.schema, is_root=site.place == "#", has_draft=self.draft is not None, searches=searches
        ):
            self.reading.warn(pointer(site.place, name) if name else site.place, reason)
        if not self.foreign.isdisjoint(site.schema):
            self.has_foreign_keywords = True
            if self.own_keywords_only:
                site.schema = {name: value for name, value in site.schema.items() if name not in self.foreign}
        schema = site.schema
        self.negates = self.negates or not _NEGATING.isdisjoint(schema)
        overridden = "$ref" in schema and self.draft is not None and self.draft <= 7
        names = ["$ref"] if overridden else [name for name in schema if name in ENFORCED]
        for name in names:
            is_valid, expected = FORMS[ENFORCED[name].form]
            if not is_valid(schema[name]):
                raise ConstraintError("malformed", f"{name} must be {expected}", pointer(site.place, name))
        groups: dict[str, str] = {}
        for name in names if _CONDITIONAL.isdisjoint(names) else sorted(names, key=partial(_is_conditional, schema)):
            group = _GROUPS.get(name, name)
            groups[group] = f"{groups[group]}/{name}" if group in groups else name
        for name, keywords in groups.items():
            try:
                parts = list(self._keyword(site, name))
            except TooComplexError:
                raise ConstraintError("limit", "the patterns here need too large an automaton", site.place) from None
            site.formula.parts += parts
            site.formula.keywords += [keywords] * len(parts)

    def _keyword(self, site: _Site, name: str) -> Iterator[Formula]:
        schema, value = site.schema, site.schema.get(name)
        match name:
            case "type":
                yield from self._types(site)
            case "properties":
                yield self._properties(site)
            case "required" if not isinstance(value, bool):
                # Draft 3's boolean has gone into the parent's list.
                yield Atom(Objects(required=tuple(dict.fromkeys(schema[name]))))
            case "$ref" | "$dynamicRef" | "$recursiveRef":
                yield self._or_null(site, self._applied(site, self._reference(site, name)))
            case "enum" | "const":
                yield one_of_values(schema[name] if name == "enum" else [value], pointer(site.place, name))
            case "items":
                yield self._items(site)
            case "allOf" | "anyOf" | "oneOf":
                parts = [self._child(site, name, index) for index in range(len(schema[name]))]
                for part in parts:
                    self._applied(site, part, *([] if name == "allOf" else [part]))
                place = pointer(site.place, name)
                if name == "oneOf":
                    # A schema that names its draft is not OpenAPI.
                    tags = tags_of(schema, place) if self.draft is None and not site.is_test else []
                    yield self._or_null(site, OneOf(parts, tags, place=place))
                else:
                    yield self._or_null(site, (All if name == "allOf" else AnyOf)(parts, place=place))
            case "not":
                yield negated(self._child(site, name))
            case "if":
                yield self._conditional(site)
            case "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" if not isinstance(value, bool):
                exclusive = name.startswith("ex") or schema.get(f"exclusive{name.title()}") is True
                bound = Bound(exact(schema[name]), exclusive)
                yield Atom(Numbers(low=bound) if name.endswith("inimum") else Numbers(high=bound))
            case "multipleOf":
                yield Atom(Numbers(step=exact(schema[name])))
            case "minLength" | "minItems" | "minProperties" | "maxLength" | "maxItems" | "maxProperties":
                shape: Any = {"Length": Strings, "Items": Arrays, "Properties": Objects}[name[3:]]
                yield Atom(shape(**{"least" if name.startswith("min") else "most": int(schema[name])}))
            case "pattern":
                yield self._string_pattern(site)
            case "format":
                yield from self._format(site)
            case "x-guided-number":
                yield number_in_string(schema[name], pointer(site.place, name))
            case "x-guided-quote" if value:
                yield quote_formula(pointer(site.place, name))
            case "uniqueItems" if value:
                loss = Note(pointer(site.place, name), "an array cannot be made to repeat an item")
                yield AtLeast(Atom(Arrays(unique=True)), AS_MEANT, loss)
            case "contains":
                item = self._child(site, name)
                site.evaluated.contains += [item] if self.draft in (None, 2020) else []
                most = int(schema["maxContains"]) if "maxContains" in schema else None
                yield Atom(Arrays(contains=(Contains((item,), int(schema.get("minContains", 1)), most),)))
            case "propertyNames":
                yield KeyNames(self._child(site, name))
            case "dependencies" | "dependentRequired" | "dependentSchemas":
                yield from (self._dependency(site, name, key) for key in schema[name])
            case "unevaluatedProperties" | "unevaluatedItems":
                yield self._unevaluated(site, name)

    def _format(self, site: _Site) -> Iterator[Formula]:
        schema, name, place = site.schema, site.schema["format"], pointer(site.place, "format")
        if name in formats.INTEGER_RANGES:
            yield _integer_range(schema, place)
        is_open_string = "string" in schema.get("type", ()) and schema.keys().isdisjoint(["enum", "const"])
        is_encoding = is_open_string and (name in formats.INTEGER_RANGES or name in formats.ENCODINGS)
        if (name in formats.FORMATS or is_encoding) and not self._pattern_overrules_format(site):
            narrowing = Note(place, formats.NARROWED[name]) if name in formats.NARROWED else AS_MEANT
            loss = Note(place, "a validator may ignore a format, so only a string of another one is taken to fail it")
            yield Format(Atom(Strings((formats.language(name),))), narrowing, loss, name)

    def _pattern_overrules_format(self, site: _Site) -> bool:
        schema, place = site.schema, pointer(site.place, "format")
        if "pattern" not in schema:
            return False
        try:
            pattern, _ = self._pattern(schema["pattern"], place, whole=self.reading.patterns == "whole")
            if intersect([pattern, formats.language(schema["format"])]) is not EMPTY:
                return False
        except (ConstraintError, TooComplexError):
            return False
        self.reading.warn(place, f"no {schema['format']} matches the pattern, so only the pattern is enforced")
        return True

    def _types(self, site: _Site) -> Iterator[Formula]:
        names = frozenset(site.schema["type"])
        if unknown := names - _TYPES:
            raise ConstraintError("malformed", f"unknown type {min(unknown)!r}", pointer(site.place, "type"))
        *integer, kinds = _of_types(names)
        yield from (*integer, self._or_null(site, kinds))

    def _or_null(self, site: _Site, formula: Formula) -> Formula:
        """OpenAPI's `nullable`. A schema that names its draft is not OpenAPI."""
        if site.schema.get("nullable") is True and self.draft is None:
            return AnyOf([formula, Types(frozenset(["null"]))], place=formula.place)
        return formula

    def _reference(self, site: _Site, name: str) -> Formula:
        reference, place = site.schema[name], pointer(site.place, name)
        self.is_dynamic = self.is_dynamic or name != "$ref"
        for spelling, resolver in product(readings_of(reference), self._resolvers(site, reference)):
            try:
                found = lookup_recursive_ref(resolver) if name == "$recursiveRef" else resolver.lookup(spelling)
            except (Unresolvable, ValueError, TypeError, AttributeError):
                continue
            target = spelling if "#" in spelling else f"{spelling}#"
            return self._schema(found.contents, target, found.resolver, site.holders, is_test=site.is_test)
        if reference.startswith("#"):
            raise ConstraintError("malformed", f"cannot resolve {reference!r}", place)
        loss = Unresolved(place, f"cannot resolve {reference!r}; nothing outside the document is fetched")
        return AtLeast(FALSE, loss, loss)

    def _resolvers(self, site: _Site, reference: str) -> Iterator[Any]:
        yield site.resolver
        if reference.startswith("#/"):
            # Many documents give a definition an identifier, and still point into the whole document from inside it.
            yield self.root_resolver
            # A generated subschema, pasted into another, points into itself.
            for holder in site.holders:
                yield self._resolver_for(holder)

    def _resolver_for(self, root: Any) -> Any:
        return _NO_DOCUMENTS.resolver_with_root(self.specification.create_resource(root))

    def _pattern(self, source: str, place: str, *, whole: bool = False) -> tuple[Node, tuple[Note, ...]]:
        if (source, whole) not in self.patterns:
            inner = Reading(self.reading.settings)
            try:
                self.patterns[source, whole] = read_pattern(source, inner, whole=whole), tuple(inner.narrowed)
            except ConstraintError as error:
                raise error.within(place) from None
        return self.patterns[source, whole]

    def _string_pattern(self, site: _Site) -> Formula:
        source, place, mode = site.schema["pattern"], pointer(site.place, "pattern"), self.reading.patterns
        try:
            node, losses = self._pattern(source, place, whole=mode == "whole")
            whole: tuple[WholePattern, ...] = ()
            is_anchored = source.startswith("^")
            if (
                mode == "auto"
                and not (site.is_test or is_anchored)
                and spells_whole_value(source, self.reading.inner())
            ):
                whole = (WholePattern(node, self._pattern(source, place, whole=True)[0], place),)
        except ConstraintError as error:
            return Unenforceable("string", error)
        atom = Atom(Strings((node,), mentions_space=bool(re.search(r"\\[sS]", source)), whole_patterns=whole))
        return AtLeast(atom, Note(place, losses[0].reason), Note(place, losses[0].reason)) if losses else atom

    def _properties(self, site: _Site) -> Formula:
        schema, rules = site.schema, []
        properties = {name: joined((self._child(site, "properties", name),)) for name in schema.get("properties", ())}
        for source in schema.get("patternProperties", ()):
            place = pointer(site.place, "patternProperties", source)
            try:
                node, losses = self._pattern(source, place)
                if losses:
                    raise ConstraintError("unsupported", "the keys that this pattern matches are not regular", place)
            except ConstraintError as error:
                return Unenforceable("object", error)
            rules.append((Keys(node, explicit=True), joined((self._child(site, "patternProperties", source),))))
        site.evaluated.names += properties
        site.evaluated.patterns += [keys.pattern for keys, _ in rules]
        if opens := "additionalProperties" in schema:
            site.evaluated.everything.add("object")
            others = Keys(intersect([ANYTHING], [keys.pattern for keys, _ in rules]), frozenset(properties))
            rules.append((others, joined((self._child(site, "additionalProperties"),))))
        ordering = tuple(schema["propertyOrdering"]) if is_strings(schema.get("propertyOrdering")) else ()
        closes, opens = bool(properties or rules) and not site.is_test, opens and not site.is_test
        return Atom(
            Objects(properties, tuple(rules), declared=tuple(properties), closes=closes, opens=opens, ordering=ordering)
        )

    def _items(self, site: _Site) -> Formula:
        schema = site.schema
        first, others = (
            ("items", "additionalItems") if isinstance(schema.get("items"), list) else ("prefixItems", "items")
        )
        prefix = tuple((self._child(site, first, index),) for index in range(len(schema.get(first, ()))))
        site.evaluated.prefix = len(prefix)
        if others not in schema:
            return Atom(Arrays(prefix))
        site.evaluated.everything.add("array")
        return Atom(Arrays(prefix, joined((self._child(site, others),))))

    def _conditional(self, site: _Site) -> Formula:
        test = self._child(site, "if")
        holds, fails = Condition(test), negated(test)
        then, otherwise = (self._child(site, name) if name in site.schema else TRUE for name in ("then", "else"))
        for formula, condition in ((test, holds), (then, holds), (otherwise, fails)):
            self._applied(site, formula, condition)
        if otherwise is TRUE:
            return TRUE if then is TRUE else AnyOf([All([holds, then]), fails], place=site.place)
        return AnyOf([All([holds, then]), All([fails, otherwise])], place=site.place)

    def _dependency(self, site: _Site, name: str, key: str) -> Formula:
        present, needs = Atom(Objects(required=(key,))), site.schema[name][key]
        absent = negated(All([_OBJECT, present]))
        if name != "dependentSchemas" and (is_strings(needs) or isinstance(needs, str)):
            names = [needs] if isinstance(needs, str) else needs
            return All([AnyOf([absent, Atom(Objects(required=(other,)))]) for other in names])
        if name == "dependentRequired":
            raise ConstraintError("malformed", "expected a list of strings", pointer(site.place, name, key))
        dependent = self._applied(site, self._child(site, name, key), present)
        return AnyOf([absent, All([present, Condition(dependent)])], place=site.place)

    def _unevaluated(self, site: _Site, name: str) -> Formula:
        kind = "object" if name == "unevaluatedProperties" else "array"
        site.evaluated.everything.add(f"unevaluated {kind}")
        rest, result = self._child(site, name), All([])
        place = pointer(site.place, name)
        self.deferred.append(lambda: result.parts.append(unevaluated(kind, site.evaluated, rest, place)))
        return result
