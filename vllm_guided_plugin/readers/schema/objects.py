"""An object shape as a grammar: a plain sequence or loop where that is exact, and otherwise an unordered group."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...language.automata import count
from ...language.demands import Clause, Demands
from ...language.nodes import EMPTY, Node, alt, lexeme, member, repeat, scope, seq, text
from ...language.unordered import Entry, Punctuation, unordered_group
from ...limits import MOST_ITEMS
from .claims import variants
from .context import Context
from .formulas import Conjunction
from .keys import Layout, layout
from .shapes import Keys, Objects
from .variety import PLENTY

_NO_CLAUSES: frozenset[int] = frozenset()


class ObjectSyntax(NamedTuple):
    """`entry` takes a name or the language of free keys, and what the value must meet."""

    punctuation: Punctuation
    entry: Callable[[str | Node, Conjunction], Entry]


def json_syntax(context: Context, *, canonical: bool) -> ObjectSyntax:
    style = context.style

    def entry(key: str | Node, value: Conjunction) -> Entry:
        body = context.value(value, canonical=canonical)
        if not isinstance(key, str):
            return Entry((), seq(member(style.string(key)), style.braces.colon, body))
        spellings = style.spellings(key)
        return Entry(spellings, body if spellings else EMPTY)

    return ObjectSyntax(style.braces, entry)


def object_grammar(shape: Objects, context: Context, syntax: ObjectSyntax, *, closed: bool, place: str) -> Node:
    keys = layout(shape, context.normal_form, closed=closed)
    return EMPTY if keys is None else _Members(keys, context, syntax, place).grammar()


class _Offer(NamedTuple):
    """One way to write a member: its name, if it has one, and the numbers of the clauses that it meets."""

    name: str | None
    entry: Entry
    meets: frozenset[int]


class _Members:
    def __init__(self, keys: Layout, context: Context, syntax: ObjectSyntax, place: str) -> None:
        self.keys, self.context, self.syntax, self.place = keys, context, syntax, place
        shape = self.shape = keys.shape
        self.required = set(shape.required)
        self.order = "schema" if shape.ordering else context.style.key_order
        self.most = shape.most and min(shape.most, MOST_ITEMS)
        # For each key, the clauses that each kind of value would meet.
        self.claims: dict[str | Keys, dict[Conjunction, set[int]]] = {}
        for number, clause in enumerate(shape.clauses):
            for key, value in clause:
                if value is not None:
                    self.claims.setdefault(key, {}).setdefault(value, set()).add(number)
        self.named: list[_Offer] = []
        for name in keys.names:
            build = partial(self._offers, name, [name], shape.value(name))
            self.named += build() if name in self.required else context.optional(shape.properties.get(name, ()), build)
        regions = [(r, context.optional((), partial(self._offers, r.keys, [*r.within], r.value))) for r in keys.regions]
        self.free = [offer for _, offers in regions for offer in offers]
        self.room = sum(count(region.keys, max(PLENTY, shape.least)) for region, offers in regions if offers)

    def grammar(self) -> Node:
        names = {offer.name for offer in self.named}
        if not self.required <= names:
            return EMPTY
        if self.shape.clauses or (names and self.free) or names != self.required:
            node = self._unordered()
        elif not names:
            node = self._dictionary()
        else:
            node = self._sequence() if len(names) == 1 or names <= self._ordered_names() else self._unordered()
        return scope(node, self.room, keyed=True) if self.free else node

    def _offers(self, key: str | Node, claimants: list[str | Keys], value: Conjunction) -> list[_Offer]:
        """The member as it is, and with each set of further conditions that its value may be made to meet."""
        name = key if isinstance(key, str) else None
        return [
            _Offer(name, entry, meets)
            for variant, meets in (self._variants(claimants, value) if self.claims else [(value, _NO_CLAUSES)])
            if (entry := self.syntax.entry(key, variant)).body is not EMPTY
        ]

    def _variants(self, claimants: list[str | Keys], value: Conjunction) -> list[tuple[Conjunction, frozenset[int]]]:
        """Each with the numbers of the clauses that it meets."""
        claims = [claim for claimant in claimants for claim in self.claims.get(claimant, {}).items()]
        always = _NO_CLAUSES.union(*(numbers for claim, numbers in claims if not claim))
        claims = [(claim, numbers) for claim, numbers in claims if claim and not numbers <= always]
        found, is_whole = variants(value, [claim for claim, _ in claims], self.context.normal_form)
        if not is_whole:
            self.context.reading.narrow(self.place, "one value is made to meet one of several conditions, or all")
        return [(variant.value, always.union(*(claims[index][1] for index in variant.claims))) for variant in found]

    def _ordered_names(self) -> set[str]:
        declared = set(self.shape.declared)
        return {"any": set[str](), "required": declared & self.required, "schema": declared}[self.order]

    def _sequence(self) -> Node:
        """Every key is required, and has its place."""
        opening, lead, comma, colon, closing, _ = self.syntax.punctuation
        if len(self.named) < self.shape.least:
            return EMPTY
        parts = [opening]
        for index, (_, (spellings, body), _) in enumerate(self.named):
            name = [lexeme(alt(*map(text, spellings))), colon] if spellings else []
            parts += [comma if index else lead, *name, body]
        return seq(*parts, closing)

    def _dictionary(self) -> Node:
        """No key has a name."""
        opening, lead, comma, _, closing, empty_closing = self.syntax.punctuation
        least, most = self.shape.least, self.most
        if least > self.room:
            return EMPTY
        any_member = self.context.rule(alt(*(offer.entry.body for offer in self.free))) if most != 0 else EMPTY
        members = seq(lead, any_member, repeat(seq(comma, any_member), max(0, least - 1), most and most - 1), closing)
        return seq(opening, alt(members, EMPTY if least else empty_closing))

    def _unordered(self) -> Node:
        shape, offers, punctuation = self.shape, self.named + self.free, self.syntax.punctuation
        entries_of: dict[str | None, int] = {}
        met_by = [0] * len(shape.clauses)
        for index, offer in enumerate(offers):
            entries_of[offer.name] = entries_of.get(offer.name, 0) | 1 << index
            for number in offer.meets:
                met_by[number] |= 1 << index
        free = entries_of.pop(None, 0)
        clauses = [
            Clause(meeting, tuple(entries_of.get(str(key), 0) for key, value in clause if value is None))
            for meeting, clause in zip(met_by, shape.clauses, strict=True)
        ]
        ordered = sum(entries_of.get(name, 0) for name in self._ordered_names())
        demands = Demands(
            required=sum(entries_of[name] for name in self.required),
            ordered=ordered,
            last=((1 << len(offers)) - 1) & ~ordered if self.order == "schema" and ordered else 0,
            free=free,
            fillers=free if self.room >= shape.least else 0,
            variants=tuple(entries for entries in entries_of.values() if entries.bit_count() > 1),
            clauses=tuple(clauses),
            least=shape.least if shape.least > len(self.required) else 0,
            most=self.most if free or (self.most or 0) < len(entries_of) else None,
        )
        entries = [Entry(spellings, self.context.rule(body)) for _, (spellings, body), _ in offers]
        return unordered_group(punctuation, entries, demands)
