"""Gemma 4 reasons in a channel of special tokens, which its prompt does not open."""

import json

import pytest
from call_formats import written
from parsers import function
from scripted_client import ENDPOINTS, finished, scripted_server
from support import STRING, formatted, is_valid, record
from tokenizers_with_markers import with_every_marker

CITY = record(city=STRING | {"maxLength": 8})
TOOLS, OSLO, ANSWER = [function("weather", CITY)], ("weather", {"city": "Oslo"}), '{"city": "Oslo"}'
THOUGHT, THINKING = "<|channel>thought\nHm.<channel|>", {"chat_template_kwargs": {"enable_thinking": True}}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = with_every_marker(tmp_path_factory.mktemp("model"))
    with scripted_server(folder, "gemma4", "--reasoning-parser", "gemma4") as client:
        yield client


@pytest.mark.parametrize(("path", "stream"), ENDPOINTS)
@pytest.mark.parametrize(("thought", "reasoning"), [(THOUGHT, "Hm."), ("", "")])
def test_an_answer_or_a_call_with_or_without_reasoning(client, path, stream, thought, reasoning):
    def ask(text, **fields):
        return client.ask(thought + text, path, stream, tools=TOOLS, **THINKING, **fields)

    assert ask(ANSWER, response_format=formatted(CITY)) == finished(ANSWER, reasoning=reasoning)
    assert ask("Hello.") == finished("Hello.", reasoning=reasoning)
    for fields in ({}, {"tool_choice": "required"}, {"response_format": formatted(CITY)}):
        assert ask(written("gemma4", *OSLO), **fields) == finished(calls=[OSLO], reasoning=reasoning)


def test_prose_cannot_come_before_the_format(client):
    got = client.ask_both_ways("Here: " + THOUGHT + ANSWER, response_format=formatted(CITY), **THINKING)
    assert not got.is_finished or is_valid(CITY, json.loads(got.content))
