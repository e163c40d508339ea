import json

import pytest
from servers import CHAT, MODEL, body, choices
from support import assert_conforms, record

SCHEMA = record(
    n={"type": "number", "multipleOf": 5, "minimum": 1, "maximum": 99},
    t={"type": "array", "items": {"enum": ["a", "b", "c"]}, "uniqueItems": True, "minItems": 3},
)
UNENFORCEABLE = record(code={"type": "string", "pattern": "(?>a)", "maxLength": 2})
NAMED = {"type": "function", "function": {"name": "f"}}
COMPACT = {"guided_whitespace_pattern": ""}


def tool(schema, name="f", **more):
    return {"type": "function", "function": {"name": name, "parameters": schema, **more}}


def arguments(answers):
    return [call["function"]["arguments"] for answer in answers for call in answer["message"].get("tool_calls") or ()]


@pytest.mark.parametrize("strict", [{}, {"strict": True}])
@pytest.mark.parametrize("choice", ["required", NAMED])
def test_a_forced_call_is_enforced_with_or_without_strict(http, choice, strict):
    answers = choices(http, tools=[tool(SCHEMA, **strict)], tool_choice=choice, parallel_tool_calls=False, n=3)
    assert len(arguments(answers)) == 3
    assert_conforms(SCHEMA, arguments(answers))


def test_parallel_calls(http):
    answers = choices(http, tools=[tool(SCHEMA)], tool_choice="required", n=12, **COMPACT)
    finished = [answer for answer in answers if answer["finish_reason"] == "tool_calls"]
    assert len(arguments(finished)) > len(finished)
    assert_conforms(SCHEMA, arguments(finished))


def test_a_streamed_call(http):
    request = body(CHAT, tools=[tool(SCHEMA)], tool_choice=NAMED, stream=True)
    events = [json.loads(line[6:]) for line in http.post(CHAT, json=request).text.splitlines() if line[6:7] == "{"]
    calls = [call for event in events for call in event["choices"][0]["delta"].get("tool_calls") or ()]
    assert_conforms(SCHEMA, ["".join(call["function"].get("arguments") or "" for call in calls)])


def test_an_unenforceable_tool_is_refused_if_strict_and_reported_if_not(http):
    def post(**strict):
        tools = [tool(SCHEMA, "other", strict=True), tool(UNENFORCEABLE, **strict)]
        return http.post(CHAT, json=body(CHAT, tools=tools, tool_choice="required", parallel_tool_calls=False))

    refused, served = post(strict=True), post()
    assert refused.status_code == 400 and "tool 'f', #/properties/code/pattern" in refused.json()["error"]["message"]
    assert served.headers["x-guided-fidelity"] == "best_effort" and "tool 'f'" in served.headers["x-guided-dropped"]
    assert arguments(served.json()["choices"])


def test_tools_together_with_a_response_format(http):
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": record(answer={"const": "a"})}}
    fields = {"tools": [tool(SCHEMA, strict=True)], "response_format": wanted, "parallel_tool_calls": False}
    answers = choices(http, n=16, **fields, **COMPACT)
    contents = {answer["message"]["content"] for answer in answers if not answer["message"].get("tool_calls")}
    assert contents == {'{"answer":"a"}'}
    assert_conforms(SCHEMA, arguments(answers))


def test_choosing_a_built_in_tool_forces_no_function(http):
    built_in = {"type": "web_search_preview"}
    tools = [{"type": "function", "name": "f", "parameters": SCHEMA}, built_in]
    reply = http.post(
        "/v1/responses", json={"input": "Go.", "max_output_tokens": 9, "tools": tools, "tool_choice": built_in}
    )
    assert reply.status_code < 500 and '"function_call"' not in reply.text


def test_the_responses_and_messages_endpoints(http):
    fields = {
        "model": MODEL,
        "input": "Go.",
        "max_output_tokens": 500,
        "tool_choice": {"type": "function", "name": "f"},
    }
    reply = http.post(
        "/v1/responses", json=fields | {"tools": [{"type": "function", "name": "f", "parameters": SCHEMA}]}
    )
    assert_conforms(SCHEMA, [item["arguments"] for item in reply.json()["output"] if item["type"] == "function_call"])
    fields = {"tools": [{"name": "f", "input_schema": SCHEMA}], "tool_choice": {"type": "tool", "name": "f"}}
    content = http.post("/v1/messages", json=body(CHAT, **fields)).json()["content"]
    assert_conforms(SCHEMA, [json.dumps(block["input"]) for block in content if block["type"] == "tool_use"])
