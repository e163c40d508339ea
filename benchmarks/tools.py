"""Time from a Chat request with 100 tools to the mask for its first token, and for prose under those tools."""

import json
import random
import statistics
import sys
import time

import _traffic
from _stack import Stack, in_own_process

PARSERS = ("hermes", "qwen3_coder")


def opened(stack, parser, schemas, is_strict):
    """The request as the engine core has it."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser.parser_manager import ParserManager

    functions = [{"name": f"tool_{n}", "strict": is_strict, "parameters": schema} for n, schema in enumerate(schemas)]
    tools = [{"type": "function", "function": function} for function in functions]
    request = ChatCompletionRequest(messages=[{"role": "user", "content": "Go."}], tools=tools)
    if not is_strict:
        from vllm_guided_plugin._vllm.frontend.notes import notes_of

        notes_of(request).is_served_here = True
    parser_class = ParserManager.get_parser(tool_parser_name=parser, enable_auto_tools=True)
    parser_class(stack.tokenizer, request.tools).adjust_request(request)
    params = request.to_sampling_params(100, {})
    return stack.open(params.extra_args, structural_tag=params.structured_outputs.structural_tag)


def measure(backend):
    """Stock vLLM enforces only strict tools under `auto`, so it gets those."""
    stack, rng, medians = Stack(backend), random.Random(0), {}
    for parser in PARSERS:
        runs = []
        for _ in range(7):
            schemas = [_traffic.schema(rng) for _ in range(100)]
            runs.append(times := [])
            for listed in (schemas, [*schemas[:50], _traffic.schema(rng), *schemas[51:]], schemas):
                started = time.perf_counter()
                stack.masks([request := opened(stack, parser, listed, is_strict=backend != "plugin")])
                times.append(time.perf_counter() - started)
            prose, started = stack.tokens(" ".join(rng.choices(_traffic.WORDS, k=200))), time.perf_counter()
            assert all(stack.step(request, token) for token in prose)
            times.append((time.perf_counter() - started) / len(prose))
        medians[parser] = list(map(statistics.median, zip(*runs, strict=True)))
    return medians


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        for backend in ("auto", "plugin"):
            for parser, (new, changed, known, step) in in_own_process(__file__, backend).items():
                lists = f"100 new tools {new:.3f} s, one changed {changed:.3f} s, known {known:.3f} s"
                print(f"{backend:7}{parser:12} {lists}, a step of prose {1000 * step:.3f} ms")
