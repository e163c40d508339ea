"""What coding agents and other servers' clients send."""

import json
import re

import pytest
from openai import OpenAI
from parsers import VLLM
from servers import CHAT, MODEL, body, choices, texts
from support import assert_conforms, record

SCHEMA = record(unit={"enum": ["c", "f"]})
PATTERN = r'say "[a-zé😀]{3}"\n[0-9]{2}'
GRAMMARS = [{"syntax": "regex", "definition": PATTERN}, {"syntax": "lark", "definition": f"start: /{PATTERN}/"}]


@pytest.fixture
def client(http):
    return OpenAI(base_url=str(http.base_url.join("/v1")), api_key="unused", max_retries=0)


def respond(client, **fields):
    return client.responses.create(model=MODEL, input="Go.", max_output_tokens=300, parallel_tool_calls=False, **fields)


def test_allowed_tools_on_both_endpoints(http, client):
    functions = [{"name": name, "parameters": SCHEMA} for name in "abcd"]
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "c"}]}
    for _ in range(3):
        response = respond(client, tools=[{"type": "function", **each} for each in functions], tool_choice=allowed)
        assert [item.name for item in response.output] == ["c"] and response.tool_choice.model_dump() == allowed
    tools = [{"type": "function", "function": each} for each in functions]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": tools[1:3]}}
    answers = choices(http, tools=tools, tool_choice=choice, parallel_tool_calls=False, n=12)
    assert {answer["message"]["tool_calls"][0]["function"]["name"] for answer in answers} == {"b", "c"}
    reply = http.post(CHAT, json=body(CHAT, tools=tools[:2], tool_choice=choice))
    assert reply.status_code == 400 and "'c', which is not among the tools" in reply.text


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_a_custom_tool_on_responses(client, grammar):
    fields = {"tools": [{"type": "custom", "name": "f", "format": {"type": "grammar", **grammar}}]}
    [call] = respond(client, tool_choice={"type": "custom", "name": "f"}, **fields).output
    assert call.type == "custom_tool_call" and re.fullmatch(PATTERN, call.input)
    events = list(respond(client, tool_choice="required", stream=True, **fields))
    streamed = "".join(event.delta for event in events if event.type == "response.custom_tool_call_input.delta")
    assert re.fullmatch(PATTERN, streamed) and streamed == events[-1].response.output[0].input


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_a_custom_tool_on_chat(client, grammar):
    tool = {"type": "custom", "custom": {"name": "f", "format": {"type": "grammar", "grammar": grammar}}}
    fields = body(CHAT, tools=[tool], tool_choice={"type": "custom", "custom": {"name": "f"}})
    message = client.chat.completions.create(**fields).choices[0].message
    [call] = message.tool_calls
    assert call.type == "custom" and call.custom.name == "f" and re.fullmatch(PATTERN, call.custom.input)
    fields["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "Done."}]
    chunks = [chunk.model_dump(warnings=False) for chunk in client.chat.completions.create(**fields, stream=True)]
    calls = [call for chunk in chunks for call in chunk["choices"][0]["delta"]["tool_calls"] or ()]
    assert (calls[0]["type"], calls[0]["custom"]["name"]) == ("custom", "f")
    assert re.fullmatch(PATTERN, "".join(call["custom"]["input"] for call in calls))


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "Tools.", "tools": list(tools)}


def test_allowed_tools_can_name_a_function_in_a_namespace(http, client):
    read, write, ping = ({"type": "function", "name": name, "parameters": SCHEMA} for name in ("read", "write", "ping"))
    tools = [namespace("files", read, write), namespace("mail", read), ping]

    def choice(**wanted):
        return {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function"} | wanted]}

    for wanted, expected in [
        ({"name": "read", "namespace": "mail"}, ("mail", "read")),
        ({"name": "files__read"}, ("files", "read")),
        ({"name": "write"}, ("files", "write")),
        ({"type": "namespace", "name": "mail"}, ("mail", "read")),
    ]:
        for _ in range(3):
            [call] = respond(client, tools=tools, tool_choice=choice(**wanted)).output
            assert (call.namespace, call.name) == expected
            assert_conforms(SCHEMA, [call.arguments])
    reply = http.post("/v1/responses", json={"input": "Go.", "tools": tools, "tool_choice": choice(name="read")})
    assert reply.status_code == 400 and "several namespaces" in reply.text


@pytest.mark.skipif(VLLM < (0, 36), reason="an older vLLM does not offer these to the model")
def test_a_custom_tool_in_a_namespace_keeps_its_grammar(http, client):
    tools = [namespace("shell", {"type": "custom", "name": "say", "format": {"type": "grammar", **GRAMMARS[0]}})]
    [call] = respond(client, tools=tools, tool_choice="required").output
    assert (call.type, call.namespace) == ("custom_tool_call", "shell") and re.fullmatch(PATTERN, call.input)
    reports = http.post("/v1/guided/explain", json={"input": "Go.", "tools": tools}).json()
    assert {name: report["fidelity"] for name, report in reports.items()} == {"tool shell__say": "exact"}


def test_a_wrong_grammar_names_its_tool_and_line(http):
    tool = {
        "type": "custom",
        "name": "patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "a'},
    }
    reply = http.post("/v1/responses", json={"input": "Go.", "tools": [tool]})
    assert reply.status_code == 400 and "tool 'patch', line 1" in reply.text


def test_the_spellings_of_llama_cpp_s_clients(http):
    for fields in (
        {"response_format": {"type": "json_object", "schema": SCHEMA}},
        {"json_schema": SCHEMA, "grammar": ""},
    ):
        assert_conforms(SCHEMA, texts(http, **fields))
    assert texts(http, grammar='root ::= "yes"') == ["yes"]
    wanted = {"format": {"type": "json_object", "schema": SCHEMA}}
    output = http.post("/v1/responses", json={"input": "Go.", "text": wanted}).json()["output"]
    assert_conforms(SCHEMA, [output[0]["content"][0]["text"]])


def test_functions_are_refused_with_the_spelling_that_works(http):
    reply = http.post(
        CHAT, json=body(CHAT, functions=[{"name": "f", "parameters": SCHEMA}], function_call={"name": "f"})
    )
    assert reply.status_code == 400 and '"tool_choice"' in json.loads(reply.text)["error"]["message"]


def test_the_dry_run_says_which_arguments_are_free(http):
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in "ab"]

    def fidelities(**fields):
        reports = http.post("/v1/guided/explain", json=body(CHAT, tools=tools, **fields)).json()
        return {name: report["fidelity"] for name, report in reports.items()}

    assert fidelities(tool_choice="none") == {"output": "exact", "tool a": "free", "tool b": "free"}
    assert fidelities() == fidelities(tool_choice="required") == {"tool a": "exact", "tool b": "exact"}
    assert fidelities(guided_regex="a") == {"output": "exact", "tool a": "exact", "tool b": "exact"}


def test_the_dry_run_takes_a_constraint_by_itself(http):
    wanted = {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}}
    for fields in ({"guided_regex": "a"}, {"text": wanted}, {"output_config": wanted}):
        assert http.post("/v1/guided/explain", json=fields).json()["output"]["fidelity"] == "exact"
