"""A constraint as users write it in Python, with the fields that vLLM's class of this name had."""

from dataclasses import dataclass
from typing import Any

from .classes import as_schema
from .constraint import KINDS, Constraint, Kind
from .errors import ConstraintError
from .settings import Settings


@dataclass
class GuidedDecodingParams:
    """Set one of `json`, `regex`, `choice`, `grammar`, `json_object` and `structural_tag`."""

    json: Any = None
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    json_object: bool | None = None
    backend: str | None = None
    disable_fallback: bool = False
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False
    whitespace_pattern: str | None = None
    structural_tag: str | None = None

    def __post_init__(self) -> None:
        self.json = as_schema(self.json)
        if len(kinds := kinds_in(self)) > 1:
            raise ConstraintError("option", f"a request takes one constraint, not {' and '.join(kinds)}")

    @classmethod
    def from_optional(cls, *values: Any, **named: Any) -> "GuidedDecodingParams | None":
        """None if no constraint is given."""
        params = cls(*values, **named)
        return params if kinds_in(params) else None


def kinds_in(params: Any) -> list[Kind]:
    return [kind for kind in KINDS if getattr(params, kind) is not None]


def request_options(params: GuidedDecodingParams) -> dict[str, str]:
    if params.backend is None:
        return {}
    pin = ",no-fallback" if ":" in params.backend else ":no-fallback"
    needs_pin = params.disable_fallback and "no-fallback" not in params.backend
    return {"guided_decoding_backend": params.backend + pin * needs_pin}


def to_constraint(params: Any, options: dict[str, Any] | None, settings: Settings) -> Constraint:
    """From these parameters or from vLLM's `StructuredOutputsParams`."""
    if len(kinds := kinds_in(params)) != 1:
        raise ConstraintError("option", f"a request takes one constraint, not {' and '.join(kinds) or 'none'}")
    if isinstance(params, GuidedDecodingParams):
        options = request_options(params) | (options or {})
    return Constraint.of(
        kinds[0],
        getattr(params, kinds[0]),
        options,
        settings,
        whitespace_pattern=params.whitespace_pattern,
        disable_any_whitespace=params.disable_any_whitespace,
        disable_additional_properties=params.disable_additional_properties,
    )
