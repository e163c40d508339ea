"""Calls, reasoning, prefills and stop strings on Qwen3's own tokenizer and chat template."""

import json

import pytest
from call_formats import written
from parsers import function
from random_calls import assert_calls_come_back
from scripted_client import ENDPOINTS, RefusedError, finished, rounded, scripted_server
from servers import CHAT, TEXT, metric
from support import STRING, formatted, is_valid, record
from tokenizers_with_markers import real

CITY = record(city=STRING | {"maxLength": 20})
TOOLS, OSLO, ANSWER = [function("weather", CITY)], ("weather", {"city": "Oslo"}), '{"city": "Oslo"}'
THOUGHT, GO = "<think>\nHm.\n</think>\n\n", {"role": "user", "content": "Go."}
QUICK, JSON = {"chat_template_kwargs": {"enable_thinking": False}}, {"response_format": formatted(CITY)}
YES_OR_NO = {"structured_outputs": {"choice": ["yes", "no"]}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return real("qwen3", tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def client(folder):
    with scripted_server(folder, "hermes", "--reasoning-parser", "qwen3") as client:
        yield client


def prefilled(text):
    messages = [GO, {"role": "assistant", "content": text}]
    return {"messages": messages, "continue_final_message": True, "add_generation_prompt": False}


def test_random_calls_as_the_chat_template_writes_them(client, folder):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)

    def write(_, calls):
        turn = {"role": "assistant", "content": "", "reasoning_content": "Hm."}
        turn["tool_calls"] = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
        text = tokenizer.apply_chat_template([GO, turn], tokenize=False)
        return text.partition("<|im_start|>assistant\n")[2].removesuffix("<|im_end|>\n")

    assert_calls_come_back(client, 18, write)


@pytest.mark.parametrize("before", [THOUGHT, ""])
@pytest.mark.parametrize("tools", [{}, {"tools": TOOLS}])
def test_only_the_answer_is_scored(client, before, tools):
    rivals = [before + '{"city": "Rome"}', *["<think>\nNo."] * bool(before)]
    choice = client.scored(before + ANSWER, rivals, **JSON, **tools)
    assert rounded(choice["guided_scores"]) == {"/city": {"probability": 0.75, "overridden": 0}}


def test_a_choice_beside_tools_has_its_labels_given_that_no_tool_is_called(client):
    choice = client.scored("yes", ["no", "<tool_call>"], tools=TOOLS, **YES_OR_NO, **QUICK)
    assert choice["guided_scores"][""]["labels"] == pytest.approx({"yes": 0.75, "no": 0.25}, abs=0.01)


def test_the_values_of_a_prefill_are_not_scored(client):
    wanted, start = formatted(record(a=STRING, b=STRING)), prefilled('{"a": "x", "b": "Os')
    choice = client.scored('lo"}', ['aka"}'], response_format=wanted, **start)
    assert rounded(choice["guided_scores"]) == {"/b": {"probability": 0.75, "overridden": 0}}


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_a_loop_is_cut_or_led_out_of_and_counted(client, path):
    def counts():
        return [metric(client.http, f"guided_{name}_outputs_total") for name in ("cut", "looping", "closed")]

    schema, script = record(tags={"type": "array", "items": STRING}, n={"const": 1}), '{"tags": [' + '"a", "b", ' * 50
    fields, before = {"response_format": formatted(schema), "max_tokens": 200}, counts()
    detection = {"repetition_detection": {"max_pattern_size": 10, "min_count": 3}}
    assert not client.ask(script, path, **fields).is_finished
    assert not client.ask(script, path, **fields, **detection).is_finished
    got = client.ask(script, path, **fields, **detection, vllm_xargs={"guided_finish": "close"})
    assert got.is_finished and client.headers["x-guided-steered"] == "true"
    assert json.loads(got.content) in [{"tags": (["a", "b"] * 4)[:count], "n": 1} for count in (6, 7, 8)]
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 3, 1]


def test_random_calls_in_xml(client):
    assert_calls_come_back(client.with_parser("qwen3_coder"), 12, **QUICK)


@pytest.mark.parametrize(("path", "stream"), ENDPOINTS)
def test_the_model_may_reason_first_or_answer_at_once(client, path, stream):
    answer = '{"city": "a </think> b"}'
    assert client.ask(THOUGHT + answer, path, stream, **JSON) == finished(answer, reasoning="Hm.")
    assert client.ask(answer, path, stream, **JSON) == finished(answer)
    got = client.ask(THOUGHT + "One moment.\n" + written("hermes", *OSLO), path, stream, tools=TOOLS)
    assert got == finished("One moment.", [OSLO], "Hm.")


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_nothing_else_comes_before_the_answer(client, path):
    assert client.ask_both_ways("Well, yes", path, **YES_OR_NO).content in ("yes", "no")


def test_a_blank_line_after_reasoning_is_not_part_of_the_answer(client):
    assert client.ask_both_ways(THOUGHT + "no", **YES_OR_NO) == finished("no", reasoning="Hm.")
    assert client.ask_both_ways(THOUGHT + "\t12", guided_regex=r"\t\d+") == finished("\t12", reasoning="Hm.")


def test_hidden_reasoning_leaves_the_answer(client):
    assert client.ask_both_ways(THOUGHT + ANSWER, include_reasoning=False, **JSON) == finished(ANSWER)


def test_an_output_that_stops_while_it_reasons_is_not_finished(client):
    assert not client.ask_both_ways("<think>\nHm.", **JSON).is_finished


def test_under_a_thinking_budget_a_call_comes_only_after_reasoning_has_been_closed(client):
    """vLLM would go on counting, and put `</think>` into the call."""
    xml, text = client.with_parser("qwen3_coder"), written("qwen3_coder", *OSLO)
    assert xml.ask_both_ways("<think>\nHm.\n" + text, tools=TOOLS).calls == [OSLO]
    assert not xml.ask_both_ways("<think>\nHm.\n" + text, tools=TOOLS, thinking_token_budget=8).calls
    assert xml.ask_both_ways(THOUGHT + text, tools=TOOLS, thinking_token_budget=8).calls == [OSLO]


def test_a_stop_string_finishes_only_an_output_that_is_whole(client):
    fields = {"guided_regex": r"\d{3}(;\d{3})*", "stop": [";", "9"]}
    assert client.ask_both_ways(THOUGHT + "123;456", **fields) == finished("123", reasoning="Hm.")
    assert not client.ask_both_ways(THOUGHT + "129", **fields).is_finished
    assert client.ask_both_ways(THOUGHT + "Hello. More", tools=TOOLS, stop=["."], **QUICK).is_finished


@pytest.mark.parametrize("cut", range(1, len(ANSWER) + 1, 3))
def test_a_prefill_is_continued(client, cut):
    assert client.ask_both_ways(ANSWER[cut:], **JSON, **prefilled(ANSWER[:cut])) == finished(ANSWER[cut:])
    options = {"vllm_xargs": {"guided_prefix": ANSWER[:cut]}}
    assert client.ask(ANSWER[cut:], TEXT, **JSON, **options) == finished(ANSWER[cut:])
    # A model that would start again cannot.
    again = client.ask(ANSWER, **JSON, **prefilled(ANSWER[:cut]))
    assert not again.is_finished or is_valid(CITY, json.loads(ANSWER[:cut] + again.content))


def test_a_prefill_may_hold_reasoning_or_prose_before_what_it_continues(client):
    for start in (THOUGHT, THOUGHT.removeprefix("<think>")):
        assert client.ask_both_ways('slo"}', **JSON, **prefilled(start + '{"city": "O')) == finished('slo"}')
    start, _, rest = written("hermes", *OSLO).partition("slo")
    forced = {"tools": TOOLS, "tool_choice": "required"}
    assert client.ask_both_ways("slo" + rest, **forced, **prefilled("Let me look.\n" + start)) == finished(calls=[OSLO])
    assert client.ask_both_ways(start + "slo" + rest, **forced, **prefilled("<plan>Look.</plan>")).calls == [OSLO]


def test_what_follows_a_prefill_is_never_taken_for_reasoning(client):
    assert client.ask_both_ways("\nb", guided_regex="a\nb", **prefilled("a")) == finished("\nb")
    xml, rest = client.with_parser("qwen3_coder"), "lo\n</parameter>\n</function>"
    assert xml.ask_both_ways(rest, tools=TOOLS, **prefilled("<function=weather>\n<parameter=city>\nOs")).calls == [OSLO]


def test_a_batch_is_read_as_its_requests_are(client):
    answer = '{"city": "a<function=b"}'
    for script, fields, content in [(THOUGHT + "yes", YES_OR_NO, "yes"), (answer, JSON, answer)]:
        options = {"vllm_xargs": {"script": json.dumps(client.encode(script))}}
        reply = client.http.post(f"{CHAT}/batch", json={"messages": [[GO], [GO]]} | fields | options)
        assert [choice["message"]["content"] for choice in reply.json()["choices"]] == [content] * 2


def test_a_call_may_end_with_a_stop_token(client):
    fields = {"tools": TOOLS, "stop_token_ids": client.encode("</tool_call>")}
    assert client.ask_both_ways(THOUGHT + written("hermes", *OSLO), **fields).calls == [OSLO]


def test_prose_may_open_with_reasoning_that_the_parser_takes_to_be_over(client):
    assert client.ask_both_ways(THOUGHT + "Hello.", tools=TOOLS, **QUICK) == finished("Hello.", reasoning="Hm.")


def test_a_prefill_of_prose_starts_the_constraint_afresh(client):
    assert client.ask_both_ways(ANSWER, **JSON, **prefilled("Here it is:")) == finished(ANSWER)
    for prose in ("Answer:", "A good answer is "):
        assert client.ask_both_ways("B", guided_choice=["A", "B"], **prefilled(prose)) == finished("B")


def test_a_prefill_that_leaves_the_constraint_is_refused_with_the_place(client):
    with pytest.raises(RefusedError, match="prefill, line 1, column 10"):
        client.ask("", **JSON, **prefilled('{"city": 7'))
    with pytest.raises(RefusedError, match="guided_prefix, line 1, column 1"):
        client.ask("", TEXT, **JSON, vllm_xargs={"guided_prefix": "Here"})


def test_a_call_that_a_prefill_leaves_open_comes_back_whole(client):
    start, _, rest = written("hermes", *OSLO).partition("slo")
    assert client.ask_both_ways("slo" + rest, tools=TOOLS, **prefilled(start)) == finished(calls=[OSLO])
