"""What the plugin has found out about one request, kept on the request where no client can set it."""

from dataclasses import dataclass, field
from typing import Any

from ...constraint import LenientTools

_KEY = "_guided_notes"


@dataclass
class RequestNotes:
    # Whether its old fields have been moved to vLLM's, and the constraint that its client sent.
    is_folded: bool = False
    sent: Any = None
    lenient_tools: LenientTools = field(default_factory=LenientTools)
    # The names of the tools whose arguments its constraint covers.
    enforced_tools: list[str] = field(default_factory=list)


def notes_of(request: Any) -> RequestNotes:
    # Not in the instance's dict, which pydantic would serialise.
    if request.__pydantic_private__ is None:
        object.__setattr__(request, "__pydantic_private__", {})
    private: dict[str, RequestNotes] = request.__pydantic_private__
    return private.get(_KEY) or private.setdefault(_KEY, RequestNotes())
