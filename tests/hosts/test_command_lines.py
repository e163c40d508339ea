"""The plugin's flags and variables change no other setting of the command lines that model cards give."""

import copy
import dataclasses
import json
import pickle
import shlex
from functools import cache

import pytest
from support import MODEL

from vllm_guided_plugin import Settings
from vllm_guided_plugin._vllm.engine_args import has_tool_parser, settings_of
from vllm_guided_plugin.settings import flag

TOOLS = "--enable-auto-tool-choice --tool-call-parser"
# Each with the reasoning parser that it must end up with.
COMMAND_LINES = {
    f"--reasoning-parser qwen3 {TOOLS} hermes": "qwen3",
    f"--reasoning-parser glm45 {TOOLS} glm47 --served-model-name glm --tensor-parallel-size 3": "glm45",
    f"{TOOLS} llama3_json --generation-config vllm": "",
    "--structured-outputs-config.reasoning_parser deepseek_r1 --structured-outputs-config.enable_in_reasoning true": (
        "deepseek_r1"
    ),
    # No flag names gpt-oss's parser: vLLM writes it into the config once it knows the model.
    f"{TOOLS} openai --hf-overrides '{json.dumps({'architectures': ['GptOssForCausalLM']})}'": "openai_gptoss",
}
# They differ from one start to the next.
UNIQUE = ("instance_id", "port")


def other_value(setting):
    if choices := setting.metadata["choices"]:
        return choices[-1]
    return {bool: True, str: "constraints"}.get(setting.type, 7)


@cache
def parsed(flags):
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers())
    return parser.parse_args(["serve", "--model", MODEL, "--enforce-eager", *shlex.split(flags)])


@cache
def downloaded():
    from huggingface_hub import snapshot_download

    return snapshot_download(MODEL, allow_patterns=["*.json", "*.txt"])


def started(flags, **more):
    """What each process reads: an API server has the parsed flags, and cores and workers get the pickled config."""
    from vllm.engine.arg_utils import AsyncEngineArgs

    arguments = copy.deepcopy(parsed(flags))
    vars(arguments).update(more, model=downloaded())
    config = AsyncEngineArgs.from_cli_args(arguments).create_engine_config()
    return arguments, pickle.loads(pickle.dumps(config))


def flattened(value, path=""):
    if not dataclasses.is_dataclass(value):
        return {path: repr(value)}
    fields = [field.name for field in dataclasses.fields(value) if not any(word in field.name for word in UNIQUE)]
    return {key: text for name in fields for key, text in flattened(getattr(value, name, 0), f"{path}.{name}").items()}


def others(arguments, config):
    """Every setting that is not the plugin's own."""
    found = flattened(config, "config")
    for name, value in vars(arguments).items():
        found |= flattened(value, name)
    return {
        path: text
        for path, text in found.items()
        if not path.startswith("guided_") and not path.endswith("outputs_config.backend") and " at 0x" not in text
    }


@pytest.mark.parametrize("flags", COMMAND_LINES)
def test_each_flag_and_variable_leaves_every_other_setting_as_it_was(flags, monkeypatch):
    arguments, config = started(flags)
    assert arguments.structured_outputs_config.reasoning_parser == COMMAND_LINES[flags]
    assert has_tool_parser(config.structured_outputs_config) is bool(arguments.tool_call_parser)
    expected = others(arguments, config)
    for setting in dataclasses.fields(Settings):
        value, name = other_value(setting), flag(setting.name)[2:].replace("-", "_")
        by_flag = started(flags, **{name: value})
        with monkeypatch.context() as patch:
            patch.setenv(name.upper(), str(value))
            by_variable = started(flags)
        for arguments, config in (by_flag, by_variable):
            assert others(arguments, config) == expected, name
            assert settings_of(config.structured_outputs_config) == Settings(**{setting.name: value})
