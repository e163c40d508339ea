"""What the patches along the way of one HTTP request tell each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ...plan import Note, Plan
from .notes import RequestNotes


@dataclass
class Exchange:
    request_id: str = ""
    is_dry_run: bool = False
    # Whether it has come as far as the engine's door. Only a dry run notes that.
    is_admitted: bool = False
    plans: list[Plan] = field(default_factory=list)
    refusal: Exception | None = None
    # Whether the client has sent a constraint on the output, besides any tools.
    has_format: bool = False
    # One for each set of sampling parameters that has been made for it.
    requests: list[RequestNotes] = field(default_factory=list)
    # Whether one of its constrained outputs has ended before it was whole.
    has_cut_output: bool = False
    # Whether its endpoint parses a call's arguments for the response, and so cannot send a part of them.
    parses_arguments: bool = False
    # Whether `guided_finish` has steered one of its outputs.
    was_steered: bool = False

    def notes_for(self, params: object) -> RequestNotes | None:
        return next((notes for notes in self.requests if notes.params is params), None)

    @property
    def enforced_tools(self) -> list[str]:
        return self.requests[0].enforced_tools if self.requests else []

    @property
    def free_tools(self) -> list[Note]:
        return self.requests[0].free_tools if self.requests else []

    @property
    def is_malformed(self) -> bool:
        """Whether it was refused before its constraint could be told."""
        return self.refusal is not None and not self.has_format and not self.enforced_tools


_current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


def current_exchange() -> Exchange:
    """Outside a server, one that nobody reads."""
    return _current.get() or Exchange()


@contextmanager
def serving(exchange: Exchange) -> Iterator[Exchange]:
    token = _current.set(exchange)
    try:
        yield exchange
    finally:
        _current.reset(token)
