"""Time to the first mask for 100 strict tools: all new, and then with one of them changed."""

import json
import random
import statistics
import sys
import time

import _traffic
from _stack import Stack, in_own_process


def first_mask_seconds(stack, schemas):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
    from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag

    functions = [{"name": f"tool_{n}", "strict": True, "parameters": schema} for n, schema in enumerate(schemas)]
    tools = [ChatCompletionToolsParam(function=function) for function in functions]
    tag = json.dumps(get_model_structural_tag("hermes", tools, "required", reasoning=False).model_dump())
    started = time.perf_counter()
    stack.masks([stack.open(structural_tag=tag)])
    return time.perf_counter() - started


def measure(backend):
    stack, rng, new, changed = Stack(backend), random.Random(0), [], []
    for _ in range(5):
        schemas = [_traffic.schema(rng) for _ in range(100)]
        new.append(first_mask_seconds(stack, schemas))
        schemas[50] = _traffic.schema(rng)
        changed.append(first_mask_seconds(stack, schemas))
    return statistics.median(new), statistics.median(changed)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        for backend in ("auto", "plugin"):
            new, changed = in_own_process(__file__, backend)
            print(f"{backend:7} 100 new tools {new:.3f} s, one changed {changed:.3f} s")
