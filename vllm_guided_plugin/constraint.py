"""What a request asks for, as a frozen value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from .classes import as_schema
from .errors import ConstraintError
from .settings import KEY_ORDERS, PATTERN_MODES, REMOVED_ENGINE, Settings, flag, read_backend

Kind = Literal["json", "json_object", "regex", "choice", "grammar", "structural_tag"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_BACKEND_OPTION = "guided_decoding_backend"
_OPTIONS: dict[str, tuple[object, ...]] = {
    "guided_extra_keys": ("allow", "forbid"),
    "guided_finish": ("cut", "close"),
    "guided_key_order": KEY_ORDERS,
    "guided_patterns": PATTERN_MODES,
    "guided_unenforceable": ("refuse", "best_effort"),
    "guided_schema_in_prompt": (True, False),
    "guided_scores": (True, False),
}
# The start of the output, which the prompt holds already.
PREFIX_OPTION = "guided_prefix"
# The text, or the texts, that quotes are pieces of.
SOURCE_OPTION = "guided_source"
# The option that holds a `LenientTools`.
LENIENT_TOOLS = "_lenient_tools"


class LenientTools(tuple[int, ...]):
    """The numbers of a tag's tools that are not strict. JSON cannot make one, so no client can send one."""


@dataclass(frozen=True)
class Constraint:
    """`source` is the constraint's text; schemas, tags and choice lists are JSON."""

    kind: Kind
    source: str
    backend: str = "auto"
    fallback: bool = True
    whitespace: str | None = None
    extra_keys: bool = False
    close: bool = False
    key_order: str = "auto"
    patterns: str = "auto"
    best_effort: bool = False
    lenient_tools: tuple[int, ...] = ()
    # The request's `cache_salt`. Nothing that is cached for one salt makes another's request quicker.
    salt: str | None = None

    @classmethod
    def of(
        cls,
        kind: Kind,
        value: Any,
        options: Mapping[str, Any] | None = None,
        settings: Settings | None = None,
        *,
        whitespace_pattern: str | None = None,
        disable_any_whitespace: bool = False,
        disable_additional_properties: bool = False,
    ) -> "Constraint":
        """Combine a value (a pydantic class will do for a schema), a request's options and the server's settings."""
        settings, options = settings or Settings(), options or {}
        check_options(options)
        asked = read_backend(options[_BACKEND_OPTION], _BACKEND_OPTION) if _BACKEND_OPTION in options else {}
        backend, fallback = asked.get("backend"), not (asked.get("disable_fallback") or settings.disable_fallback)
        if backend == REMOVED_ENGINE and not fallback:
            raise ConstraintError("option", f'there is no {REMOVED_ENGINE} backend; write "auto"', _BACKEND_OPTION)
        if backend is None or backend == REMOVED_ENGINE:
            backend, fallback = settings.backend, False
        disable_any_whitespace = disable_any_whitespace or "disable_any_whitespace" in asked
        disable_additional_properties = disable_additional_properties or "disable_additional_properties" in asked
        if not isinstance(whitespace_pattern, str | None):
            raise ConstraintError("malformed", "expected a string", "whitespace_pattern")
        closed = disable_additional_properties or settings.disable_additional_properties
        compact = disable_any_whitespace or (settings.disable_any_whitespace and whitespace_pattern is None)
        source = _source(kind, value, settings)
        if len(source) + len(whitespace_pattern or "") > settings.max_size:
            raise settings.exceeded("max_size", f"the constraint has {len(source)} characters")
        return cls(
            kind,
            source,
            backend,
            fallback or backend == "auto",
            "" if compact else whitespace_pattern,
            options.get("guided_extra_keys") == "allow" and not closed,
            options.get("guided_finish", settings.finish) == "close",
            options.get("guided_key_order", settings.key_order),
            options.get("guided_patterns", settings.patterns),
            best_effort=_is_best_effort(options, settings),
            lenient_tools=lenient if isinstance(lenient := options.get(LENIENT_TOOLS), LenientTools) else (),
        )


def _is_best_effort(options: Mapping[str, Any], settings: Settings) -> bool:
    asked = options.get("guided_unenforceable", settings.unenforceable)
    if asked == "best_effort" and settings.unenforceable == "refuse":
        reason = f"this server does not allow best_effort; it would with {flag('unenforceable')} on_request"
        raise ConstraintError("option", reason, "guided_unenforceable")
    return bool(asked == "best_effort")


def check_options(options: Mapping[str, Any]) -> None:
    """A misspelt option must not pass for one that was honoured."""
    for name, value in options.items():
        if not str(name).startswith("guided_"):
            continue
        if name == _BACKEND_OPTION:
            read_backend(value, name)
        elif name == PREFIX_OPTION:
            if not isinstance(value, str | bytes):
                raise ConstraintError("option", "expected a string", name)
        elif name == SOURCE_OPTION:
            if not all(isinstance(text, str) for text in (value if isinstance(value, list | tuple) else [value])):
                raise ConstraintError("option", "expected a string, or a list of them", name)
        elif name not in _OPTIONS:
            known = ", ".join([_BACKEND_OPTION, *_OPTIONS, PREFIX_OPTION, SOURCE_OPTION])
            raise ConstraintError("option", f"unknown option; the options are {known}", name)
        elif value not in _OPTIONS[name]:
            known = ", ".join(str(choice).lower() for choice in _OPTIONS[name])
            raise ConstraintError("option", f"expected one of {known}, not {value!r}", name)


def _source(kind: Kind, value: Any, settings: Settings) -> str:
    if kind not in KINDS:
        raise ConstraintError("malformed", f"unknown kind {kind!r}; the kinds are {', '.join(KINDS)}")
    if kind == "json_object":
        if value is not True:
            raise ConstraintError("malformed", "must be true if it is set", kind)
        return ""
    if kind == "choice" and not (isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)):
        raise ConstraintError("malformed", "expected a list of strings", kind)
    if isinstance(value, str):
        return value
    if kind in ("regex", "grammar"):
        raise ConstraintError("malformed", "expected a string", kind)
    value = as_schema(value)
    try:
        return json.dumps(value)
    except RecursionError:
        raise settings.exceeded("max_nesting", "the JSON is nested too deeply") from None
    except (TypeError, ValueError) as error:
        raise ConstraintError("malformed", str(error), kind) from None
