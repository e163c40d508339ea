"""What the plugin has found out about one request, kept on the request where no client can set it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...calls.layout import Layout
from ...constraint import LenientTools
from ...plan import Note, Plan
from ...scores.scorer import OutputScores
from ...vocabulary import Vocabulary
from ..gate import Opening

_KEY = "_guided_notes"


class Admitted(NamedTuple):
    """What is known of a request once it is on its way to the engine."""

    plan: Plan
    vocabulary: Vocabulary
    prompt: Sequence[int]


@dataclass
class RequestNotes:
    # Whether its old fields have been moved to vLLM's, and the constraint that its client sent.
    is_folded: bool = False
    sent: Any = None
    # Whether this server generates its output too, and does not only render it.
    is_served_here: bool = False
    # For a batch, the request that has been made for each conversation, by the `id` of that.
    members: dict[int, Any] = field(default_factory=dict)

    lenient_tools: LenientTools = field(default_factory=LenientTools)
    # The names of the tools whose arguments its constraint covers, and a note on each that may be called freely.
    enforced_tools: list[str] = field(default_factory=list)
    free_tools: list[Note] = field(default_factory=list)
    # Whether its tools are enforced only by default, so that it is served without that rather than refused.
    are_tools_optional: bool = False

    # The text that its constraint goes on from, and whether that is a prefill, which may turn out to be prose.
    prefix: str = ""
    is_prefill: bool = False
    # What it has for quotes to be pieces of. None if that is its prompt.
    source: list[str] | None = None
    opening: Opening = field(default_factory=Opening)

    # Whether the plugin can read its output: by the layout or, without one, as it is.
    is_readable: bool = False
    layout: Layout | None = None
    keeps_special_tokens: bool = False
    # Its `SamplingParams`.
    params: Any = None
    admitted: Admitted | None = None
    # By the index of each output that has ended, if it has asked for them.
    scores: dict[int, OutputScores] = field(default_factory=dict)

    @property
    def is_read(self) -> bool:
        return self.is_readable and self.admitted is not None


def notes_of(request: Any) -> RequestNotes:
    # Not in the instance's dict, which pydantic would serialise.
    if request.__pydantic_private__ is None:
        object.__setattr__(request, "__pydantic_private__", {})
    private: dict[str, RequestNotes] = request.__pydantic_private__
    return private.get(_KEY) or private.setdefault(_KEY, RequestNotes())
