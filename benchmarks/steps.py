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


def measure(stack, batch, sender, *, is_cold=False):
    """Over 16 schemas or, if it `is_cold`, with a new one for each request."""
    rng = random.Random(batch + is_cold)
    schemas = [_traffic.schema(rng) for _ in range(16)]
    running, seconds, sent, dense = [], [], [], []
    for _ in range(COLD_STEPS if is_cold else STEPS):
        while len(running) < batch:
            schema = _traffic.schema(rng) if is_cold else rng.choice(schemas)
            tokens = stack.tokenizer.encode(json.dumps(_traffic.instance(schema, rng)), add_special_tokens=False)
            running.append((stack.open(json=schema), [stack.tokenizer.eos_token_id, *reversed(tokens)]))
        step = [(request, tokens.pop()) for request, tokens in running]
        started = time.perf_counter()
        masks = stack.masks([request for request, _ in step])
        accepted = [stack.advance(request, token) for request, token in step]
        seconds.append(time.perf_counter() - started)
        assert all(accepted)
        if sender:
            sent.append(len(pickle.dumps(sender.update([row.tobytes() for row in masks]))))
            dense.append(len(pickle.dumps(masks)))
        running = [(request, tokens) for request, tokens in running if tokens]
    result = {"ms": 1e3 * statistics.mean(seconds[WARM_UP:])}
    return result | ({"sent": sum(sent[WARM_UP:]) / sum(dense[WARM_UP:])} if sender else {})


def measure_all(backend):
    stack, results = Stack(backend), []
    for batch in BATCHES:
        sender = None
        if backend == "plugin":
            from vllm_guided_plugin.kernels.table import Sender

            sender = Sender(capacity=4096, words=4096)
        results.append(measure(stack, batch, sender))
    # Of the two stock engines, llguidance is the one to beat on new schemas.
    return [
        *results,
        {"ms": float("nan")} if backend == "xgrammar" else measure(stack, BATCHES[-1], None, is_cold=True),
    ]


def plot(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    for shift, (backend, colour) in enumerate(zip(BACKENDS, ("#bbbbbb", "#777777", "#1f6feb"), strict=True)):
        places = [index + 0.27 * (shift - 1) for index in range(len(BATCHES))]
        bars = axes.bar(
            places, [row["ms"] for row in results[backend][:-1]], 0.26, color=colour, label=BACKENDS[backend]
        )
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.set_xticks(range(len(BATCHES)), BATCHES)
    axes.set(xlabel="requests in the batch", ylabel="ms per decoding step")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "steps.png")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure_all(sys.argv[1])))
    else:
        results = {backend: in_own_process(__file__, backend) for backend in BACKENDS}
        print("batch", *(f"{backend:>9}" for backend in BACKENDS), " table bytes / dense")
        for index, batch in enumerate(BATCHES):
            times = (f"{results[backend][index]['ms']:6.2f} ms" for backend in BACKENDS)
            print(f"{batch:5}", *times, f" {results['plugin'][index]['sent']:.2%}")
        print(" cold", *(f"{results[backend][-1]['ms']:6.2f} ms" for backend in BACKENDS))
        plot(results)
