"""What the patches along the way of one HTTP request tell each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ...plan import Plan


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
    enforced_tools: list[str] = field(default_factory=list)
    # Whether `guided_finish` has steered one of its outputs.
    was_steered: bool = False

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
