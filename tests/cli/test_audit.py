import json

import pytest
from support import INTEGER, record

UNIQUE = {"type": "array", "items": INTEGER, "uniqueItems": True}
TOOL = {"type": "function", "function": {"name": "f", "parameters": record(a={"pattern": "(?>a)"})}}
CHAT = {"messages": [{"role": "user", "content": "one\u2028line"}]}
LINES = [
    {"custom_id": "1", "url": "/v1/chat/completions", "body": CHAT | {"guided_json": UNIQUE}},
    CHAT,
    None,
    CHAT | {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": UNIQUE}}},
    {"request": {"prompt": "a", "guided_regex": r"(\w+)=\1"}},
    {"input": "a", "text": {"format": {"type": "json_schema", "schema": {"name": "string"}}}},
    CHAT | {"tools": [TOOL]},
    CHAT | {"tools": [TOOL], "tool_choice": "required"},
]


def saved(lines, windows=False):
    text = "".join(
        (line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) if line else " ") + "\n"
        for line in lines
    )
    return "\ufeff" + text.replace("\n", "\r\n") + "\r\n" if windows else text


@pytest.mark.parametrize("windows", [False, True])
def test_the_summary_counts_distinct_constraints_and_gives_their_lines(run, windows):
    status, printed = run("explain", "t.jsonl", t_jsonl=saved(LINES, windows))
    assert status == 0 and printed.splitlines()[:2] == [
        "t.jsonl: 7 requests, 6 with a constraint, 4 distinct constraints",
        "  2 exact, 1 narrowed, 1 best_effort, 0 refused, 1 with warnings",
    ]
    for finding in [
        "lines 7, 8: at tool 'f', #/properties/a/pattern",
        "line 5: at line 1, column 7",
        "line 6: at #: this allows any JSON",
        "lines 1, 4: uniqueItems is enforced, where xgrammar lets invalid output through",
        "line 1: guided_json is enforced, and no longer ignored",
        "lines 7, 8: a call's arguments are enforced without strict",
        "slowest to plan:",
    ]:
        assert finding in printed
    assert run("explain", "--exact", "t.jsonl")[0] == 1


def test_an_indented_document_gets_one_message_and_not_one_for_each_line(run):
    status, printed = run("explain", "--json", "t.jsonl", t_jsonl=json.dumps([CHAT, CHAT], indent=2))
    (report,) = json.loads(printed)
    assert status == 1 and "one JSON document" in report["refused"]["reason"]


def test_a_bad_line_is_reported_and_the_rest_are_read(run):
    lines = [CHAT | {"guided_regex": "("}, '{"messages": [', [1], CHAT | {"guided_regex": "("}, LINES[0]]
    status, printed = run("explain", "--json", "t.jsonl", t_jsonl=saved(lines))
    outcomes = [(report["lines"], report.get("refused", {}).get("cause")) for report in json.loads(printed)]
    assert status == 1 and outcomes == [([1, 4], "malformed"), ([2], "malformed"), ([3], "malformed"), ([5], None)]
    status, printed = run("explain", "t.jsonl", "missing.jsonl", t_jsonl=saved(LINES).encode("utf-16"))
    assert status == 1 and "not UTF-8" in printed and "cannot read the file" in printed
