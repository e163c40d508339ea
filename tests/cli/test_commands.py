import json
import subprocess
import sys
from pathlib import Path

import lark
import pytest
from support import ARITHMETIC, INTEGER, MODEL, assert_conforms, record

from vllm_guided_plugin import GuidedDecodingParams, check, explain, sample

SCHEMA = record(n={"type": "integer", "multipleOf": 5}, tags={"type": "array", "items": INTEGER, "uniqueItems": True})
YAML = "type: object\nrequired: [on]\nproperties:\n  on: {enum: [no, 2024-01-01, 12:30, 1e3]}\n"


def test_explain_takes_many_files_and_its_status_suits_ci(run):
    files = {"a_json": json.dumps(SCHEMA), "b_lark": ARITHMETIC, "c_regex": "(\\w+)=\\1\n", "d_json": '{"enum": []}'}
    status, printed = run("explain", "a.json", "b.lark", "c.regex", **files)
    assert status == 0 and "a.json: exact on native" in printed and "narrowed at line 1, column 7" in printed
    assert "on stock vLLM, xgrammar at #/properties/tags/uniqueItems: lets invalid output through" in printed
    assert "passed over" not in printed and "see --tokenizer" in printed
    assert run("explain", "--exact", "c.regex")[0] == 1
    status, printed = run("explain", "--json", "d.json", "missing.json", "a.json")
    reports = json.loads(printed)
    assert status == 1 and [report.get("refused", {}).get("cause") for report in reports[:2]] == [
        "unsatisfiable",
        "malformed",
    ]
    assert reports[2]["fidelity"] == "exact"


def test_explain_takes_a_request_body_and_a_pydantic_class(run):
    tools = [{"type": "function", "function": {"name": "f", "parameters": record(a={"pattern": "(?>a)"})}}]
    request = {"messages": [], "guided_regex": "a", "guided_decoding_backend": "outlines", "tools": tools}
    module = "import pydantic\nclass Pet(pydantic.BaseModel):\n    name: str\n"
    status, printed = run("explain", "body.json", body_json=json.dumps(request))
    assert status == 0 and "body.json: exact on outlines" in printed and "body.json (tool f): best_effort" in printed
    assert run("check", "pets:Pet", "--text", '{"name": "Rex"}', pets_py=module)[0] == 0


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        ("s_json", json.dumps(SCHEMA, indent=2), '{\n"n": 5, "tags": []}'),
        ("s_yaml", YAML, '{"on": "no"}'),
        ("s_yaml", YAML, '{"on": "2024-01-01"}'),
        ("s_yaml", YAML, '{"on": 1000}'),
        ("s_lark", ARITHMETIC, "1+2"),
        ("s_gbnf", 'root ::= "a"\n  | "b\\nc"', "b\nc"),
        ("s_regex", "é+", "éé"),
    ],
)
def test_files_saved_on_windows_read_the_same(run, name, source, text, windows):
    def saved(content):
        return ("\ufeff" + f"{content}\n".replace("\n", "\r\n")) if windows else content

    files = {name: saved(source), "out_txt": saved(text)}
    assert run("check", name.replace("_", "."), "--file", "out.txt", **files) == (0, "the text meets the constraint\n")


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("s_json", '{\n  "type": object}', "line 2, column 11"),
        ("s_yaml", "a: [1\nb: 2", "line 2, column 2"),
        ("s_json", '{"const": "é"}'.encode("cp1252"), "not UTF-8"),
        ("s_txt", "a", "cannot tell the kind"),
    ],
)
def test_a_bad_file_gets_its_place_and_cause(run, name, source, words):
    status, printed = run("explain", name.replace("_", "."), **{name: source})
    assert status == 1 and words in printed


def test_check_shows_where_a_text_leaves_the_constraint(run):
    status, printed = run("check", "--regex", "ab?[0-2é]", "--text", "ab7")
    assert status == 1
    assert printed.splitlines() == [
        "at line 1, column 3: '7' is not allowed",
        "    ab7",
        "      ^",
        "allowed there: '012', characters past ASCII",
    ]
    assert json.loads(run("check", "--json", "--regex", "ab", "--text", "a")[1])["allowed"] == "b"


def test_sample_prints_valid_outputs(run):
    status, printed = run("sample", "s.json", "-n", "8", "--seed", "1", "--json", s_json=json.dumps(SCHEMA))
    assert status == 0 and len(set(json.loads(printed))) > 4
    assert_conforms(SCHEMA, json.loads(printed))


def test_sample_ends_in_a_recursive_grammar(run):
    path = Path(__file__).parents[2] / "examples/grammars/sql.lark"
    parser = lark.Lark(path.read_text(), lexer="dynamic_complete")
    assert all(map(parser.parse, json.loads(run("sample", str(path), "-n", "3", "--seed", "0", "--json")[1])))


def test_the_python_api():
    params = GuidedDecodingParams(grammar=ARITHMETIC)
    assert explain(params).engine == "guidance" and check(params, "1+*").offset == 2
    assert sample(params, 3, seed=0) == sample(params, 3, seed=0)
    assert all(check(params, text) is None for text in sample(params, 3, seed=0))


@pytest.mark.slow
def test_explain_with_a_tokenizer_knows_its_special_tokens(run):
    grammar = {"s_gbnf": 'root ::= "a" <|im_start|>'}
    assert run("explain", "s.gbnf", **grammar)[0] == 1
    status, printed = run("explain", "s.gbnf", "--tokenizer", MODEL)
    assert status == 0 and "exact on guidance" in printed and "--tokenizer" not in printed


def test_explain_says_why_an_earlier_engine_is_passed_over(run):
    grammar = 'start: "(" start ")" | W "ing"\nW: /[a-z]+/'
    assert "passed over guidance: it does not support terminals" in run("explain", "s.lark", s_lark=grammar)[1]


FUNCTION = {"name": "f", "parameters": SCHEMA}


@pytest.mark.parametrize(
    ("document", "label"),
    [
        ([{"type": "function", "function": FUNCTION}], " (tool f)"),
        ([{"type": "web_search"}, {"type": "function", **FUNCTION}], " (tool f)"),
        ({"type": "function", "function": FUNCTION}, " (tool f)"),
        ([{"name": "f", "input_schema": SCHEMA}], " (tool f)"),
        ({"tools": [{"name": "f", "inputSchema": SCHEMA}], "nextCursor": "a"}, " (tool f)"),
        ({"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "f", "inputSchema": SCHEMA}]}}, " (tool f)"),
        ({"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}, ""),
        ({"type": "json_schema", "name": "x", "schema": SCHEMA}, ""),
        ({"custom_id": "1", "body": {"messages": [], "guided_json": SCHEMA}}, ""),
    ],
)
def test_what_people_have_at_hand_is_read(run, document, label):
    saved = "\ufeff" + json.dumps(document, indent=2).replace("\n", "\r\n") + "\r\n\r\n"
    status, printed = run("explain", "s.json", s_json=saved)
    assert status == 0 and f"s.json{label}: exact on native" in printed and "warning" not in printed
    assert "uniqueItems: lets invalid output through" in printed
    assert [run("check", "s.json", "--text", f'{{"n": {n}, "tags": []}}')[0] for n in (5, 6)] == [0, 1]


def test_a_pydantic_class_is_warned_of_where_it_is_stricter_than_its_schema(run):
    module = """
import datetime, decimal, pydantic
class Line(pydantic.BaseModel):
    price: decimal.Decimal = pydantic.Field(gt=0)
class Bill(pydantic.BaseModel):
    lines: list[Line]
    due: datetime.timedelta | None = pydantic.Field(le=datetime.timedelta(days=30))
    fine: datetime.datetime
    code: str
    @pydantic.field_validator("code")
    def known(cls, code): return code
"""
    status, printed = run("explain", "--json", "bills:Bill", bills_py=module)
    places = {note["place"] for note in json.loads(printed)[0]["warnings"] if "the class" in note["reason"]}
    assert status == 0 and places == {"Bill.due", "Bill.code"}


@pytest.mark.slow
def test_doctor(monkeypatch, run):
    command = [Path(sys.executable).with_name("vllm-guided"), "doctor"]
    assert "FAIL" not in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    monkeypatch.setenv("VLLM_PLUGINS", "other")
    status, printed = run("doctor")
    assert status == 1 and "FAIL VLLM_PLUGINS" in printed


def test_a_quote_is_checked_against_a_file_or_against_the_request_s_own_messages(run):
    schema = {"type": "string", "x-guided-quote": True}
    request = {"messages": [{"role": "system", "content": "two"}, {"role": "user", "content": "one"}]}
    files = {
        "s_json": json.dumps(schema),
        "r_json": json.dumps(request | {"guided_json": schema}),
        "t_txt": "\ufeffone",
    }
    for given in (["s.json", "--source", "t.txt"], ["r.json"]):
        assert [run("check", *given, "--text", text, **files)[0] for text in ('"ne"', '"two"')] == [0, 1]
