"""What reading a constraint needs, and what it reports besides the language."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import ConstraintError, line_and_column
from ..plan import Note, QuoteDemand, ValueKinds
from ..settings import Settings
from ..vocabulary import View
from .nodes import Node

_JSON_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.S)


@dataclass(frozen=True)
class Passthrough:
    """Text in one engine's own dialect, which goes to that engine as it is."""

    feature: str
    source: str


class Language(NamedTuple):
    """`view` says how the engine must see special tokens.

    If it `is_greedy`, it holds only the texts of `root` that a lexer splits rightly by going on wherever it can.
    """

    root: Node | Passthrough
    view: View = "text"
    is_greedy: bool = False
    # Whether some of its objects are not written as JSON.
    has_markup: bool = False
    value_kinds: dict[int, ValueKinds] | None = None


@dataclass
class Reading:
    settings: Settings = field(default_factory=Settings)
    best_effort: bool = False
    narrowed: dict[Note, None] = field(default_factory=dict)
    dropped: dict[Note, None] = field(default_factory=dict)
    warnings: dict[Note, None] = field(default_factory=dict)
    quotes: dict[QuoteDemand, None] = field(default_factory=dict)
    # The value of `guided_patterns`.
    patterns: str = "auto"
    # Whether the language may be a greedy one, which only llguidance can run.
    has_lexer: bool = False
    # Whether no other engine may serve it.
    has_only_lexer: bool = False

    def narrow(self, place: str, reason: str) -> None:
        self.narrowed[Note(place, reason)] = None

    def warn(self, place: str, reason: str) -> None:
        """Point out what is enforced as written, but is likely not what was meant."""
        self.warnings[Note(place, reason)] = None

    def inner(self, *, best_effort: bool = False) -> "Reading":
        """For a part of the constraint, whose notes are kept apart until they are absorbed."""
        return Reading(self.settings, best_effort, patterns=self.patterns)

    def cannot_enforce(self, error: ConstraintError) -> None:
        """Refuse or, with `best_effort`, record what is left out."""
        if not self.best_effort:
            raise error
        self.dropped[Note(error.place, error.reason)] = None

    def absorb(self, inner: "Reading", place: str) -> None:
        for ours, theirs in (
            (self.narrowed, inner.narrowed),
            (self.dropped, inner.dropped),
            (self.warnings, inner.warnings),
        ):
            ours.update({Note(f"{place}, {note.place}" if note.place else place, note.reason): None for note in theirs})
        self.quotes.update({each._replace(place=f"{place}, {each.place}"): None for each in inner.quotes})

    def load_json(self, source: str) -> Any:
        source = source.removeprefix("\ufeff")
        if source.count("[") + source.count("{") > self.settings.max_nesting:
            depth = 0
            for bracket in _JSON_BRACKETS.finditer(source):
                depth += (0, 1, -1)[bracket.lastindex or 0]
                if depth > self.settings.max_nesting:
                    place = line_and_column(source, bracket.start())
                    raise self.settings.exceeded("max_nesting", "the JSON is nested too deeply", place)
        try:
            return json.loads(source)
        except json.JSONDecodeError as error:
            place = line_and_column(source, error.pos)
            raise ConstraintError("malformed", f"invalid JSON: {_cause_of(error)}", place) from None
        except ValueError as error:
            raise ConstraintError("malformed", f"invalid JSON: {error}") from None


def _cause_of(error: json.JSONDecodeError) -> str:
    """In the user's terms, for text that was copied from a chat or from an editor's settings."""
    found = error.doc[error.pos :]
    if found.startswith("```") or (not error.doc[: error.pos].strip() and "\n```" in found):
        return "it is in a Markdown fence; keep only what is between the ``` lines"
    if found.startswith(("//", "/*")):
        return 'JSON has no comments; remove this one, or put it under "$comment"'
    if found.startswith(("}", "]")) and error.doc[: error.pos].rstrip().endswith(","):
        return "JSON has no comma before a closing bracket"
    return error.msg
