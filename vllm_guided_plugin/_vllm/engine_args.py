"""The `--guided-decoding-*` flags and `LLM(guided_decoding_...)`. Can go when plugins may add engine arguments."""

import copy
import os
from dataclasses import fields, make_dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any

from ..log import logger
from ..settings import ARGUMENT_PREFIX, REMOVED_ENGINE, Settings, add_flags, flag, from_environment, from_flags
from .compatibility import require
from .patching import Call, wraps
from .seams.optional import MASK_TABLE

_ARGUMENTS = [ARGUMENT_PREFIX + setting.name for setting in fields(Settings)]
# vLLM's own config has these too, but refuses them under its default backend. So they are only read from there.
_SWITCHES = ("disable_any_whitespace", "disable_additional_properties")
# The attribute of vLLM's config that holds the plugin's arguments.
_CARRIED = "_guided_arguments"
_HAS_TOOL_PARSER = "_guided_has_tool_parser"


def settings_of(config: Any) -> Settings:
    """From a `StructuredOutputsConfig`, on which the plugin's arguments ride to every process."""
    shared = tuple([(name, getattr(config, name)) for name in ("backend", *_SWITCHES)])
    return _combined(shared + getattr(config, _CARRIED, ()))


def has_tool_parser(config: Any) -> bool:
    """Whether a server's command line names one, which vLLM does not tell its engine core."""
    return getattr(config, _HAS_TOOL_PARSER, False)


@lru_cache(maxsize=8)
def _combined(given: tuple[tuple[str, Any], ...]) -> Settings:
    values = dict(given)
    if values["backend"] == REMOVED_ENGINE:
        logger.warning("vllm-guided-plugin has no %s backend, and uses 'auto' in its place.", REMOVED_ENGINE)
        values["backend"] = "auto"
    return Settings(**values)


def patch(module: ModuleType) -> None:
    # As fields, the arguments survive `asdict`, `replace` and `from_cli_args`.
    added = make_dataclass("Added", [(name, Any, None) for name in _ARGUMENTS], kw_only=True)

    def construct(call: Call) -> None:
        given = {name: call.named.pop(name, None) for name in _ARGUMENTS}
        call.proceed()
        vars(call["self"]).update(given)
        if not hasattr(call["self"].structured_outputs_config, _CARRIED):
            _configure(module, call["self"])

    for arguments_class in (module.EngineArgs, module.AsyncEngineArgs):
        wraps(arguments_class, "__init__")(construct)
        for added_field in fields(added):
            arguments_class.__dataclass_fields__[added_field.name] = added_field
            setattr(arguments_class, added_field.name, None)

    @wraps(module.EngineArgs, "create_structured_outputs_config")
    def _(call: Call) -> Any:
        """An argument may have been assigned since, or have gone to a subclass's own constructor."""
        call.proceed()
        _configure(module, call["self"])
        _warn_of_the_rust_front_end()
        return call["self"].structured_outputs_config

    @wraps(module.EngineArgs, "from_cli_args")
    def _(call: Call) -> Any:
        engine_args = call.proceed()
        if getattr(call["args"], "tool_call_parser", None):
            setattr(engine_args.structured_outputs_config, _HAS_TOOL_PARSER, True)
        return engine_args

    @wraps(module.EngineArgs, "add_cli_args")
    def _(call: Call) -> Any:
        parser = call.proceed()
        add_flags(parser.add_argument_group("GuidedDecoding", "Structured output, by vllm-guided-plugin."))
        return parser


def _configure(module: ModuleType, engine_args: Any) -> None:
    """Put the plugin's arguments on the config, in place.

    An API server reads its reasoning parser from the object that it parsed, after vLLM has written it there through
    the engine's arguments. So only a config that carries another engine's settings is copied.
    """
    given, config = from_environment(os.environ) | from_flags(vars(engine_args)), engine_args.structured_outputs_config
    if given == (carried := dict(getattr(config, _CARRIED, ()))):
        return
    if isinstance(config, dict):
        config = module.StructuredOutputsConfig(**config)
    elif carried:
        config = copy.copy(config)
        config.backend = "auto" if "backend" in carried else config.backend
    if config.backend not in ("auto", given.get("backend", config.backend)):
        raise ValueError(f"{flag('backend')} and --structured-outputs-config name different engines")
    setattr(config, _CARRIED, tuple(given.items()))
    config.backend = settings_of(config).backend
    if settings_of(config).mask_table:
        require(MASK_TABLE, flag("mask_table"))
    engine_args.structured_outputs_config = config


def _warn_of_the_rust_front_end() -> None:
    """Under `auto`, vLLM chooses its Python front end whenever a plugin is loaded."""
    if os.environ.get("VLLM_USE_RUST_FRONTEND") == "1":
        logger.warning(
            "THE RUST FRONT END IGNORES guided_json, guided_regex, guided_choice AND guided_grammar: a request with "
            "one of them gets UNCONSTRAINED text. vllm-guided-plugin only enforces what that front end passes on, "
            "such as response_format and structured_outputs. Unset VLLM_USE_RUST_FRONTEND to have them all enforced."
        )
