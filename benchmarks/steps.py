"""The scheduler's share of a decoding step (all masks, then all tokens), against stock vLLM. Draws docs/steps.png."""

import json
import pickle
import random
import statistics
import sys
import time
from pathlib import Path

import _traffic
from _stack import Stack, in_own_process

BATCHES, STEPS, WARM_UP = (8, 32, 128, 256), 400, 100
COLD_STEPS = 160
BACKENDS = {"guidance": "stock, llguidance", "xgrammar": "stock, xgrammar", "plugin": "vllm-guided-plugin"}
MAP = {"type": "object", "additionalProperties": {"type": "integer"}}
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


def new_schema(rng):
    schema = _traffic.schema(rng)
    return schema, _traffic.instance(schema, rng)


# Each gives a request's schema and its output. The cache cannot help much with any of them.
COLD = {
    "new schemas": new_schema,
    "maps": lambda rng: (MAP, {word: rng.randrange(1000) for word in rng.sample(_traffic.WORDS, 15)}),
    "unique items": lambda rng: (UNIQUE, rng.sample(range(10_000), 15)),
}


def measure(stack, batch, steps, request_for, sender=None):
    """The mean step and the median time to a request's first mask, in milliseconds."""
    rng, running, seconds, firsts, sent, dense = random.Random(batch), [], [], [], [], []
    for _ in range(steps):
        while len(running) < batch:
            schema, value = request_for(rng)
            started = time.perf_counter()
            stack.masks([request := stack.open(json=schema)])
            firsts.append(time.perf_counter() - started)
            running.append((request, stack.tokens(json.dumps(value))[::-1]))
        step = [(request, tokens.pop()) for request, tokens in running]
        started = time.perf_counter()
        masks = stack.masks([request for request, _ in step])
        accepted = [stack.advance(request, token) for request, token in step]
        seconds.append(time.perf_counter() - started)
        assert all(accepted)
        if sender:
            sent.append(len(pickle.dumps(sender(masks))))
            dense.append(len(pickle.dumps(masks)))
        running = [(request, tokens) for request, tokens in running if tokens]
    result = {"ms": 1e3 * statistics.mean(seconds[WARM_UP:]), "first": 1e3 * statistics.median(firsts)}
    return result | ({"sent": sum(sent[WARM_UP:]) / sum(dense[WARM_UP:])} if sender else {})


def table_sender():
    """What the mask table would send for a step's masks. Only the plugin's own process imports it."""
    from vllm_guided_plugin.bitmasks import Mask
    from vllm_guided_plugin.kernels.table import Sender

    sender = Sender(capacity=4096, words=4096)
    return lambda masks: sender.update([Mask(row.tobytes()) for row in masks])


def measure_all(backend):
    stack, results = Stack(backend), {}
    for batch in BATCHES:
        schemas = [_traffic.schema(random.Random(f"{batch} {number}")) for number in range(16)]

        def known_schema(rng, schemas=schemas):
            return (schema := rng.choice(schemas)), _traffic.instance(schema, rng)

        results[str(batch)] = measure(
            stack, batch, STEPS, known_schema, table_sender() if backend == "plugin" else None
        )
    # Of the two stock engines, llguidance is the one to beat on these. It refuses unique items.
    for name, request_for in COLD.items():
        if backend == "plugin" or (backend == "guidance" and name != "unique items"):
            results[name] = measure(stack, BATCHES[-1], COLD_STEPS, request_for)
    return results


def plot(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), dpi=110, layout="constrained")
    axes, names = figure.subplots(), list(results["plugin"])
    for shift, (backend, colour) in enumerate(zip(BACKENDS, ("#bbbbbb", "#777777", "#1f6feb"), strict=True)):
        places = [index + 0.27 * (shift - 1) for index in range(len(names))]
        times = [results[backend].get(name, {"ms": float("nan")})["ms"] for name in names]
        bars = axes.bar(places, times, 0.26, color=colour, label=BACKENDS[backend])
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.set_xticks(range(len(names)), [name if name.isdigit() else f"{BATCHES[-1]},\n{name}" for name in names])
    axes.set(xlabel="requests in the batch, over 16 schemas unless it says otherwise", ylabel="ms per decoding step")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "steps.png")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure_all(sys.argv[1])))
    else:
        results = {backend: in_own_process(__file__, backend) for backend in BACKENDS}
        print(" " * 12, *(f"{backend:>9}" for backend in BACKENDS), " table bytes / dense")
        for name, ours in results["plugin"].items():
            times = [f"{each[name]['ms']:6.2f} ms" if name in each else " " * 9 for each in results.values()]
            print(f"{name:>12}", *times, f" {ours['sent']:.2%}" if "sent" in ours else "")
        for backend in ("guidance", "plugin"):
            print(f"first mask for a new schema, {backend}: {results[backend]['new schemas']['first']:.1f} ms")
        plot(results)
