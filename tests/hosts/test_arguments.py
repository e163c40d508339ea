"""The plugin's engine arguments, by every road that they travel, and programs written for older vLLMs."""

import argparse
import dataclasses
import json
import os
import pickle
import subprocess
import sys

import pytest
from support import MODEL

from vllm_guided_plugin import GuidedDecodingParams, Settings, check, explain
from vllm_guided_plugin._vllm.engine_args import settings_of
from vllm_guided_plugin.constraint import Constraint
from vllm_guided_plugin.settings import flag


def new_parser():
    """Each has default configs of its own, which vLLM changes in place."""
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    return AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())


def settings_in(engine_args):
    return settings_of(engine_args.create_structured_outputs_config())


def test_every_setting_is_a_flag_of_vllm_serve():
    from vllm.engine.arg_utils import AsyncEngineArgs

    def parsed(*flags):
        return settings_in(AsyncEngineArgs.from_cli_args(new_parser().parse_args(flags)))

    usage = argparse.ArgumentParser.format_help(new_parser())
    assert all(flag(name) in usage for name in vars(Settings()))
    assert parsed() == Settings()
    assert parsed("--guided-decoding-disable-any-whitespace") == Settings(disable_any_whitespace=True)
    stock = ["--structured-outputs-config", json.dumps({"backend": "guidance"})]
    assert parsed(*stock, "--guided-decoding-max-seconds", "2") == Settings(backend="guidance", max_seconds=2)
    old = parsed("--guided-decoding-backend", "xgrammar:disable-any-whitespace,no-fallback")
    assert old == Settings(backend="xgrammar", disable_any_whitespace=True, disable_fallback=True)
    assert parsed("--guided-decoding-backend", "lm-format-enforcer") == Settings()
    with pytest.raises(ValueError, match="different engines"):
        parsed(*stock, "--guided-decoding-backend", "xgrammar")
    with pytest.raises(ValueError, match="one of auto, native"):
        parsed("--guided-decoding-backend", "xgramar")


def test_the_arguments_survive_copying_and_vllm_s_own_checks():
    from vllm import EngineArgs

    arguments = EngineArgs(MODEL, guided_decoding_disable_any_whitespace=True, guided_decoding_backend="outlines")
    arguments.guided_decoding_helpers = 2
    expected = Settings(backend="outlines", disable_any_whitespace=True, helpers=2)
    copies = [dataclasses.replace(arguments), EngineArgs(**vars(arguments)), pickle.loads(pickle.dumps(arguments))]
    # vLLM cannot read every one of its own nested configs back from a dict.
    as_dict = {name: value for name, value in dataclasses.asdict(arguments).items() if not isinstance(value, dict)}
    copies.append(EngineArgs(**as_dict))
    assert [settings_in(copy) for copy in copies] == [expected] * 4
    assert settings_in(dataclasses.replace(arguments, guided_decoding_backend="guidance")).backend == "guidance"
    assert settings_of(arguments.create_engine_config().structured_outputs_config) == expected


def test_engines_that_are_given_one_config_keep_their_own_settings():
    from vllm import EngineArgs
    from vllm.config import StructuredOutputsConfig

    shared = StructuredOutputsConfig(reasoning_parser="qwen3")
    given = [{"guided_decoding_unenforceable": "best_effort", "guided_decoding_backend": "xgrammar"}, {}]
    configs = [EngineArgs(structured_outputs_config=shared, **own).create_structured_outputs_config() for own in given]
    assert list(map(settings_of, configs)) == [Settings("xgrammar", unenforceable="best_effort"), Settings()]
    assert [config.reasoning_parser for config in configs] == ["qwen3"] * 2


def test_settings_come_from_the_environment_too_so_that_a_command_line_works_without_the_plugin(monkeypatch):
    from vllm import EngineArgs

    monkeypatch.setenv("GUIDED_DECODING_CACHE_MB", "64")
    monkeypatch.setenv("GUIDED_DECODING_MASK_TABLE", "true")
    monkeypatch.setenv("GUIDED_DECODING_FINISH", "close")
    config = EngineArgs(guided_decoding_finish="cut").structured_outputs_config
    assert settings_of(config) == Settings(cache_mb=64, mask_table=True)
    monkeypatch.setenv("GUIDED_DECODING_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="GUIDED_DECODING_CACHE_MB takes int"):
        EngineArgs()


def test_best_effort_is_the_operator_s_to_allow():
    asked = {"guided_unenforceable": "best_effort"}
    with pytest.raises(ValueError, match="on_request"):
        Constraint.of("regex", "a", asked)
    on_request = Settings(unenforceable="on_request")
    assert Constraint.of("regex", "a", asked, on_request).best_effort
    assert not Constraint.of("regex", "a", None, on_request).best_effort


def test_the_rust_front_end_gets_a_warning(monkeypatch):
    from vllm import EngineArgs

    warnings = []
    monkeypatch.setattr("vllm_guided_plugin.log.logger.warning", warnings.append)
    settings_in(EngineArgs(MODEL))
    assert not warnings
    monkeypatch.setenv("VLLM_USE_RUST_FRONTEND", "1")
    settings_in(EngineArgs(MODEL))
    assert "IGNORES guided_json" in warnings[0]


def test_a_request_s_backend_in_its_old_spellings():
    schema = {"type": "array", "items": {"const": 1}}
    compact = GuidedDecodingParams(json=schema, backend="xgrammar:disable-any-whitespace", disable_fallback=True)
    assert explain(compact).engine == "xgrammar" and check(compact, "[1,1]") is None and check(compact, "[1, 1]")
    assert explain(GuidedDecodingParams(json=schema, backend="lm-format-enforcer")).fidelity == "exact"


def test_an_old_program_that_never_imports_the_plugin():
    """With `VLLM_PLUGINS=guided`. A spawned API server also makes its arguments before vLLM loads any plugin."""
    script = """
from vllm.sampling_params import GuidedDecodingParams, SamplingParams
assert SamplingParams(guided_decoding=GuidedDecodingParams(regex="a")).structured_outputs.regex == "a"
import argparse
from vllm.engine.arg_utils import AsyncEngineArgs
arguments = AsyncEngineArgs.from_cli_args(argparse.Namespace(guided_decoding_backend="outlines"))
assert arguments.structured_outputs_config.backend == "outlines"
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"VLLM_PLUGINS": "guided"})
