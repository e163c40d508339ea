"""The `--guided-decoding-*` flags and `LLM(guided_decoding_...)`. Can go when plugins may add engine arguments."""

import copy
from dataclasses import fields, replace
from functools import lru_cache
from types import ModuleType
from typing import Any

from ..settings import ARGUMENT_PREFIX, Settings, add_flags, flag, from_flags
from .patching import wraps

# vLLM's own config has these too. The rest ride on it as an attribute, which reaches every process with it.
_SHARED = ("backend", "disable_any_whitespace", "disable_additional_properties")
_ARGUMENTS = [ARGUMENT_PREFIX + setting.name for setting in fields(Settings)]
_DEFAULTS = Settings()


def settings_of(config: Any) -> Settings:
    """From a `StructuredOutputsConfig`."""
    return _combined(getattr(config, "_guided_settings", _DEFAULTS), *[getattr(config, name) for name in _SHARED])


@lru_cache(maxsize=8)
def _combined(own: Settings, *shared: Any) -> Settings:
    return replace(own, **dict(zip(_SHARED, shared, strict=True)))


def patch(module: ModuleType) -> None:
    def construct(original: Any, self: Any, *arguments: Any, **named: Any) -> None:
        original(self, *arguments, **{name: value for name, value in named.items() if name not in _ARGUMENTS})
        _configure(module, self, from_flags(named))

    wraps(module.EngineArgs, "__init__")(construct)
    wraps(module.AsyncEngineArgs, "__init__")(construct)

    @wraps(module.EngineArgs, "from_cli_args")
    def _(original: Any, cls: type, args: Any) -> Any:
        engine_args = original(cls, args)
        _configure(module, engine_args, from_flags(vars(args)))
        return engine_args

    @wraps(module.EngineArgs, "add_cli_args")
    def _(original: Any, parser: Any) -> Any:
        parser = original(parser)
        add_flags(parser.add_argument_group("GuidedDecoding", "Structured output, by vllm-guided-plugin."))
        return parser


def _configure(module: ModuleType, engine_args: Any, given: dict[str, Any]) -> None:
    if not given:
        return
    config = engine_args.structured_outputs_config
    config = module.StructuredOutputsConfig(**config) if isinstance(config, dict) else copy.copy(config)
    if config.backend not in ("auto", given.get("backend", config.backend)):
        raise ValueError(f"{flag('backend')} and --structured-outputs-config name different engines")
    config._guided_settings = settings = replace(settings_of(config), **given)
    for name in _SHARED:
        setattr(config, name, getattr(settings, name))
    engine_args.structured_outputs_config = config
