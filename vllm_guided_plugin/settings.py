"""Everything an operator can set. Field `x` is `--guided-decoding-x` and `LLM(guided_decoding_x=...)`."""

from argparse import BooleanOptionalAction
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import ConstraintError

ENGINE_NAMES = ("native", "guidance", "xgrammar", "outlines")
KEY_ORDERS = ("auto", "required", "any", "schema")
PATTERN_MODES = ("auto", "search", "whole")
ARGUMENT_PREFIX = "guided_decoding_"
# Older vLLMs have this engine. Asking for it states no preference.
REMOVED_ENGINE = "lm-format-enforcer"
# What older vLLMs take after a colon in a backend's name, and the switch that each turns on.
_BACKEND_OPTIONS = {
    "no-fallback": "disable_fallback",
    "disable-any-whitespace": "disable_any_whitespace",
    "no-additional-properties": "disable_additional_properties",
}
_SWITCH = {"1": True, "true": True, "0": False, "false": False}


def _setting(default: Any, about: str, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"help": about, "choices": choices})


@dataclass(frozen=True)
class Settings:
    backend: str = _setting(
        "auto", "The engine. 'auto' picks one that can enforce each request; a name pins it.", ("auto", *ENGINE_NAMES)
    )
    disable_fallback: bool = _setting(
        default=False, about="Refuse a request that names an engine which cannot enforce it."
    )
    disable_any_whitespace: bool = _setting(default=False, about="Write compact JSON.")
    disable_additional_properties: bool = _setting(
        default=False, about="Keep objects closed even if a request allows extra keys."
    )
    unenforceable: str = _setting(
        "refuse",
        "What to do with a schema keyword that cannot be enforced. 'best_effort' drops it and reports that. "
        "'on_request' refuses, unless a request asks for best_effort.",
        ("refuse", "on_request", "best_effort"),
    )
    finish: str = _setting(
        "cut", "What happens near max_tokens. 'close' steers JSON to a valid end in time.", ("cut", "close")
    )
    max_size: int = _setting(4_000_000, "The longest constraint, in characters.")
    max_nesting: int = _setting(200, "The deepest nesting of JSON containers or of groups in a constraint.")
    max_seconds: float = _setting(20.0, "The CPU time allowed for planning one constraint.")
    max_step_seconds: float = _setting(0.5, "The CPU time for one constraint's masks in a step, past which they fail.")
    helpers: int = _setting(4, "The most helper processes that plan at once.")
    helper_memory_mb: int = _setting(2048, "The memory allowed to one helper process.")
    max_queue: int = _setting(
        2048, "The places for constraints that wait for a helper, past which requests get a 503. Each holds 20 kB."
    )
    cache_mb: int = _setting(256, "The memory for cached masks, parse states, compiled grammars and engines' matchers.")
    mask_table: bool = _setting(default=False, about="Keep masks on the worker's device and send it row numbers.")
    preload: str = _setting("", "A folder of constraints to plan and compile at start-up.")
    # New settings go last, since callers may pass them by position.
    key_order: str = _setting(
        "auto",
        "Which keys keep the schema's order. 'auto' is 'required' for response formats and 'any' for tools.",
        KEY_ORDERS,
    )
    patterns: str = _setting(
        "auto",
        "Whether a schema's pattern may match anywhere in a string, or must match it whole. "
        "'auto' matches it whole unless it is a fragment.",
        PATTERN_MODES,
    )
    schema_in_prompt: bool = _setting(
        default=False, about="Show the model a response format's schema, in the last user message."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, choices = getattr(self, setting.name), setting.metadata["choices"]
            expected = (int, float) if setting.type is float else setting.type
            if not isinstance(value, expected):  # type: ignore[arg-type]
                raise TypeError(f"{flag(setting.name)} takes {type(setting.default).__name__}, not {value!r}")
            if choices and value not in choices:
                raise ValueError(f"{flag(setting.name)} takes one of {', '.join(choices)}, not {value!r}")
            if setting.type in (int, float) and not value > 0:
                raise ValueError(f"{flag(setting.name)} must be positive, not {value!r}")

    def exceeded(self, name: str, what: str, place: str = "") -> ConstraintError:
        return ConstraintError("limit", f"{what}: the limit is {getattr(self, name)} ({flag(name)})", place)


def flag(name: str) -> str:
    return "--guided-decoding-" + name.replace("_", "-")


def add_flags(group: Any, names: Container[str] | None = None) -> None:
    """Every default is None, so that a flag which was not given can be told from one that was."""
    for setting in fields(Settings):
        if names is None or setting.name in names:
            form: dict[str, Any] = {"type": setting.type, "choices": setting.metadata["choices"] or None}
            if setting.type is bool:
                form = {"action": BooleanOptionalAction}
            elif setting.name == "backend":
                # `read_backend` checks it, since it may carry options.
                form = {"metavar": "{" + ",".join(form["choices"]) + "}"}
            elif not form["choices"]:
                form["metavar"] = "FOLDER" if setting.type is str else "N"
            default = f" Unless given: {setting.default}." if setting.default else ""
            group.add_argument(flag(setting.name), default=None, help=setting.metadata["help"] + default, **form)


def from_flags(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among parsed flags or keyword arguments."""
    values = {setting.name: given.get(ARGUMENT_PREFIX + setting.name) for setting in fields(Settings)}
    values = {name: value for name, value in values.items() if value is not None}
    return values | read_backend(values["backend"], flag("backend")) if "backend" in values else values


def from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    """The settings in variables such as `GUIDED_DECODING_CACHE_MB`, which a vLLM without the plugin ignores."""
    given: dict[str, Any] = {}
    for setting in fields(Settings):
        if text := environment.get(name := (ARGUMENT_PREFIX + setting.name).upper()):
            kind: Any = setting.type
            try:
                given[name.lower()] = _SWITCH[text.lower()] if kind is bool else kind(text)
            except (KeyError, ValueError):
                raise ValueError(f"{name} takes {kind.__name__}, not {text!r}") from None
    return from_flags(given)


def read_backend(text: Any, place: str) -> dict[str, Any]:
    """The settings that `name` or `name:option,option` stands for. Raises `ConstraintError` on anything else."""
    name, colon, rest = str(text).partition(":")
    options = rest.split(",") if colon else []
    if name not in ("auto", *ENGINE_NAMES, REMOVED_ENGINE) or not set(options) <= _BACKEND_OPTIONS.keys():
        expected = f"one of auto, {', '.join(ENGINE_NAMES)}, and after a colon any of {', '.join(_BACKEND_OPTIONS)}"
        raise ConstraintError("option", f"expected {expected}, not {text!r}", place)
    return {"backend": name} | {_BACKEND_OPTIONS[option]: True for option in options}
