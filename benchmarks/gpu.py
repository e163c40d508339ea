"""Copy plus kernel for one warm step on a GPU: dense masks against row numbers into the table.

Needs only torch, Triton and numpy. Both of those columns use our kernel. Where vLLM is installed, its own is a third.
"""

import sys
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from vllm_guided_plugin.bitmasks import Mask, stacked
from vllm_guided_plugin.kernels import apply_masks, apply_masks_torch
from vllm_guided_plugin.kernels.table import Sender, Table

VOCABULARY, DISTINCT_MASKS = 151_936, 64
WORDS = (VOCABULARY + 31) // 32


def microseconds(step, logits, repeats):
    def run(count):
        for _ in range(count):
            step(logits)
            if logits.is_cuda:
                torch.cuda.synchronize()

    run(repeats // 10)
    started = time.perf_counter()
    run(repeats)
    return 1e6 * (time.perf_counter() - started) / repeats


def compare(batch, device, repeats=200):
    """The time of each way to apply one step's masks, each checked against plain torch."""
    rng = np.random.default_rng(0)
    # Half allow nearly everything, as in a string, and half nearly nothing.
    distinct = [np.packbits(rng.random(32 * WORDS) < (0.98, 0.001)[n % 2]).tobytes() for n in range(DISTINCT_MASKS)]
    masks, ids = [distinct[n % DISTINCT_MASKS] for n in range(batch)], [str(n) for n in range(batch)]
    starts, dense = torch.arange(batch + 1, dtype=torch.int32, device=device), stacked(masks)
    sender, table, sent = Sender(4096, WORDS), Table(4096, WORDS, device), list(map(Mask, masks))

    def send_every_mask(logits):
        apply_masks(logits, table.staged(dense).to(device, non_blocking=True), starts[:-1, None], starts)

    ways = {
        "dense": send_every_mask,
        "table": lambda logits: table.receive(sender.update(sent)).apply(logits, ids, ids, starts),
    }
    if find_spec("vllm"):
        from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker

        worker = StructuredOutputsWorker(batch, VOCABULARY, device, 1)
        inputs = SimpleNamespace(req_ids=ids, cu_num_logits=starts)
        ways["vLLM"] = lambda logits: worker.apply_grammar_bitmask(logits, inputs, ids, dense)

    fresh = torch.randn((batch, VOCABULARY), dtype=torch.bfloat16, device=device)
    apply_masks_torch(expected := fresh.clone(), torch.from_numpy(dense).to(device), starts[:-1, None], starts)
    times = {}
    for name, step in ways.items():
        times[name] = microseconds(step, logits := fresh.clone(), repeats)
        assert torch.equal(logits, expected), name
    return times


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    print(torch.cuda.get_device_name())
    for batch in (1, 8, 32, 128, 256, 512):
        times = compare(batch, torch.device("cuda"))
        print(f"batch {batch:3}:", *(f"{name} {time:6.0f} µs " for name, time in times.items()))
