"""Schemas in several files, against `jsonschema` reading the same files."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012
from support import INTEGER, STRING, is_valid, record

from vllm_guided_plugin.cli import main

FILES = {
    "order.json": record(to={"$ref": "parts/my%20address.yaml"}, id={"$ref": "common.json#/$defs/id"})
    | {"$defs": {"id": {"const": "taken"}}},
    "common.json": {
        "$defs": {
            "id": {"$ref": "#digit", "minimum": 3},
            "digit": INTEGER | {"$anchor": "digit", "maximum": 9},
            "unused": {"$ref": "missing.json"},
        }
    },
    "parts/my address.yaml": {
        "properties": {"zip": {"$ref": "../common.json#/$defs/id"}, "next": {"$ref": "#"}}
        | {"tag": {"$ref": "../order.json#/$defs/id"}},
        "required": ["zip"],
    },
}
VALUES = [
    {"to": {"zip": 3}, "id": 9},
    {"to": {"zip": 3, "next": {"zip": 4, "tag": "taken"}}, "id": 3},
    {"to": {"zip": 3, "next": {"zip": 10}}, "id": 3},
    {"to": {"zip": 3, "tag": 3}, "id": 3},
    {"to": {"zip": 3}, "id": 2},
]


def save(files):
    for name, document in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(yaml.safe_dump(document) if name.endswith("yaml") else "\ufeff" + json.dumps(document))


@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_a_bundle_means_what_its_files_mean(run, draft):
    save(FILES | {"order.json": FILES["order.json"] | draft})
    resources = [(f"file:///{name.replace(' ', '%20')}", Resource(each, DRAFT202012)) for name, each in FILES.items()]
    oracle = jsonschema.Draft202012Validator(
        {"$ref": "file:///order.json"}, registry=Registry().with_resources(resources)
    )
    expected = list(map(oracle.is_valid, VALUES))
    status, printed = run("bundle", "order.json")
    assert status == 0 and expected == [True, True, False, False, False] and "missing" not in printed
    assert [is_valid(json.loads(printed), value) for value in VALUES] == expected
    assert [run("check", "order.json", "--text", json.dumps(value))[0] == 0 for value in VALUES] == expected
    assert "vllm-guided bundle" in run("explain", "order.json")[1]


def test_an_address_in_the_folder_of_the_id_is_a_file_beside_it(run):
    save({"a.json": {"$id": "https://example.com/s/a.json", "$ref": "https://example.com/s/b.json"}, "b.json": STRING})
    assert [run("check", "a.json", "--text", text)[0] for text in ('"a"', "1")] == [0, 1]


@pytest.mark.parametrize(
    ("reference", "other", "words"),
    [
        ("gone.json", "{}", "cannot resolve 'gone.json'"),
        ("https://example.com/b.json", "{}", "cannot resolve 'https://example.com/b.json'"),
        ("b.json#/nothing", "{}", "cannot resolve 'b.json#/nothing'"),
        (
            "b.json",
            '```json\n{"type": "string"}\n```\n',
            "b.json, line 1, column 1: invalid JSON: it is in a Markdown fence",
        ),
        (
            "b.json",
            '{\n  // a name\n  "type": "string"\n}',
            "b.json, line 2, column 3: invalid JSON: JSON has no comments",
        ),
    ],
)
def test_what_cannot_be_bundled_is_named(run, capsys, reference, other, words):
    save({"a.json": record(a={"$ref": reference})})
    Path("b.json").write_text(other)
    assert main(["bundle", "a.json"]) == 1
    printed = capsys.readouterr()
    assert words in printed.err and not printed.out
