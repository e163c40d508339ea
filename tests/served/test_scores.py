"""`guided_scores` on each endpoint. The model is careless, so every spelling that the masks allow has its share."""

import json
import math

import pytest
from openai import OpenAI
from parsers import function
from servers import CHAT, MODEL, TEXT, body, choices, metric
from support import INTEGER, formatted, record

from vllm_guided_plugin.cli import main
from vllm_guided_plugin.limits import MOST_PASSES

SCORED = {"vllm_xargs": {"guided_scores": True}}
SCHEMA = record(n=INTEGER | {"minimum": 0, "maximum": 9}, unit={"enum": ["é", "k", 2.5, None]}, wet={"type": "boolean"})
LABELS = {"/n": [], "/unit": ["é", "k", "2.5", "null"], "/wet": ["true", "false"]}
COMPACT = {"structured_outputs": {"json": SCHEMA, "disable_any_whitespace": True}}


@pytest.fixture
def client(http):
    return OpenAI(base_url=str(http.base_url.join("/v1")), api_key="unused", http_client=http, max_retries=0)


def assert_scored(scores):
    assert {pointer: list(score.get("labels", ())) for pointer, score in scores.items()} == LABELS
    for score in scores.values():
        assert 0 < score["probability"] < 1 and 0.9 < score["overridden"] <= 1
        assert sum(score.get("labels", {"": 1}).values()) == pytest.approx(1)


def events(http, path, **fields):
    lines = http.post(path, json=body(path, stream=True, **fields)).raise_for_status().text.split("\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]


@pytest.mark.parametrize(
    ("path", "fields"), [(CHAT, {"logprobs": True}), (TEXT, {"logprobs": 0, "prompt": ["A", "B"]})]
)
def test_each_choice_has_its_own_scores_and_a_stream_sends_them_last(http, path, fields):
    fields = fields | SCORED | {"guided_regex": "[a-z]{1,9}", "n": 2}
    whole = choices(http, path, **fields)
    for choice in whole:
        logprobs = choice["logprobs"].get("token_logprobs") or [
            each["logprob"] for each in choice["logprobs"]["content"]
        ]
        assert choice["guided_scores"][""]["probability"] == pytest.approx(math.exp(sum(logprobs)), rel=1e-3)
    chunks = [choice for event in events(http, path, **fields) for choice in event["choices"]]
    assert all(("guided_scores" in chunk) == bool(chunk["finish_reason"]) for chunk in chunks)
    streamed = {chunk["index"]: chunk["guided_scores"] for chunk in chunks if chunk["finish_reason"]}
    assert streamed == {choice["index"]: choice["guided_scores"] for choice in whole}


def test_asking_changes_neither_the_output_nor_its_usage(http):
    plain, scored = (
        http.post(CHAT, json=body(CHAT, response_format=formatted(SCHEMA), **x)).json() for x in ({}, SCORED)
    )
    assert_scored(scored["choices"][0].pop("guided_scores"))
    assert (plain["choices"], plain["usage"]) == (scored["choices"], scored["usage"])


def test_calls_and_responses_through_the_openai_client(client):
    tool, common = function("f", SCHEMA, strict=True), {"model": MODEL, "extra_body": SCORED | {"seed": 0}}
    chat = common | {"messages": [{"role": "user", "content": "Go."}], "tools": [tool]}
    chat["tool_choice"] = {"type": "function", "function": {"name": "f"}}
    with client.chat.completions.stream(**chat) as stream:
        for completion in (client.chat.completions.create(**chat), stream.get_final_completion()):
            [call] = completion.choices[0].message.tool_calls
            assert_scored(call.guided_scores)
    wanted = {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}}
    assert_scored(client.responses.create(input="Go.", text=wanted, **common).guided_scores)
    tools, forced = [{"type": "function"} | tool["function"]], {"type": "function", "name": "f"}
    *_, last = client.responses.create(input="Go.", tools=tools, tool_choice=forced, stream=True, **common)
    assert_scored(last.response.output[-1].guided_scores)


def test_passes_are_only_for_labels_that_share_a_token_and_are_limited(http):
    def passes_for(labels):
        names = ("label_passes", "cut_outputs", "failures")
        before = [metric(http, f"guided_{name}_total") for name in names]
        [choice] = choices(http, TEXT, guided_choice=labels, **SCORED)
        passes, *others = (metric(http, f"guided_{name}_total") - n for name, n in zip(names, before, strict=True))
        assert others == [0, 0] and sum(choice["guided_scores"][""]["labels"].values()) == pytest.approx(1)
        return passes, "undecided" in choice["guided_scores"][""]

    assert passes_for(["yes", "no", "maybe"]) == (0, False)
    assert passes_for(["11", "12", "21", "22"]) == (1, False)
    assert passes_for([str(number) for number in range(1000, 3000)]) == (MOST_PASSES, True)


def test_a_cut_output_has_the_scores_of_its_whole_values(http):
    schema = record(a={"type": "boolean"}, b={"type": "string", "minLength": 900})
    outputs = {"json": schema, "disable_any_whitespace": True}
    [choice] = choices(http, structured_outputs=outputs, max_tokens=25, **SCORED)
    assert (choice["finish_reason"], list(choice["guided_scores"])) == ("length", ["/a"])


@pytest.mark.parametrize(
    ("path", "fields", "reason"),
    [
        (CHAT, SCORED, "nothing to score"),
        (CHAT, COMPACT | {"vllm_xargs": {"guided_scores": "yes"}}, "guided_scores"),
        ("/v1/messages", SCORED | {"output_format": {"type": "json_schema", "schema": SCHEMA}}, "this endpoint"),
    ],
)
def test_scores_that_cannot_be_given_are_refused(http, path, fields, reason):
    reply = http.post(path, json=body(CHAT, **fields))
    assert reply.status_code == 400 and reason in reply.text, reply.text


def test_diagnose_names_a_forced_field_and_its_remedy(http, tmp_path, capsys):
    schema = record(born={"type": "string", "format": "date"})
    (path := tmp_path / "request.json").write_text(json.dumps(body(CHAT, guided_json=schema, max_tokens=90, **SCORED)))
    main(["diagnose", str(path), "--url", str(http.base_url), "--api-key", "unused", "--json"])
    report = json.loads(capsys.readouterr().out)
    [doubt] = report["doubts"]
    assert (doubt["name"], doubt["pointer"], report["free"]["error"]) == ("output", "/born", None)
    assert "was forced" in doubt["description"] and 'format "date"' in doubt["remedy"]
