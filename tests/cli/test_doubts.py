import pytest
from support import INTEGER, STRING, record

from vllm_guided_plugin.cli.doubts import doubts

FORCED, SURE = {"probability": 0.9, "overridden": 0.99}, {"probability": 0.9, "overridden": 0.1}
SCHEMA = record(days={"type": "array", "items": {"$ref": "#/$defs/day"}}, age=INTEGER, name=STRING | {"maxLength": 2})
SCHEMA |= {"$defs": {"day": {"anyOf": [STRING | {"format": "date"}, {"type": "null"}]}}}
TEXT = '{"days": ["4500-05-04"], "age": 3, "name": "An"}'


@pytest.mark.parametrize(
    ("pointer", "score", "words"),
    [
        ("/days/0", FORCED, ['"4500-05-04" was forced', "99%", 'format "date"']),
        ("/name", FORCED, ["maxLength 2"]),
        ("/age", FORCED, ['type "integer"']),
        ("/age", FORCED | {"labels": {"3": 1}}, ["none of the labels"]),
        ("/age", SURE | {"probability": 0.2}, ["only 0.2", "guessing"]),
        ("/age", SURE | {"labels": {"3": 0.4, "4": 0.6}}, ["only 0.4", "4 0.60, 3 0.40"]),
    ],
)
def test_a_doubt_names_the_value_and_a_remedy(pointer, score, words):
    [doubt] = doubts(TEXT, dict.fromkeys(["/days/0", "/age", "/name"], SURE) | {pointer: score}, SCHEMA)
    assert doubt.pointer == pointer and all(word in f"{doubt.description} {doubt.remedy}" for word in words)


def test_a_whole_output_can_be_in_doubt():
    [doubt] = doubts("AB-12", {"": FORCED}, schema=None)
    assert '"AB-12" was forced' in doubt.description and "Describe the format" in doubt.remedy
