import json
import re
from concurrent.futures import ThreadPoolExecutor

import enum_with_fallback
import httpx
import pytest
from servers import CHAT, MODEL, TEXT, body, choices, metric, texts
from support import STRING, assert_conforms, record

KIND = {"enum": ["sedan", "SUV"]}
CAR = record(brand={"type": "string", "maxLength": 6}, kind=KIND)
IMPOSSIBLE = record(age={"type": "integer", "minimum": 5, "maximum": 1})
RECURSIVE = 'root ::= "(" root ")" | "x"'


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}


def test_a_pydantic_model_with_an_enum_is_served_on_the_engine_asked_for(http, capsys):
    enum_with_fallback.main(str(http.base_url.join("/v1")))
    assert re.findall("served by (.*?):", capsys.readouterr().out) == ["native", "outlines"]


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_every_spelling_of_a_constraint(http, path):
    for fields in [
        {"guided_json": CAR},
        {"guided_json": json.dumps(CAR), "response_format": schema_format(CAR)},
        {"structured_outputs": {"json": CAR}, "guided_decoding_backend": "xgrammar"},
        {"response_format": schema_format(CAR), "guided_regex": None},
    ]:
        assert_conforms(CAR, texts(http, path, n=2, **fields))
    assert re.fullmatch(r"\d{3}", *texts(http, path, guided_regex=r"\d{3}"))
    assert set(texts(http, path, guided_choice=["yes", "no"], n=6)) == {"yes", "no"}
    assert re.fullmatch(r"\(*x\)*", *texts(http, path, guided_grammar=RECURSIVE))
    closed = {"guided_finish": "close"}
    objects = texts(http, path, response_format={"type": "json_object"}, vllm_xargs=closed, max_tokens=12)
    assert_conforms({"type": "object"}, objects)


def test_batch_requests(http):
    conversations = [[{"role": "user", "content": "Go."}]] * 2
    fields = {"messages": conversations, "guided_choice": ["yes", "no"], "guided_decoding_backend": "xgrammar"}
    reply = http.post(f"{CHAT}/batch", json=body(CHAT, **fields))
    assert {choice["message"]["content"] for choice in reply.json()["choices"]} <= {"yes", "no"}
    assert reply.headers["x-guided-engine"] == "xgrammar"


def test_whitespace_options(http):
    schema = record(a=KIND)
    for fields in [
        {"structured_outputs": {"json": schema, "disable_any_whitespace": True}},
        {"structured_outputs": {"json": schema, "whitespace_pattern": ""}},
        {"response_format": schema_format(schema), "guided_whitespace_pattern": ""},
    ]:
        assert set(texts(http, n=4, **fields)) <= {'{"a":"sedan"}', '{"a":"SUV"}'}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", [CHAT, TEXT])
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"guided_json": IMPOSSIBLE}, "#/properties/age"),
        ({"guided_regex": "a(b"}, "line 1, column 2"),
        ({"guided_regex": 5}, "guided_regex"),
        ({"guided_choice": "yes"}, "guided_choice"),
        ({"guided_choice": []}, "choice"),
        ({"guided_jsno": CAR}, "guided_jsno"),
        ({"guided_json": CAR, "guided_regex": "a"}, "one constraint"),
        ({"structured_outputs": {"json": CAR}, "response_format": schema_format(KIND)}, "one constraint"),
        ({"guided_regex": "a", "guided_decoding_backend": "other"}, "guided_decoding_backend"),
        ({"guided_grammar": RECURSIVE, "guided_decoding_backend": "outlines:no-fallback"}, "recursive"),
        ({"vllm_xargs": {"guided_finnish": "close"}}, "unknown option"),
        ({"guided_json": CAR, "vllm_xargs": {"guided_finish": "close"}, "max_tokens": 3}, "shortest valid output"),
        ({"guided_regex": "a", "guided_decoding_backend": "lm-format-enforcer:no-fallback"}, "write"),
        ({"structured_outputs": "json"}, "expected an object"),
        ({"structured_outputs": ["json"]}, "expected an object"),
        ({"guided_regex": "a", "allowed_token_ids": [-(10**6)]}, "allowed_token_ids"),
        ({"guided_choice": ["a"], "use_beam_search": True}, "beam"),
        ({"structured_outputs": {"structural_tag": '{"format": {"type": "or"}}'}}, "elements is missing"),
    ],
)
def test_a_refusal_is_a_400_that_says_why(http, path, stream, fields, words):
    reply = http.post(path, json=body(path, stream=stream, **fields))
    assert reply.status_code == 400 and words in reply.text, reply.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_is_a_400_on_the_other_endpoints(http, stream):
    wanted = {"type": "json_schema", "name": "output", "schema": IMPOSSIBLE}
    for path, fields in [
        ("/v1/responses", {"model": MODEL, "input": "Go.", "text": {"format": wanted}}),
        ("/v1/messages", body(CHAT, output_config={"format": wanted})),
        ("/v1/messages", body(CHAT, output_format=wanted)),
    ]:
        reply = http.post(path, json=fields | {"stream": stream})
        assert reply.status_code == 400 and "age" in reply.text, reply.text
    assert (
        http.post("/v1/messages", json=body(CHAT, output_config={"format": {"type": "json_schema"}})).status_code == 400
    )


def test_a_client_cannot_bring_its_own_plan(http):
    assert texts(http, structured_outputs={"choice": ["a"], "_backend": "guided:[]"}) == ["a"]


def test_a_client_can_tell_how_an_output_ended(http):
    schema = record(title=STRING, kind=KIND)
    [closed] = choices(http, TEXT, guided_json=schema, max_tokens=20, vllm_xargs={"guided_finish": "close"})
    assert (closed["finish_reason"], closed["stop_reason"]) == ("stop", "guided_close")
    assert_conforms(schema, [closed["text"]])
    [untouched] = choices(http, TEXT, guided_json=KIND, vllm_xargs={"guided_finish": "close"})
    assert (untouched["finish_reason"], untouched["stop_reason"]) == ("stop", None)
    [cut] = choices(http, TEXT, guided_json=schema, stop=["title"])
    assert (cut["finish_reason"], cut["stop_reason"]) == ("length", "title")
    [whole] = choices(http, TEXT, guided_regex="ab(;c)?", stop=[";"], logit_bias={"43": 9})
    assert (whole["text"], whole["finish_reason"]) == ("ab", "stop")


def test_an_output_with_no_token_left_is_an_error_and_never_a_wrong_token(http):
    fields = {"guided_regex": "7x", "bad_words": ["x"]}
    reply = http.post(TEXT, json=body(TEXT, **fields))
    assert reply.status_code == 400 and "bad_words" in reply.text
    events = http.post(TEXT, json=body(TEXT, stream=True, **fields)).text
    assert "bad_words" in events and "".join(re.findall('"text":"(.*?)"', events)) in ("", "7")


def test_headers_name_the_engine_and_keep_users_text_as_text(http):
    schema = record(**{"é\r\nx-forged: 1": {"type": "string", "format": "regex", "maxLength": 2}})
    for stream in (False, True):
        headers = http.post(CHAT, json=body(CHAT, guided_json=schema, stream=stream, max_tokens=2)).headers
        assert (headers["x-guided-engine"], headers["x-guided-fidelity"]) == ("native", "narrowed")
        assert "subset" in headers["x-guided-narrowed"] and "x-forged" not in headers
    assert "x-guided-engine" not in http.post(CHAT, json=body(CHAT, max_tokens=1)).headers


def test_the_dry_run_is_behind_the_api_key(http):
    tools = [{"type": "function", "function": {"name": "f", "strict": True, "parameters": IMPOSSIBLE}}]
    request = body(CHAT, response_format=schema_format(CAR), tools=tools)
    report = http.post("/v1/guided/explain", json=request).json()
    assert report["output"] == report["tool f"] and report["tool f"]["refused"]["cause"] == "unsatisfiable"
    assert httpx.post(http.base_url.join("/v1/guided/explain"), json=request, trust_env=False).status_code == 401
    assert http.post("/v1/guided/explain", content="{").status_code == 400


def test_metrics_count_and_a_preloaded_constraint_is_not_planned_again(http):
    names = ['guided_requests_total{engine="native",fidelity="exact",kind="json"}', "guided_plans_total"]
    names += ['guided_refusals_total{reason="malformed"}', "guided_mask_cache_hits_total", "guided_mask_seconds_total"]
    http.post(CHAT, json=body(CHAT, guided_regex="("))
    before = [metric(http, name) for name in names]
    for _ in range(2):
        assert texts(http, guided_json={"enum": ["preloaded"]}) == ['"preloaded"']
    http.post(CHAT, json=body(CHAT, guided_regex="("))
    grown = [metric(http, name) - old for name, old in zip(names, before, strict=True)]
    assert grown[:3] == [2, 0, 1] and min(grown[3:]) > 0
    assert metric(http, 'guided_cache_bytes{cache="masks"}') > 0


def test_a_client_that_leaves_takes_its_planning_with_it(http):
    endless = "start: " + " ".join(f'"{n}"?' for n in range(40))
    restarts = metric(http, "guided_helper_restarts_total")
    with ThreadPoolExecutor(1) as pool:
        leaving = pool.submit(http.post, TEXT, json=body(TEXT, guided_grammar=endless), timeout=2)
        assert texts(http, guided_choice=["meanwhile"]) == ["meanwhile"]
        assert isinstance(leaving.exception(), httpx.TimeoutException)
    for _ in range(600):
        if metric(http, "guided_helper_restarts_total") > restarts:
            break
    else:
        raise AssertionError("the work went on")


TRUE = {"type": "json_schema", "name": "x", "schema": {"const": True}}


@pytest.mark.parametrize("path", [CHAT, TEXT, "/v1/responses", "/v1/messages"])
@pytest.mark.parametrize(
    ("fields", "is_json"),
    [
        ({"regex": "true"}, False),
        ({"ebnf": 'root ::= "true"'}, False),
        ({"format": {"const": True}}, True),
        ({"nvext": {"guided_json": {"const": True}}}, True),
        ({"extra_body": {"structured_outputs": {"choice": ["true"]}}}, False),
        ({"extra_body": {"nvext": {"guided_regex": "true"}}}, False),
        ({"response_format": {"type": "json_object", "json_schema": {"name": "x", "schema": {"const": True}}}}, True),
        ({"response_format": {"type": "json_schema", "json_schema": TRUE}}, True),
        ({"text": {"format": TRUE}}, True),
        ({"output_config": {"format": TRUE}}, True),
        ({"output_format": TRUE}, True),
    ],
)
def test_no_spelling_is_ignored_on_any_endpoint(server, path, fields, is_json):
    request = {"input": "Go.", "max_output_tokens": 9} if path == "/v1/responses" else body(path, max_tokens=9)
    reply = server.post(path, json=request | fields)
    if path == "/v1/messages" and not is_json:
        assert reply.status_code == 400 and "output_config" in reply.text
    else:
        assert re.findall(r'"(?:text|content)":"(.*?)"', reply.text) == ["true"]


def test_a_strict_beside_its_function_counts_and_completions_refuse_it(http):
    odd = {"type": "object", "properties": {"a": {"type": "string", "pattern": "(?>a)"}}}
    tools = [{"type": "function", "strict": True, "function": {"name": "f", "parameters": odd}}]
    assert "#/properties/a/pattern" in http.post(CHAT, json=body(CHAT, tools=tools)).json()["error"]["message"]
    assert "/v1/chat/completions" in http.post(TEXT, json=body(TEXT, tools=tools)).json()["error"]["message"]
