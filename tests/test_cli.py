import json
import subprocess
import sys
from pathlib import Path

import lark
import pytest
from support import ARITHMETIC, INTEGER, assert_conforms, record

from vllm_guided_plugin import GuidedDecodingParams, check, explain, sample
from vllm_guided_plugin.cli import main

SCHEMA = record(n={"type": "integer", "multipleOf": 5}, tags={"type": "array", "items": INTEGER, "uniqueItems": True})
YAML = "type: object\nrequired: [on]\nproperties:\n  on: {enum: [no, 2024-01-01, 12:30, 1e3]}\n"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, content in files.items():
            Path(name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(list(arguments)), capsys.readouterr().out

    return run


def test_explain_takes_many_files_and_its_status_suits_ci(run):
    files = {"a_json": json.dumps(SCHEMA), "b_lark": ARITHMETIC, "c_regex": "(\\w+)=\\1\n", "d_json": '{"enum": []}'}
    status, printed = run("explain", "a.json", "b.lark", "c.regex", **files)
    assert status == 0 and "a.json: exact on guidance" in printed and "narrowed at line 1, column 7" in printed
    assert "on stock vLLM, xgrammar at #/properties/tags/uniqueItems: lets invalid output through" in printed
    assert "passed over outlines: it does not support recursive rules" in printed
    assert run("explain", "--exact", "c.regex")[0] == 1
    status, printed = run("explain", "--json", "d.json", "missing.json", "a.json")
    reports = json.loads(printed)
    assert status == 1 and [report.get("refused", {}).get("cause") for report in reports[:2]] == [
        "unsatisfiable",
        "malformed",
    ]
    assert reports[2]["fidelity"] == "exact"


def test_explain_takes_a_request_body_and_a_pydantic_class(run):
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"pattern": "(?>a)"}}}]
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
    path = Path(__file__).parents[1] / "examples/grammars/sql.lark"
    parser = lark.Lark(path.read_text(), lexer="dynamic_complete")
    assert all(map(parser.parse, json.loads(run("sample", str(path), "-n", "3", "--seed", "0", "--json")[1])))


def test_the_python_api():
    params = GuidedDecodingParams(grammar=ARITHMETIC)
    assert explain(params).engine == "guidance" and check(params, "1+*").offset == 2
    assert sample(params, 3, seed=0) == sample(params, 3, seed=0)
    assert all(check(params, text) is None for text in sample(params, 3, seed=0))


def test_doctor(monkeypatch, run):
    command = [Path(sys.executable).with_name("vllm-guided"), "doctor"]
    assert "FAIL" not in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    monkeypatch.setenv("VLLM_PLUGINS", "other")
    status, printed = run("doctor")
    assert status == 1 and "FAIL VLLM_PLUGINS" in printed
