"""Copy plus kernel for one warm step on a GPU: vLLM's dense masks against row numbers into the table."""

import sys
import time
from types import SimpleNamespace

import numpy as np
import torch
from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker

from vllm_guided_plugin._vllm.transport import RowNumbers
from vllm_guided_plugin.kernels.table import Sender, Table
from vllm_guided_plugin.matching.bitmasks import stacked

VOCABULARY, DISTINCT_MASKS, REPEATS = 151_936, 64, 200


def microseconds(step):
    for _ in range(20):
        step()
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(REPEATS):
        step()
        torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - started) / REPEATS


def compare(batch, device, rng):
    words = (VOCABULARY + 31) // 32
    # Half allow nearly everything, as in a string, and half nearly nothing.
    distinct = [np.packbits(rng.random(32 * words) < (0.98, 0.001)[n % 2]).tobytes() for n in range(DISTINCT_MASKS)]
    masks, ids = [distinct[n % DISTINCT_MASKS] for n in range(batch)], [str(n) for n in range(batch)]
    starts = torch.arange(batch + 1, dtype=torch.int32, device=device)
    theirs = torch.randn((batch, VOCABULARY), dtype=torch.bfloat16, device=device)
    ours, dense = theirs.clone(), stacked(masks)
    worker, sender, table = StructuredOutputsWorker(batch, VOCABULARY, device, 1), Sender(4096, words), Table(device)

    def stock():
        worker.apply_grammar_bitmask(theirs, SimpleNamespace(req_ids=ids, cu_num_logits=starts), ids, dense)

    def with_table():
        table.receive(update := sender.update(masks))
        rows = update.rows[:, None].view(RowNumbers)
        rows.table = table
        rows.apply(ours, ids, ids, starts)

    times = microseconds(stock), microseconds(with_table)
    assert torch.equal(ours, theirs)
    return times


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    print(torch.cuda.get_device_name(), "\nbatch   dense µs   table µs")
    for batch in (1, 8, 32, 128, 256, 512):
        print("{:5} {:10.0f} {:10.0f}".format(batch, *compare(batch, torch.device("cuda"), np.random.default_rng(0))))
