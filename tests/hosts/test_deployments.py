"""Real servers under vLLM's ways of scaling out, and with the mask table on."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from servers import TEXT, body, choices, metric, serve, texts
from support import assert_conforms, record

SCHEMAS = [
    record(
        **{f"k{n}": {"type": "string", "maxLength": 9}},
        tags={"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True},
    )
    for n in range(12)
]


@pytest.fixture(scope="module", autouse=True)
def forked_workers():
    """So that each worker need not import vLLM again. `tests/served` has the default, which spawns them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "fork")
        yield


def outputs(http):
    """Under fixed seeds, with unconstrained requests in the same batches."""

    def one(number):
        constraint = {"guided_json": SCHEMAS[number]} if number < len(SCHEMAS) else {"max_tokens": 30}
        return texts(http, TEXT, seed=number, **constraint)[0]

    with ThreadPoolExecutor(16) as pool:
        running = pool.map(one, range(16))
        # Workers are patched at the first such request, between two steps of the others.
        [scored] = choices(http, TEXT, guided_choice=["11", "12", "21", "22"], vllm_xargs={"guided_scores": True})
        found = list(running)
    assert scored["guided_scores"][""].keys() == {"probability", "overridden", "labels"}
    for schema, text in zip(SCHEMAS, found, strict=False):
        assert_conforms(schema, [text])
    return found


@pytest.fixture(scope="module")
def dense():
    flags = "--load-format dummy --api-server-count 2 --data-parallel-size 2"
    with serve(*flags.split()) as http:
        return outputs(http), metric(http, "guided_requests_total"), metric(http, "guided_mask_cache_misses_total")


def test_two_front_ends_and_two_cores(dense):
    _, requests, misses = dense
    assert requests == len(SCHEMAS) + 1 and misses > 0


@pytest.mark.parametrize("parallel", ["--tensor-parallel-size 3", "--pipeline-parallel-size 2"])
def test_the_mask_table_gives_the_same_tokens_in_parallel_and_under_eviction(dense, parallel):
    flags = f"--load-format dummy {parallel} --async-scheduling --max-num-seqs 16"
    flags += " --guided-decoding-mask-table --guided-decoding-cache-mb 1"
    with serve(*flags.split()) as http:
        assert outputs(http) == dense[0]
        assert metric(http, "guided_mask_cache_flushes_total") > 0


BUGS = """
import os

# A compiled method cannot be replaced.
os.environ["VLLM_GUIDED_INTERPRETED"] = "1"

from vllm_guided_plugin.planning import routing
from vllm_guided_plugin.runtime import MaskCache

step, read = MaskCache.step, routing.read_language
MaskCache.step = lambda cache, *given: 1 / ("stepping" not in cache.plan.printed) and step(cache, *given)
routing.read_language = lambda constraint, *given: 1 / (constraint.source != "planning") and read(constraint, *given)
"""


def test_a_bug_of_ours_is_a_500_with_a_traceback_in_the_log(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BUGS)
    with serve("--load-format", "dummy", PYTHONPATH=str(tmp_path)) as http:
        for number, regex in enumerate(["planning", "stepping"], 1):
            reply = http.post(TEXT, json=body(TEXT, guided_regex=regex))
            assert reply.status_code == 500 and "ran into a bug" in reply.text
            assert http.log().count("ZeroDivisionError: division by zero") == number
        stream = http.post("/v1/responses", json={"input": "Go.", "guided_regex": "stepping", "stream": True})
        assert "event: response.failed" in stream.text and '"server_error"' in stream.text
        assert texts(http, TEXT, guided_regex="sound") == ["sound"]


def test_the_operator_s_settings_a_reasoning_parser_that_sees_no_end_and_shutting_down():
    flags = "--load-format dummy --reasoning-parser granite --guided-decoding-backend xgrammar"
    flags += " --guided-decoding-disable-any-whitespace"
    with serve(*flags.split()) as http:
        reply = http.post(TEXT, json=body(TEXT, guided_json=record(a={"const": "b"})))
        assert (reply.headers["x-guided-engine"], reply.json()["choices"][0]["text"]) == ("xgrammar", '{"a":"b"}')
        helpers = [p for p in psutil.Process(http.process.pid).children() if "planning.helper" in " ".join(p.cmdline())]
        http.process.terminate()
        assert helpers and not psutil.wait_procs(helpers, 60)[1]
