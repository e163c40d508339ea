"""On a vLLM that lacks an optional seam, one feature is off, what needs it is refused, and the rest is enforced."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from parsers import function
from servers import CHAT, TEXT, body, serve, texts
from support import MODEL, STRING, record

from vllm_guided_plugin import ConstraintError, _vllm
from vllm_guided_plugin._vllm import compatibility
from vllm_guided_plugin._vllm.seams import ALL_SEAMS, FEATURES, REQUIRED, optional, source
from vllm_guided_plugin.log import logger


def names_in(seams):
    return {(seam.module, name.dotted) for seam in seams for name in seam.expected() if not name.may_be_absent}


@pytest.fixture
def hide(monkeypatch):
    """A function that has the plugin find just one name missing from vLLM's source."""
    definitions = source.definitions

    def hide(module, name):
        def without(asked):
            return {key: value for key, value in definitions(asked).items() if (asked, key) != (module, name)}

        monkeypatch.setattr(source, "definitions", without)
        compatibility.why_off.cache_clear()

    _vllm.register()
    yield hide
    compatibility.why_off.cache_clear()


def test_each_optional_seam_turns_off_its_features_alone_with_a_line_each(hide, monkeypatch):
    lines, patched, usual = [], [], set(compatibility.features_that_are_off())
    monkeypatch.setattr(logger, "warning", lambda message, *values: lines.append(message % values))
    monkeypatch.setattr(_vllm, "when_imported", lambda module, action: patched.extend(getattr(action, "args", ())))
    for module, name in sorted(names_in(ALL_SEAMS) - names_in(REQUIRED)):
        hide(module, name)
        lines.clear()
        patched.clear()
        _vllm.register()
        off = usual | {feature for feature in FEATURES if (module, name) in names_in(feature.seams)}
        assert sorted(feature.name in line for feature in off for line in lines).count(True) == len(lines) == len(off)
        assert all(any(f"{module}.{name}" in line for line in lines) for feature in off - usual)
        kept = [*REQUIRED, *(seam for each in FEATURES for seam in (each.guard if each in off else each.seams))]
        assert set(patched) == {seam for seam in kept if seam.patch}, name


def test_each_required_seam_stops_start_up(hide):
    for module, name in sorted(names_in(REQUIRED)):
        hide(module, name)
        with pytest.raises(RuntimeError, match=re.escape(f"{module}.{name} is missing")):
            _vllm.register()


def test_start_up_stops_if_nothing_is_left_to_refuse_with(hide, monkeypatch):
    hide("vllm.entrypoints.launchers.app", "attach_endpoint_plugins")
    monkeypatch.setattr(compatibility, "features_that_are_off", lambda: [optional.RESPONSES])
    with pytest.raises(RuntimeError, match="attach_endpoint_plugins is missing"):
        _vllm.register()


def test_a_variable_is_refused_where_the_flags_are_off(hide, monkeypatch):
    hide("vllm.engine.arg_utils", "EngineArgs.add_cli_args")
    monkeypatch.setenv("GUIDED_DECODING_FINISH", "close")
    with pytest.raises(ConstraintError, match="GUIDED_DECODING_"):
        _vllm.register()


def vllm_with_renamed(folder, *names):
    """The environment for a copy of vLLM that works as before, and calls each of these names something else."""
    installed, pattern = Path(find_spec("vllm").origin).parent, re.compile(rf"\b({'|'.join(names)})\b")
    for path in shutil.copytree(installed, folder / "vllm", copy_function=os.symlink).rglob("*.py"):
        if any(name in (text := path.read_text()) for name in names):
            path.unlink()
            path.write_text(pattern.sub(r"\1_moved", text))
    return {"PYTHONPATH": str(folder), "VLLM_WORKER_MULTIPROC_METHOD": "fork"}


def test_a_server_without_its_optional_features(tmp_path):
    names = "_xgrammar_supports create_responses AnthropicMessagesRequest serve_tokens _REMOVED_GUIDED_FIELDS"
    names += " responses_full_generator validate_structural_tag_payload _initialize_kv_caches find_reasoning_end"
    environment = vllm_with_renamed(tmp_path, *names.split(), "_run_output_handler", "check_tool_usage")
    flags = "--load-format dummy --enable-auto-tool-choice --tool-call-parser hermes"
    with serve(*flags.split(), **environment) as http:
        assert all(f"{name} is missing" in http.log() for name in names.split() if "Anthropic" not in name)
        assert texts(http, guided_regex="enforced") == texts(http, TEXT, guided_choice=["enforced"]) == ["enforced"]
        assert http.post("/v1/guided/explain", json={"guided_regex": "a"}).json()["output"]["fidelity"] == "exact"
        loose, wanted = function("f", record(a=STRING)), {"type": "json_schema", "name": "x", "schema": STRING}
        allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [loose]}}
        chat, responses = body(CHAT, max_tokens=2), {"input": "Go.", "max_output_tokens": 2}
        for path, free, constraints in [
            (CHAT, chat | {"tools": [loose]}, [{"tool_choice": "required"}, {"tool_choice": allowed}]),
            (CHAT, chat, [{"tools": [function("f", {}, strict=True)]}]),
            ("/v1/responses", responses, [{"guided_regex": "a"}, {"text": {"format": wanted}}]),
            ("/v1/messages", chat, [{"output_format": wanted}]),
        ]:
            assert http.post(path, json=free).is_success
            for constraint in constraints:
                reply = http.post(path, json=free | constraint)
                assert reply.status_code == 400 and "on this vLLM" in reply.text, constraint


OFFLINE = """
import asyncio, json, sys
from vllm import LLM, EngineArgs, SamplingParams
from vllm.engine.protocol import StreamingInput
from vllm.sampling_params import BeamSearchParams, StructuredOutputsParams
sys.path.append("tests")
from parsers import Served, function
from vllm_guided_plugin._vllm.frontend.admission import _planned_turns

llm = LLM(sys.argv[1], load_format="dummy", enforce_eager=True, max_model_len=256)
outputs = StructuredOutputsParams(json={"const": True})
guided = SamplingParams(structured_outputs=outputs)
shown = SamplingParams(structured_outputs=outputs, extra_args={"guided_schema_in_prompt": True})
assert llm.generate("Go.", guided)[0].outputs[0].text == "true"
strict = [function("f", {"properties": {"a": {"type": "string"}}}, strict=True)]
assert Served("hermes", strict).plan.fidelity == "exact"

async def turns():
    yield StreamingInput("Go.", guided)

refusals = []
for attempt in (
    lambda: llm.beam_search([{"prompt": "Go."}], BeamSearchParams(2, 3, structured_outputs=outputs)),
    lambda: llm.chat([{"role": "user", "content": "Go."}], shown),
    lambda: EngineArgs(guided_decoding_mask_table=True),
    lambda: asyncio.run(anext(_planned_turns(None, turns(), guided))),
    lambda: Served("kimi_k3", strict, tool_choice="required"),
    lambda: Served("cohere_command3", strict),
    lambda: SamplingParams(guided_decoding=outputs),
):
    try:
        refusals.append(f"served: {attempt()}")
    except (ValueError, TypeError) as error:
        refusals.append(str(error))
print(json.dumps(refusals))
"""


def test_an_offline_llm_without_its_optional_features(tmp_path):
    names = "_build_beam_sampling_params enqueue_chat _initialize_kv_caches _update_request_as_session from_optional"
    names += " _k3_arguments_block _tool_definitions_to_schema_list _render_and_add_requests"
    environment = os.environ | vllm_with_renamed(tmp_path, *names.split()) | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    root, command = Path(__file__).parents[2], [sys.executable, "-c", OFFLINE, MODEL]
    done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    refusals = json.loads(next(line for line in done.stdout.splitlines() if line.startswith('["')))
    expected = ["beam search", "LLM.chat", "mask table", "streaming input", "'s tools", "'s tools", "guided_decoding"]
    assert all(word in text and "served" not in text for word, text in zip(expected, refusals, strict=True)), refusals


def test_a_server_whose_scheduler_goes_round_the_manager_does_not_start(tmp_path):
    (tmp_path / "ported.py").write_text("""
from vllm.v1.core.sched.async_scheduler import AsyncScheduler

class Ported(AsyncScheduler):
    def get_grammar_bitmask(self, scheduler_output):
        return None
""")
    environment = {"PYTHONPATH": str(tmp_path), "VLLM_WORKER_MULTIPROC_METHOD": "fork"}
    with (
        pytest.raises(AssertionError, match=r"cannot prove .* a Ported, does not ask the plugin's manager"),
        serve("--load-format", "dummy", "--scheduler-cls", "ported.Ported", **environment),
    ):
        pass
