"""Time and memory at a usual size and at ten times it. Memory is Python's peak, traced in a second run."""

import json
import random
import time
import tracemalloc

import _traffic
from _stack import tekken_model
from transformers import AutoTokenizer

from vllm_guided_plugin.constraint import Constraint
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.planning.routing import make_plan
from vllm_guided_plugin.runtime import Masker
from vllm_guided_plugin.vocabulary import Vocabulary


def properties(size, rng):
    schema = _traffic.schema(rng, size, depth=0)
    return "json", schema, json.dumps(_traffic.instance(schema, rng))


def enum_values(size, rng):
    values = [" ".join(rng.sample(_traffic.WORDS, 2)) for _ in range(size)]
    return "json", {"enum": values}, json.dumps(values[-1])


def tools(size, rng):
    schemas = [_traffic.schema(rng) for _ in range(size)]
    calls = [{"begin": f"<call {n}>", "schema": schema, "end": "</call>"} for n, schema in enumerate(schemas)]
    text = f"<call 0>{json.dumps(_traffic.instance(schemas[0], rng))}</call>"
    return "structural_tag", {"structures": calls, "triggers": ["<call"]}, text


def output_items(size, rng):
    schema = _traffic.schema(rng, 6, depth=0)
    return "json", {"type": "array", "items": schema}, json.dumps([_traffic.instance(schema, rng) for _ in range(size)])


def unique_items(size, rng):
    items = [f"{rng.choice(_traffic.WORDS)} {n}" for n in range(size)]
    return "json", {"type": "array", "items": {"type": "string"}, "uniqueItems": True}, json.dumps(items)


def run(masker, tokenizer, kind, constraint, text):
    tokens = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
    started = time.perf_counter()
    plan = make_plan(masker.vocabulary, masker.settings, Constraint.of(kind, constraint))
    assert masker.open(plan).accept(tokens)
    return time.perf_counter() - started


def main():
    tokenizer = AutoTokenizer.from_pretrained(tekken_model())
    masker, rng = Masker(Planner(Vocabulary.of(tokenizer))), random.Random(0)
    masker.warm()
    for case, usual in [(properties, 50), (enum_values, 1000), (tools, 20), (output_items, 50), (unique_items, 50)]:
        run(masker, tokenizer, *case(5, rng))
        for size in (usual, 10 * usual):
            seconds = min(run(masker, tokenizer, *case(size, rng)) for _ in range(3))
            inputs = case(size, rng)
            tracemalloc.start()
            run(masker, tokenizer, *inputs)
            peak = tracemalloc.get_traced_memory()[1]
            print(f"{case.__name__:13}{size:6}{1e3 * seconds:8.0f} ms{peak / 2**20:7.1f} MB")
            tracemalloc.stop()


if __name__ == "__main__":
    main()
