"""Schemas like those of extraction and agents, and outputs for them that never repeat."""

import re
from pydoc_data.topics import topics

WORDS = sorted(set(re.findall(r"\b[a-z]{3,10}\b", " ".join(topics.values()))))
WEIGHTS = {"text": 8, "enum": 2, "count": 2, "number": 1, "flag": 1, "code": 1, "list": 2, "object": 1}


def schema(rng, fields=None, depth=2):
    """An object with only keywords that every engine enforces."""
    names = ["_".join(rng.sample(WORDS, rng.randint(1, 2))) for _ in range(fields or rng.randint(3, 8))]
    properties = {name: _field(rng, depth) for name in names}
    required = [name for name in properties if rng.random() < 0.7]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _field(rng, depth):
    [kind] = rng.choices(list(WEIGHTS), WEIGHTS.values())
    if kind in ("list", "object") and depth:
        return schema(rng, depth=depth - 1) if kind == "object" else {"type": "array", "items": _field(rng, depth - 1)}
    return {
        "enum": {"type": "string", "enum": rng.sample(WORDS, 4)},
        "count": {"type": "integer", "minimum": 0, "maximum": rng.choice([10, 150, 10_000])},
        "number": {"type": "number"},
        "flag": {"type": "boolean"},
        "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{4}$"},
    }.get(kind, {"type": "string", "description": " ".join(rng.sample(WORDS, 8))})


def instance(schema, rng):
    match schema:
        case {"enum": values}:
            return rng.choice(values)
        case {"pattern": _}:
            return f"{''.join(rng.choices('ABCDEFGH', k=2))}-{rng.randrange(10_000):04}"
        case {"type": "object"}:
            wanted = [name for name in schema["properties"] if name in schema["required"] or rng.random() < 0.6]
            return {name: instance(schema["properties"][name], rng) for name in wanted}
        case {"type": "array"}:
            return [instance(schema["items"], rng) for _ in range(rng.randint(1, 4))]
        case {"type": "integer"}:
            return rng.randint(0, schema["maximum"])
        case {"type": "number"}:
            return round(rng.uniform(0, 1000), 2)
        case {"type": "boolean"}:
            return rng.random() < 0.5
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 8)))
