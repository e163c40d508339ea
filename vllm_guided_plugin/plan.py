"""What the planner decided. Plain data, so it can be copied, pickled and sent to another process."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from .errors import printable

# For each key of a tool's arguments, the types that its value can have. Markup does not say which one it has.
ValueKinds = dict[str, list[str]]


class Note(NamedTuple):
    place: str
    reason: str

    def __str__(self) -> str:
        return printable(f"at {self.place}: {self.reason}" if self.place else self.reason)


class QuoteDemand(NamedTuple):
    """What a quote needs of a request's source: `different` different pieces of `least` to `most` characters."""

    place: str
    least: int
    most: int | None
    different: int = 1


class Traits(NamedTuple):
    """What the matcher and the request checks need to know about the language."""

    view: Literal["text", "markers", "dialect"] = "text"
    # Whether the recognizer can follow it.
    has_recognizer: bool = False
    # Whether it has free keys or unique items, and whether those can all be used up.
    has_guards: bool = False
    can_run_out: bool = False
    # The length of the shortest output, if `guided_finish` is "close".
    fewest_tokens: int | None = None
    # Whether it has groups, guards or quotes, so that another project's engine cannot give its masks alone.
    needs_native: bool = False
    # Whether it has objects that are markup and not JSON.
    has_markup: bool = False
    # Whether it is a grammar with rules, and whether its terminals end only where none can go on.
    is_grammar: bool = False
    is_greedy: bool = False
    # Whether its engine takes tokens so slowly that it must not fall behind while masks come from the cache.
    is_slow_to_catch_up: bool = False


@dataclass(frozen=True)
class Plan:
    """`narrowed` lists valid outputs that are ruled out, and `dropped` what `best_effort` does not enforce."""

    kind: str
    engine: str
    narrowed: tuple[Note, ...]
    dropped: tuple[Note, ...]
    # The reason against each other engine that was tried.
    passed_over: dict[str, str]
    # The rest is for the matcher, and may change between releases. The native engine needs nothing `printed`.
    printed: str = field(repr=False)
    language: str = field(repr=False)
    traits: Traits = field(repr=False)
    # What is enforced as it is written, but is likely not what its author meant.
    warnings: tuple[Note, ...] = ()
    # By the number of each tool in a tag. It is for the reader of the output.
    value_kinds: dict[int, ValueKinds] = field(default_factory=dict, repr=False)
    # With any, its masks depend on the request's source.
    quotes: tuple[QuoteDemand, ...] = field(default=(), repr=False)

    @property
    def fidelity(self) -> Literal["exact", "narrowed", "best_effort"]:
        return "best_effort" if self.dropped else "narrowed" if self.narrowed else "exact"

    def _about(self, place: str) -> "Plan":
        """With only the notes about one part of the constraint, such as a tool."""

        def inside(notes: tuple[Note, ...]) -> tuple[Note, ...]:
            return tuple(note for note in notes if note.place == place or note.place.startswith(f"{place}, "))

        return replace(
            self, narrowed=inside(self.narrowed), dropped=inside(self.dropped), warnings=inside(self.warnings)
        )

    def report(self) -> dict[str, object]:
        """The decision, as JSON-ready data."""
        return {
            "kind": self.kind,
            "engine": self.engine,
            "fidelity": self.fidelity,
            "narrowed": [note._asdict() for note in self.narrowed],
            "dropped": [note._asdict() for note in self.dropped],
            "warnings": [note._asdict() for note in self.warnings],
            "passed_over": dict(self.passed_over),
        }

    @cached_property
    def _packed(self) -> str:
        head = [self.report(), self.traits, list(self.value_kinds.items()), self.quotes]
        return f"guided:{json.dumps(head)}\n{self.language}\n{self.printed}"


def pack(plan: Plan) -> str:
    """One string, because that is what vLLM carries from the front end to the engine core."""
    return plan._packed


def is_packed(text: str | None) -> bool:
    return text is not None and text.startswith("guided:")


def unpack(text: str) -> Plan:
    head, language, printed = text.removeprefix("guided:").split("\n", 2)
    report, traits, value_kinds, quotes = json.loads(head)
    narrowed, dropped, warnings = (
        tuple(Note(**note) for note in report[name]) for name in ("narrowed", "dropped", "warnings")
    )
    decision = report["kind"], report["engine"], narrowed, dropped, report["passed_over"]
    for_the_matcher = printed, language, Traits(*traits)
    plan = Plan(*decision, *for_the_matcher, warnings, dict(value_kinds), tuple(QuoteDemand(*each) for each in quotes))
    vars(plan)["_packed"] = text
    return plan
