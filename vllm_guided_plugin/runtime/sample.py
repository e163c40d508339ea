"""A plan and an output to warm up on, with JSON's common values at each kind of place."""

import json

from ..constraint import Constraint
from ..limits import MOST_WHITESPACE
from ..plan import Plan
from ..planning.languages import json_prelude
from ..planning.routing import make_plan
from ..settings import Settings
from ..vocabulary import Vocabulary

_VALUES = {"string": "text", "integer": 123, "number": -12.345, "boolean": True, "object": {"key": None, "keys": 1}}
_RECORD = {"type": "object", "properties": {kind: {"type": kind} for kind in _VALUES}}
_LISTS = {f"{kind}s": {"type": "array", "items": {"type": kind}} for kind in _VALUES}
_SCHEMA = {"type": "object", "properties": {"records": {"type": "array", "items": _RECORD}, "last": _RECORD, **_LISTS}}
_LISTED = {f"{kind}s": [value, value] for kind, value in _VALUES.items()}
_OUTPUT = json.dumps({"records": [_VALUES], **_LISTED, "last": _VALUES | {"object": "@"}})
# Each kind of escape, of UTF-8 sequence and of gap. Every place inside one of them takes a walk of the vocabulary.
_CHARACTERS = r"\n\u00e9\ud7ff\ud83d\ude00" + "\xe9\u0800\u4e2d\ud7ff\U0001f600\U00040000"
_BYTE_BY_BYTE = (" " * MOST_WHITESPACE).join(['{"key"', ":", f'"{_CHARACTERS}"', ', "keys": [null', "]}"])
_TRIGGER = "call:"


def sample_tokens(vocabulary: Vocabulary, *, in_prose: bool = False) -> list[int]:
    """An output of `sample_plan`, in which one object is written byte by byte."""
    start, end = (_TRIGGER * in_prose + _OUTPUT).encode().split(b'"@"')
    pieces = [start, *(bytes([byte]) for byte in _BYTE_BY_BYTE.encode()), end]
    return [token for piece in pieces for token in vocabulary.fewest_tokens(piece) or []]


def sample_plan(vocabulary: Vocabulary, *, in_prose: bool = False) -> Plan:
    """Made in this process, since it is known to be cheap. Prose takes special tokens, and so their view."""
    # First, as in a helper, so that the two come out the same.
    json_prelude()
    if not in_prose:
        return make_plan(vocabulary, Settings(), Constraint("json", json.dumps(_SCHEMA)))
    rules = [[_TRIGGER, {"type": "json_schema", "json_schema": _SCHEMA}]]
    prose = {"type": "prose", "rules": rules, "loop": True, "excludes": [], "special_tokens": True}
    return make_plan(vocabulary, Settings(), Constraint("structural_tag", json.dumps({"format": prose})))
