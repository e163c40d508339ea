"""What `vllm-guided diagnose` makes of a free output. `tests/served` runs the command itself."""

import pytest
from support import INTEGER, STRING, record

from vllm_guided_plugin import Settings
from vllm_guided_plugin.cli.mismatches import findings
from vllm_guided_plugin.request.bodies import read_request

SCHEMA = record(name=STRING, age=INTEGER)


@pytest.mark.parametrize(
    ("text", "remedies"),
    [
        ('{"name": "A", "age": 7}', []),
        ('\n{"name": "A", "age": 7}', []),
        ('```json\n{"name": "A", "age": 7}\n```', ["markdown fence"]),
        ('```json\n{"name": "A", "age": "7"}\n```\nDone.', ["markdown fence", "as a string"]),
        ('Sure! Here it is:\n```json\n{"name": "A", "age": 7}\n```', ["prose first"]),
        ("I cannot do that.", ["prose first"]),
        ('{"name": "A", "city": "B", "age": 7}', ['forbids the key "city"']),
        ('{"name": "A", "age": 7, "city": "B"}', ['forbids the key "city"']),
        ('{"names": "A", "age": 7}', ['forbids the key "names"']),
        ('{"age": 7, "name": "A"}', ["guided_key_order"]),
        ('{"name": "A"}', ["required"]),
        ('{"name": null, "age": 7}', ['"null"']),
        ('{"name": "A", "age": 7} I hope', ["no harm"]),
        ('{"name": "A', ["max_tokens"]),
    ],
)
def test_the_likely_remedy(text, remedies):
    found = [remedy for _, _, remedy in findings(read_request({"guided_json": SCHEMA})["output"], text, Settings())]
    assert len(found) == len(remedies) and all(
        words in remedy for words, remedy in zip(remedies, found, strict=True)
    ), found
