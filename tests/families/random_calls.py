"""Random tools, each with arguments that its schema allows, and the check that they come back as they were written."""

import itertools
import random

from call_formats import FORMATS, all_written
from parsers import function
from scripted_client import ENDPOINTS, RESPONSES, finished
from support import INTEGER, STRING, is_valid, record

PIECES = [
    "a",
    "Oslo",
    " ",
    "\n",
    "\t",
    '"',
    "'",
    "\\",
    "\\n",
    "é",
    "日本",
    "😀",
    "<",
    ">",
    "&amp;",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
]
PIECES += ["</tool_call>", "<tool_call>", "</think>", "<think>", "<function=go>", "</function>", "<parameter=x>"]
PIECES += ["</parameter>", "</invoke>", "</arg_value>", "```", "null", "true", "12", "1e3", '{"name": "f"}', ")", ";"]
# Strings that start as another type does.
NEARLY = ["2031-04-09", "1.2.3", "007", "[a-c]*.py", "{name}.txt", "true story", "nullable", "-", "1 2"]
KEYS = ["a", "city", "name", "arguments", "parameters", "type", "file_path", "n2", "camelCase"]


class Examples:
    """Each method gives a schema and one of its values."""

    def __init__(self, rng, unwritable):
        self.rng, self.unwritable, self.definitions = rng, unwritable, {}

    def arguments(self):
        schema, value = self.record(2)
        if (root := self.rng.randrange(6)) == 0:
            other, _ = self.record(1)
            schema, other = (record(**s["properties"], kind={"const": k}) for s, k in ((schema, "x"), (other, "y")))
            schema, value = {"type": "object", "anyOf": [other, schema]}, value | {"kind": "x"}
        elif root == 1:
            schema, value = {"type": "object", "allOf": [schema, record(more=INTEGER)]}, value | {"more": 7}
        elif root == 2:
            schema, value = self.map(1)
        return schema | {"$defs": self.definitions}, value

    def any(self, depth):
        kinds = [self.string] * 3 + [self.scalar, self.constant, self.beside_a_string]
        return self.rng.choice(
            kinds + [self.record, self.map, self.array, self.reference, self.nullable] * bool(depth)
        )(depth)

    def string(self, _):
        text = "".join(self.rng.choices(PIECES, k=self.rng.randrange(5)))
        return STRING, text.replace(self.unwritable, "") if self.unwritable else text

    def scalar(self, _):
        kind, values = self.rng.choice(
            [("integer", [0, -7, 2**60]), ("number", [0.5, -12.25, 3]), ("boolean", [True, False])]
        )
        return {"type": kind}, self.rng.choice(values)

    def constant(self, _):
        value = self.rng.choice([42, "42", True, "true", None, "null", 1.5, [1, "a"], {"k": 1}])
        return self.rng.choice([{"const": value}, {"enum": [value, "other"]}]), value

    def beside_a_string(self, _):
        kind, value = self.rng.choice([("number", 2.5), ("boolean", False), ("null", None), ("array", ["a"])])
        schema = {"type": ["string", kind]} | ({"items": STRING} if kind == "array" else {})
        return schema, self.rng.choice([value, self.rng.choice(NEARLY)])

    def record(self, depth):
        pairs = {key: self.any(max(0, depth - 1)) for key in self.rng.sample(KEYS, self.rng.randrange(4))}
        keys = self.rng.sample(list(pairs), len(pairs))
        return record(**{key: schema for key, (schema, _) in pairs.items()}), {key: pairs[key][1] for key in keys}

    def map(self, depth):
        schema, value = self.any(depth - 1)
        return {"type": "object", "additionalProperties": schema}, dict.fromkeys(self.rng.sample(KEYS, 2), value)

    def array(self, depth):
        schema, value = self.any(depth - 1)
        return {"type": "array", "items": schema}, [value] * self.rng.randrange(3)

    def reference(self, depth):
        schema, value = self.rng.choice([self.record, self.scalar, self.array])(depth)
        self.definitions[name := f"Part{len(self.definitions)}"] = schema
        return {"$ref": f"#/$defs/{name}"}, value

    def nullable(self, depth):
        schema, value = self.rng.choice([self.record, self.scalar, self.array])(depth)
        return {"anyOf": [schema, {"type": "null"}]}, self.rng.choice([value, None])


def assert_calls_come_back(client, count, write=all_written, **fields):
    """On each endpoint in turn, streamed and not, under each `tool_choice` that allows a call."""
    rng = random.Random(client.parser)
    # vLLM cannot make Hunyuan's parser for a Responses request with tools.
    endpoints = [each for each in ENDPOINTS if (client.parser, each[0]) != ("hy_v4", RESPONSES)]
    for path, is_streamed in itertools.islice(itertools.cycle(endpoints), count):
        examples = {name: Examples(rng, FORMATS[client.parser].unwritable).arguments() for name in ("get", "get_more")}
        assert all(is_valid(schema, value) for schema, value in examples.values())
        tools = [function(name, schema, strict=rng.random() < 0.5) for name, (schema, _) in examples.items()]
        calls = [(name, examples[name][1]) for name in rng.choices(list(examples), k=rng.randint(1, 2))]
        named = {"type": "function", "function": {"name": calls[0][0]}}
        choice = rng.choice(["auto", "required", named][: 4 - len(calls)])
        text = write(client.parser, calls)
        got = client.ask(text, path, is_streamed, tools=tools, tool_choice=choice, **fields)
        # In Python, `1 == True`.
        assert repr(got._replace(reasoning="")) == repr(finished(calls=calls)), (path, is_streamed, choice, text, tools)
