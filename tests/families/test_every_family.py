"""What a client receives when a model writes a given text, for each family whose calls the plugin reads."""

import json
import re

import pytest
from call_formats import FAMILIES, all_written, written
from parsers import VLLM, function
from random_calls import assert_calls_come_back
from scripted_client import ENDPOINTS, MESSAGES, RefusedError, finished, rounded, scripted_server
from support import INTEGER, STRING, formatted, is_valid, record
from tokenizers_with_markers import tekken, with_every_marker

CITY = record(city=STRING | {"maxLength": 8})
TOOLS, OSLO = [function("weather", CITY)], ("weather", {"city": "Oslo"})
PARSERS = [name for name in FAMILIES if name != "qwen4" or VLLM >= (0, 36)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with scripted_server(with_every_marker(tmp_path_factory.mktemp("model")), "hermes") as client:
        yield client


@pytest.fixture(scope="module")
def mistral_server(tmp_path_factory):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    folder = tekken(tmp_path_factory.mktemp("model"))
    tokenizer = Tekkenizer.from_file(f"{folder}/tekken.json")

    def encode(text):
        parts = re.split(r"(\[(?:TOOL_CALLS|ARGS|/?THINK)\])", text)
        return [
            t
            for n, part in enumerate(parts)
            for t in ([tokenizer.get_special_token(part)] if n % 2 else tokenizer.encode(part, False, False))
        ]

    with scripted_server(folder, "mistral", "--tokenizer-mode", "mistral", encode=encode) as client:
        yield client


@pytest.fixture(params=PARSERS)
def client(request):
    return request.getfixturevalue("mistral_server" if request.param == "mistral" else "server").with_parser(
        request.param
    )


def test_random_calls_come_back_as_they_were_written(client):
    assert_calls_come_back(client, 12)


@pytest.mark.parametrize("client", ["hermes", "mistral", "qwen3_coder", "glm47", "gemma4", "pythonic"], indirect=True)
def test_a_doubt_is_scored_on_its_own_value_of_its_own_call(client):
    year, unit = STRING | {"pattern": "^[0-9]{4}$"}, {"enum": ["celsius", "kelvin"]}
    place = record(city=STRING, heights={"type": "array", "items": INTEGER})
    tools = [function("go", record(note=STRING, days=INTEGER, year=year, unit=unit, wet={"type": "boolean"}, to=place))]
    value = {"note": "é 😀", "days": 31, "year": "1993", "unit": "kelvin", "wet": True}
    value["to"] = {"city": "Oslo", "heights": [7, 8]}
    changes = [{"days": 35}, {"year": "May"}, {"unit": "celsius"}, {"to": {"city": "Oslo", "heights": [7, 9]}}]
    script, *rivals = (all_written(client.parser, [("go", value), ("go", value | each)]) for each in [{}, *changes])
    choice = client.scored(script, rivals, tools=tools)
    sure, unsure = ({"probability": probability, "overridden": 0} for probability in (1, 0.75))
    first = dict.fromkeys(["/note", "/days", "/year", "/to/city", "/to/heights/0", "/to/heights/1"], sure)
    first |= {"/unit": sure | {"celsius": 0, "kelvin": 1}, "/wet": sure | {"true": 1, "false": 0}}
    second = first | {"/days": unsure, "/to/heights/1": unsure, "/year": sure | {"overridden": 0.25}}
    second["/unit"] = unsure | {"celsius": 0.25, "kelvin": 0.75}
    assert [rounded(call["guided_scores"]) for call in choice["message"]["tool_calls"]] == [first, second]
    assert choice["guided_scores"] == {}


def test_prose_is_free_and_a_call_is_enforced_under_auto_without_strict(client):
    prose = "[See] {this}: a < b, or <b>bold</b>. "
    assert client.ask_both_ways(prose, tools=TOOLS) == finished(prose)
    assert client.headers["x-guided-fidelity"] == "exact"
    for wrong in (("forecast", {"city": "Oslo"}), ("weather", {"town": 7}), ("weather", {})):
        got = client.ask_both_ways(written(client.parser, *wrong), tools=TOOLS, max_tokens=80)
        assert not got.is_finished or all(name == "weather" and is_valid(CITY, value) for name, value in got.calls)


def test_tool_choice_none_bars_calls(client):
    text = written(client.parser, *OSLO)
    got = client.ask_both_ways(text, tools=TOOLS, tool_choice="none")
    assert got.is_finished and not got.calls and "Oslo" not in got.content


def test_beside_a_format_the_model_may_call_or_answer(client):
    answer = json.dumps({"name": "weather <tool_call> <function=go> </think>", "age": 3})
    fields = {"tools": TOOLS, "response_format": formatted(record(name=STRING, age=INTEGER))}
    assert client.ask_both_ways(answer, **fields) == client.ask_both_ways("\n\n" + answer, **fields) == finished(answer)
    assert client.ask_both_ways(written(client.parser, *OSLO), **fields) == finished(calls=[OSLO])
    assert client.ask_both_ways(answer, response_format=fields["response_format"]) == finished(answer)


def test_a_call_that_is_cut_is_not_finished(client):
    text = written(client.parser, *OSLO)
    assert not client.ask_both_ways(text, tools=TOOLS, stop=["slo"]).is_finished
    assert not client.ask_both_ways(text, tools=TOOLS, max_tokens=len(client.encode(text)) - 1).is_finished
    assert not any(
        client.ask(text, MESSAGES, stream, tools=TOOLS, stop_sequences=["slo"]).is_finished for stream in (False, True)
    )


@pytest.mark.parametrize(("path", "stream"), ENDPOINTS)
def test_prose_before_a_call_on_each_endpoint(server, path, stream):
    got = server.with_parser("qwen3_coder").ask(
        "I will look.\n\n" + written("qwen3_coder", *OSLO), path, stream, tools=TOOLS
    )
    assert got == finished("I will look.", [OSLO])


@pytest.mark.parametrize(
    ("parser", "text"),
    [
        ("qwen3_coder", "<function=NAME>\n<parameter=city>\nOslo\n</parameter>\n</function>"),
        ("llama3_json", '{"name":"NAME","parameters":{"city":"Oslo"}}'),
        ("llama3_json", '<|python_tag|>{"type": "function", "name": "NAME", "parameters": {"city": "Oslo"}}'),
        ("pythonic", '[NAME(city="Oslo")]'),
    ],
)
def test_another_spelling_of_a_call_is_read_and_does_not_escape(server, parser, text):
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "weather"}}]}
    fields = {
        "tools": [*TOOLS, function("wipe", CITY)],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": allowed},
    }
    client = server.with_parser(parser)
    assert client.ask_both_ways(text.replace("NAME", "weather"), **fields) == finished(calls=[OSLO])
    got = client.ask_both_ways(text.replace("NAME", "wipe"), max_tokens=60, **fields)
    assert {name for name, _ in got.calls} <= {"weather"}


def test_prose_may_hold_special_tokens(server):
    client, text = server.with_parser("hermes"), "a<|turn>b"
    assert client.ask_both_ways(text, tools=TOOLS) == finished("ab")
    assert client.ask_both_ways(text, tools=TOOLS, skip_special_tokens=False) == finished(text)


def test_a_parser_without_a_format_enforces_a_forced_call_and_refuses_a_strict_one(server):
    client, strict = server.with_parser("xlam"), [function("weather", CITY, strict=True)]
    assert client.ask_both_ways(written("xlam", *OSLO), tools=strict, tool_choice="required") == finished(calls=[OSLO])
    named = {"type": "function", "function": {"name": "weather"}}
    assert client.ask_both_ways('{"city": "Oslo"}', tools=TOOLS, tool_choice=named) == finished(calls=[OSLO])
    with pytest.raises(RefusedError, match=r"tool 'weather'.*cannot enforce"):
        client.ask("Hello.", tools=strict)
    assert client.ask("Hello.", tools=TOOLS) == finished("Hello.") and client.headers["x-guided-fidelity"] == "free"
