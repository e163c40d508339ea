"""What stock vLLM serves is served with the plugin, and unconstrained traffic cannot tell the two apart."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import CHAT, TEXT, body, choices, leave_in_mid_stream, metric, serve, texts, wait_until_idle
from support import MODEL, assert_conforms, record

SCHEMA = record(a={"enum": ["x", "y"]}, b={"type": "boolean"})
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
UNCONSTRAINED = [
    {},
    {"n": 3},
    {"stop": ["e"]},
    {"ignore_eos": True, "min_tokens": 5, "logprobs": True},
    {"bad_words": ["the"], "logit_bias": {"2": 100}, "min_tokens": 3},
    {"allowed_token_ids": [40, 41, 42]},
    {"allowed_token_ids": [-1]},
    {"max_tokens": 10**6},
    {"response_format": {"type": "text"}},
    {"tools": TOOLS, "tool_choice": "none"},
    {"tools": TOOLS, "tool_choice": "auto"},
    {"vllm_xargs": {"someone_else_s": 1}},
]


def observe(http):
    """The status and the tokens of each request, and how the engine says that requests ended."""
    reasons = ["stop", "length", "abort", "error"]
    endings = {reason: f'vllm:request_success_total{{engine="0",finished_reason="{reason}"' for reason in reasons}
    before = {reason: metric(http, name) for reason, name in endings.items()}

    def send(path, stream, seed, fields):
        request = body(path, seed=seed, max_tokens=12, stream=stream, return_token_ids=True) | fields
        reply = http.post(path, json=request)
        events = re.findall(r"^data: (\{.*)", reply.text, re.M) if stream else [reply.text]
        outputs = {}
        for choice in (choice for event in events for choice in json.loads(event).get("choices", ())):
            tokens, _ = outputs.get(choice["index"], ([], None))
            outputs[choice["index"]] = tokens + (choice.get("token_ids") or []), choice["finish_reason"]
        return reply.status_code, outputs

    with ThreadPoolExecutor(8) as pool:
        leaving = [pool.submit(leave_in_mid_stream, http, n=n, ignore_eos=True, max_tokens=1000) for n in (1, 2, 3)]
        requests = [
            (p, s, *numbered) for p in (CHAT, TEXT) for s in (False, True) for numbered in enumerate(UNCONSTRAINED)
        ]
        replies = list(pool.map(lambda request: send(*request), requests))
    assert not any(left.exception() for left in leaving)
    wait_until_idle(http)
    return replies, {reason: metric(http, name) - before[reason] for reason, name in endings.items()}


def test_unconstrained_traffic_with_disconnects_is_the_same_as_on_stock_vllm(http):
    flags = "--load-format dummy --enable-auto-tool-choice --tool-call-parser hermes"
    with serve(*flags.split(), VLLM_PLUGINS="guided_no_gpu") as stock:
        assert stock.post("/v1/guided/explain", json={}).status_code == 404
        replies, endings = observe(stock)
    assert {status for status, _ in replies} == {200, 400} and endings["length"] and endings["stop"]
    our_replies, our_endings = observe(http)
    assert our_replies == replies
    assert our_endings == endings


def test_with_ignore_eos_an_output_ends_where_its_constraint_does(http):
    for choice in choices(http, TEXT, guided_json=SCHEMA, ignore_eos=True, n=2):
        assert choice["finish_reason"] == "stop"
        assert_conforms(SCHEMA, [choice["text"]])
    wants_eos = {"ignore_eos": True, "logit_bias": {"2": 100}}
    assert texts(http, TEXT, guided_choice=["1", "123"], **wants_eos) == ["123"]
    [endless] = choices(http, TEXT, guided_regex="[0-9]+", max_tokens=9, **wants_eos)
    assert (len(endless["text"]), endless["finish_reason"]) == (9, "length")


def test_min_tokens_gives_way_where_the_constraint_ends(http):
    assert set(texts(http, guided_choice=["1", "123"], min_tokens=50, n=4)) == {"123"}


def test_a_prefill_node_s_one_token_is_not_refused_under_close(http):
    fields = {"kv_transfer_params": {"do_remote_decode": True}, "vllm_xargs": {"guided_finish": "close"}}
    [choice] = choices(http, guided_json=SCHEMA, max_tokens=1, **fields)
    assert (choice["finish_reason"], choice["stop_reason"]) == ("length", None)


@pytest.mark.parametrize(
    "schema",
    [
        record(n={"type": "integer", "minimum": -9223372036854776000, "maximum": 2**64}),
        SCHEMA | {"examples": [10**30]},
        SCHEMA | {"description": "half of a pair: \ud83d"},
    ],
)
def test_a_schema_that_messagepack_cannot_carry(http, schema):
    wanted = {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
    as_text = json.dumps(schema, ensure_ascii=False)
    for fields in ({"response_format": wanted}, {"guided_json": schema}, {"structured_outputs": {"json": as_text}}):
        request = json.dumps(body(TEXT, **fields))
        reply = http.post(TEXT, content=request, headers={"content-type": "application/json"})
        assert reply.status_code == 200, reply.text
        assert_conforms(schema, [reply.json()["choices"][0]["text"]])


def test_vllm_bench_serve_with_a_response_format(http):
    wanted = {"response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}}}
    flags = f"--model {MODEL} --base-url {str(http.base_url).rstrip('/')} --num-prompts 8 --ignore-eos"
    flags += " --dataset-name random --random-input-len 16 --random-output-len 64"
    command = [Path(sys.executable).with_name("vllm"), "bench", "serve", *flags.split()]
    command += ["--extra-body", json.dumps(wanted), "--header", "Authorization=Bearer unused"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert re.search(r"Successful requests: +8\b", printed), printed
