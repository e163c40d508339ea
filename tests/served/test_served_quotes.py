"""Where each endpoint takes the source of its quotes from."""

import json

import pytest
import quotes_for_review
from servers import CHAT, MODEL, TEXT, body, texts
from support import STRING, record

SCHEMA = record(quotes={"type": "array", "items": STRING | {"x-guided-quote": True}, "minItems": 8, "maxItems": 8})
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
MESSAGES = [
    {"role": "system", "content": "The system's words."},
    {"role": "user", "content": [{"type": "text", "text": 'é"1'}]},
    {"role": "assistant", "content": "The model's words.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "2\n😀"},
]
FIELDS = {"guided_json": SCHEMA, "guided_whitespace_pattern": "", "max_tokens": 300}


def assert_quotes(outputs, *source):
    quotes = [quote for output in outputs for quote in json.loads(output)["quotes"]]
    assert all(any(quote in text for text in source) for quote in quotes), quotes
    assert all(any(quote in text for quote in quotes) for text in source), quotes


def test_chat_quotes_user_and_tool_messages_and_not_the_schema_that_is_shown(http):
    shown = {"guided_schema_in_prompt": True}
    assert_quotes(texts(http, CHAT, messages=MESSAGES, n=3, vllm_xargs=shown, **FIELDS), 'é"1', "2\n😀")
    assert_quotes(texts(http, CHAT, messages=MESSAGES, vllm_xargs={"guided_source": "xyz"}, **FIELDS), "xyz")


def test_a_source_is_cut_where_it_has_what_no_output_can_hold(http):
    request = body(TEXT, prompt="Go.", n=3, vllm_xargs={"guided_source": "a\ud800b\U00100000"}, **FIELDS)
    reply = http.post(TEXT, content=json.dumps(request), headers={"content-type": "application/json"})
    assert_quotes([choice["text"] for choice in reply.json()["choices"]], "a", "b")


def test_each_prompt_of_a_completion_is_its_own_source(http):
    first, second = texts(http, TEXT, prompt=["abc", "123"], **FIELDS)
    assert_quotes([first], "abc")
    assert_quotes([second], "123")


def test_responses_and_messages_quote_the_user_in_a_call(http):
    given = [{"role": "user", "content": "abc"}]
    tool = {"type": "function", "name": "f", "parameters": SCHEMA}
    fields = {"model": MODEL, "vllm_xargs": {"guided_finish": "close"}}
    request = {"input": given, "instructions": "XYZ", "tools": [tool], "tool_choice": {"type": "function", "name": "f"}}
    reply = http.post("/v1/responses", json=fields | request | {"max_output_tokens": 200})
    assert_quotes([reply.json()["output"][-1]["arguments"]], "abc")
    request = {"messages": given, "system": "XYZ", "tools": [{"name": "f", "input_schema": SCHEMA}], "max_tokens": 200}
    reply = http.post("/v1/messages", json=fields | request | {"tool_choice": {"type": "tool", "name": "f"}})
    assert_quotes([json.dumps(reply.json()["content"][-1]["input"])], "abc")


@pytest.mark.parametrize("stream", [False, True])
def test_with_no_source_or_a_prefill_that_is_no_quote_it_is_a_400(http, stream):
    reply = http.post(CHAT, json=body(CHAT, messages=MESSAGES[:1], stream=stream, **FIELDS))
    assert reply.status_code == 400 and "there is no text to quote" in reply.text
    options = {"guided_prefix": '{"quotes":["x'}
    reply = http.post(TEXT, json=body(TEXT, prompt="abc", stream=stream, vllm_xargs=options, **FIELDS))
    assert reply.status_code == 400 and "guided_prefix, line 1, column 13" in reply.text


def test_the_example_sets_a_careless_model_s_quotes_aside(http):
    accepted, for_review = quotes_for_review.main(str(http.base_url.join("/v1")))
    assert not accepted and list(for_review) == quotes_for_review.FIELDS
    assert all(quote in quotes_for_review.LETTER for quote in for_review.values())
