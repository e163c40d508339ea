"""What an operator sees: the log, the metrics, the marks on an output, and `vllm-guided diagnose`."""

import json
import re
import time
from pathlib import Path

import pytest
from openai import OpenAI
from servers import CHAT, MODEL, TEXT, body, metric, texts
from support import STRING, record

from vllm_guided_plugin.cli import main

SECRET = "hunter2"
STEERED = {"vllm_xargs": {"guided_finish": "close"}}
STORY = record(title=STRING, text=STRING)


def lines_about(http, request_id):
    return [line for line in http.log().splitlines() if request_id in line]


@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_is_one_line_of_the_log_without_the_user_s_text(http, stream):
    schema = record(code={"type": "string", "description": SECRET, "pattern": f"{SECRET}\n(?>a)"})
    request_id = f"refused-{stream}"
    reply = http.post(
        TEXT,
        json=body(TEXT, guided_json=schema, stream=stream, prompt=["a", "b"]),
        headers={"x-request-id": request_id},
    )
    assert reply.status_code == 400 and reply.headers["x-guided-request-id"] == request_id
    [line] = lines_about(http, request_id)
    assert "#/properties/code/pattern" in line and "atomic" in line
    made_up = http.post(CHAT, json=body(CHAT, guided_json={"$ref": f"#/{SECRET}"})).headers["x-guided-request-id"]
    assert len(lines_about(http, made_up)) == 1 and SECRET not in http.log()


@pytest.mark.parametrize("stream", [False, True])
def test_no_endpoint_logs_a_long_quoted_value(http, stream):
    wanted = {"format": {"type": "json_schema", "name": "x", "schema": {"$ref": f"#/{SECRET * 400}"}}}
    start = len(http.log())
    for path, fields in [
        (CHAT, body(CHAT, guided_json=wanted["format"]["schema"])),
        ("/v1/responses", {"input": "Go.", "text": wanted}),
        ("/v1/messages", body(CHAT, output_config=wanted)),
    ]:
        reply = http.post(path, json=fields | {"stream": stream})
        assert reply.status_code == 400 and SECRET in reply.text
        assert len(lines_about(http, reply.headers["x-guided-request-id"])) == 1
    assert SECRET not in http.log() and "Traceback" not in http.log()[start:]


# `x` is a stop token, and so is allowed only at the end.
DEAD_END = {"input": "Go.", "guided_regex": "7x!", "stop_token_ids": [104]}


def test_a_responses_stream_that_fails_ends_with_response_failed(server):
    client = OpenAI(base_url=str(server.base_url.join("/v1")), api_key="unused", max_retries=0)
    start = len(server.log())
    for background in (False, True):
        events = list(client.responses.create(model=MODEL, stream=True, background=background, extra_body=DEAD_END))
        assert [event.sequence_number for event in events] == list(range(len(events)))
        last = events[-1]
        assert (last.type, last.response.status) == ("response.failed", "failed")
        assert "cannot go on within its constraint" in last.response.error.message
    assert client.responses.retrieve(last.response.id).status == "failed"
    queued = client.responses.create(model=MODEL, background=True, extra_body=DEAD_END)
    for _ in range(600):
        if (stored := client.responses.retrieve(queued.id)).status != "queued":
            break
        time.sleep(0.1)
    assert stored.status == "failed" and stored.error == last.response.error
    assert server.post("/v1/responses", json=DEAD_END).status_code == 400
    assert "Traceback" not in server.log()[start:]


def test_each_salt_plans_for_itself_but_for_what_is_preloaded(server):
    def plans(salt, stream=False, **constraint):
        before = metric(server, "guided_plans_total")
        server.post(CHAT, json=body(CHAT, cache_salt=salt, stream=stream, **constraint)).raise_for_status()
        return metric(server, "guided_plans_total") - before

    asked = [("a", False), ("a", True), ("b", True), ("b", False), (None, False)]
    assert [plans(*each, guided_regex="a tenant's own") for each in asked] == [1, 0, 1, 0, 1]
    assert plans("a", guided_json={"enum": ["preloaded"]}) == 0


def test_a_dry_run_generates_nothing(server):
    before = metric(server, "vllm:prompt_tokens_total")
    for request in (body(CHAT, guided_regex="a", n=2), body(TEXT, prompt=["a", "b"]), body(TEXT, use_beam_search=True)):
        assert server.post("/v1/guided/explain", json=request).is_success
    assert metric(server, "vllm:prompt_tokens_total") == before


def test_a_failure_in_mid_output_is_one_line_of_the_log(http):
    http.post(TEXT, json=body(TEXT, guided_regex="7x", bad_words=["x"]), headers={"x-request-id": "failing"})
    [line] = [line for line in lines_about(http, "failing") if "ERROR" not in line]
    assert "at token 1" in line and "bad_words" in line


def test_the_dashboard_asks_only_for_what_the_server_has(http):
    texts(http, guided_regex="new for the dashboard")
    http.post(CHAT, json=body(CHAT, guided_regex="("))
    series = re.findall(r"^(guided_\w+)(?:\{(.*)\})? ", http.get("/metrics").text, re.M)
    labels = {(name, label) for name, pairs in series for label in ["", *re.findall(r'(\w+)="', pairs)]}
    dashboard = json.loads((Path(__file__).parents[2] / "examples/grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) > 10
    for query in queries:
        names, grouped = (
            re.findall(r"guided_\w+", query),
            re.findall(r"\w+", "".join(re.findall(r"by \((.*?)\)", query))),
        )
        assert names and {(name, label) for name in names for label in ["", *grouped]} <= labels, query
    for histogram in ("plan_duration", "first_mask", "step_mask"):
        assert metric(http, f"guided_{histogram}_seconds_count") > 0 < metric(http, f"guided_{histogram}_seconds_sum")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_steered", [False, True])
def test_a_steered_output_is_marked_on_every_api(http, stream, is_steered):
    schema = STORY if is_steered else {"enum": ["a"]}
    wanted = {"format": {"type": "json_schema", "name": "story", "schema": schema}}
    for path, fields in [
        (CHAT, body(CHAT, guided_json=schema, max_tokens=30)),
        (TEXT, body(TEXT, guided_json=schema, max_tokens=30)),
        ("/v1/responses", {"model": MODEL, "input": "Go.", "text": wanted, "max_output_tokens": 30}),
        ("/v1/messages", body(CHAT, output_config=wanted, max_tokens=30)),
    ]:
        reply = http.post(path, json=fields | STEERED | {"stream": stream})
        assert reply.is_success and ('"guided_close"' in reply.text) is is_steered, reply.text
        assert ("x-guided-steered" in reply.headers) is (is_steered and not stream)


def test_a_request_may_choose_best_effort_where_the_operator_allows_it(http):
    request = body(CHAT, guided_json={"type": "string", "pattern": "(?>a)", "maxLength": 2})
    assert http.post(CHAT, json=request).status_code == 400
    reply = http.post(CHAT, json=request | {"vllm_xargs": {"guided_unenforceable": "best_effort"}})
    assert reply.headers["x-guided-fidelity"] == "best_effort" and "#/pattern" in reply.headers["x-guided-dropped"]


@pytest.mark.parametrize("content", ["Go.", [{"type": "text", "text": "Go."}]])
def test_the_schema_can_be_put_into_the_prompt(http, content):
    schema = record(mood={"enum": ["up"], "description": "How the café's guests feel"})

    def prompt(**fields):
        request = body(CHAT, guided_json=schema, messages=[{"role": "user", "content": content}], return_token_ids=True)
        tokens = http.post(CHAT, json=request | fields).json()["prompt_token_ids"]
        return http.post("/detokenize", json={"model": MODEL, "tokens": tokens}).json()["prompt"]

    option = {"vllm_xargs": {"guided_schema_in_prompt": True}}
    assert "café's guests" in prompt(**option) and "guests" not in prompt()
    request = {"input": "Go.", "guided_json": schema}
    plain, shown = (
        http.post("/v1/responses", json=request | more).json()["usage"]["input_tokens"] for more in ({}, option)
    )
    assert shown > plain + 20


@pytest.mark.parametrize(
    "request_body",
    [
        body(CHAT, guided_json=record(a={"enum": [1]}), max_tokens=80, stream=True),
        body(TEXT, guided_regex="yes|no", max_tokens=5),
        {
            "input": "Go.",
            "max_output_tokens": 80,
            "text": {"format": {"type": "json_schema", "name": "x", "schema": {"enum": [1]}}},
        },
        body(CHAT, output_config={"format": {"type": "json_schema", "schema": {"enum": [1]}}}, max_tokens=9),
    ],
)
def test_diagnose_shows_where_the_free_output_leaves_the_constraint(http, request_body, tmp_path, capsys):
    (path := tmp_path / "request.json").write_bytes(
        b"\xef\xbb\xbf" + json.dumps(request_body, indent=1).replace("\n", "\r\n").encode()
    )
    arguments = ["diagnose", str(path), "--url", str(http.base_url.join("/v1/"))]
    assert main([*arguments, "--api-key", "unused"]) == 1
    printed = capsys.readouterr().out
    assert (
        "output at line" in printed and "allowed there:" in printed and "status" not in printed.partition("without")[0]
    )
    assert main(arguments) == 1 and "status 401" in capsys.readouterr().out
