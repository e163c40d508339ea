"""The repeat guard against trying every token, for random schemas and vocabularies, and a model that repeats itself."""

import json
import random

import pytest
from support import INTEGER, STRING, Guided, is_valid, load_strictly, record

from vllm_guided_plugin import ConstraintError, Settings
from vllm_guided_plugin.recognizer.search import can_finish
from vllm_guided_plugin.vocabulary import Vocabulary

SCALARS = [
    STRING,
    INTEGER,
    {"type": "boolean"},
    {"type": "number"},
    STRING | {"maxLength": 1},
    STRING | {"maxLength": 6},
    STRING | {"pattern": "^[ab/]{1,2}$"},
    INTEGER | {"minimum": -1, "maximum": 12},
    {"type": "number", "minimum": 0, "maximum": 2, "multipleOf": 0.5},
    {"enum": ["a", "ab", 1, 12, None, [], {}]},
]
PIECES = [*'""""",,,::[]{}  ab12-0./', "true", "null", "\\/", "\\n", "\\u0061", "\\", '"a"', '":', "e0", ".0"]
PATIENT = Settings(max_step_seconds=600)


def random_schema(rng, depth):
    kind = rng.choice(
        ["unique", "map"] if depth == 2 else ["scalar"] * 4 + ["unique", "map", "record", "open", "either"]
    )
    if kind == "scalar" or depth < 0:
        return rng.choice(SCALARS)
    first, second = random_schema(rng, depth - 1), random_schema(rng, depth - 1)
    names = rng.choice([{}, {}, {"propertyNames": {"pattern": "^[ab]{1,2}$"}}, {"propertyNames": {"maxLength": 1}}])
    return {
        "unique": {"type": "array", "items": first, "uniqueItems": True, "minItems": rng.choice([0, 0, 2])},
        "map": {"type": "object", "additionalProperties": first, **names},
        "record": record(a=first, b=second),
        "open": {"type": "object", "properties": {"a": first}, "additionalProperties": second, **names},
        "either": {"anyOf": [first, second]},
    }[kind]


def random_vocabulary(rng):
    longer = sorted({"".join(rng.choices(PIECES, k=rng.randint(1, 5))).encode() for _ in range(500)})
    tokens = [*(bytes([byte]) for byte in range(256)), *(token for token in longer if len(token) > 1), b""]
    return Vocabulary(tokens, {}, {}, len(tokens) - 1, "byte-level BPE")


def check(seed):
    rng = random.Random(seed)
    schema, vocabulary = random_schema(rng, 2), random_vocabulary(rng)
    try:
        guided = Guided("json", schema, vocabulary=vocabulary, settings=PATIENT, key_order="any")
    except ConstraintError:
        return
    matcher, data = guided.open(), vocabulary.tokens
    recognizer = matcher.cache.recognizer
    while len(matcher.tokens) < 40 and not matcher.is_finished:
        allowed, text = guided.allowed(matcher.mask()), b"".join(data[token] for token in matcher.tokens)
        assert matcher.error is None, (json.dumps(schema), text)
        with guided.masker.working_on(matcher.cache):
            state = matcher.position.state
            viable = {
                t for t, each in enumerate(data) if each and can_finish(recognizer, recognizer.after(state, each))
            }
        assert [data[t] for t in viable.symmetric_difference(allowed) if data[t]] == [], (json.dumps(schema), text)
        # It mostly goes on as it has before, and seldom ends the outermost value.
        echoes = [t for t in allowed if data[t] and text[-2:] + data[t] in text and data[t].strip()]
        usual = [t for t in allowed if data[t].strip() and (t > 255 or data[t].decode("latin-1") in PIECES)]
        going_on = [t for t in usual if data[t].strip()[-1] not in b"]}"] if rng.random() < 0.6 else []
        assert matcher.advance(rng.choice((echoes if rng.random() < 0.7 else []) or going_on or usual or allowed))
    if matcher.is_finished:
        assert is_valid(schema, load_strictly(guided.text(matcher.tokens[:-1])))


@pytest.mark.parametrize("seed", range(40))
def test_the_guard_forbids_what_trying_every_token_forbids(seed):
    check(seed)
