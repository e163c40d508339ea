"""Tokens for each forward pass with `ngram`, `suffix` and `guided`: `python benchmarks/drafts.py [METHOD...]`.

A real model runs behind `vllm serve`. Without a GPU that is vLLM's own model runner in Triton's interpreter, which
takes some minutes for each method. "New" is each schema's first request, and "warm" its second, about other facts.
"Waits" is the share of steps that waited for the one before. Methods that wrote the same tokens have the same digest.
The method `none` has no drafts.
"""

import json
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from _answers import WORKLOADS
from servers import CHAT, REAL_RUNNER, body, metric, serve

DRAFTS = 6
# By default `ngram` drafts only after five tokens have matched. It saves the most passes if one is enough.
METHODS = {"none": None, "ngram": {"prompt_lookup_min": 1, "prompt_lookup_max": 5}, "suffix": {}, "guided": {}}
FLAGS = "--dtype float32 --max-model-len 384 --max-num-seqs 4 --max-num-batched-tokens 256 --block-size 32"
FLAGS += " --enable-auto-tool-choice --tool-call-parser hermes"


class Result(NamedTuple):
    outputs: list[list[int]]
    tokens_a_pass: float
    waits: float
    steps: float


def counts(http):
    names = "vllm:spec_decode_num_drafts", "guided_draft_waits", "guided_draft_steps"
    return [metric(http, f"{name}_total") for name in names]


def run(http, requests):
    def ask(request):
        request = body(CHAT, temperature=0, max_tokens=130, return_token_ids=True) | request
        return http.post(CHAT, json=request, timeout=1800).raise_for_status().json()["choices"][0]["token_ids"]

    before = counts(http)
    with ThreadPoolExecutor(len(requests)) as pool:
        outputs = list(pool.map(ask, requests))
    drafted, waits, steps = (now - then for now, then in zip(counts(http), before, strict=True))
    # Each pass but a request's first has drafts. vLLM's count of accepted drafts will not do, since it has those after
    # an output's end too.
    return Result(outputs, sum(map(len, outputs)) / (len(requests) + drafted) if drafted else 1, waits, steps)


def main():
    print(f"{'method':8}{'workload':18}   new  warm  waits  digest")
    for method in sys.argv[1:] or METHODS:
        flags = FLAGS.split()
        if (options := METHODS[method]) is not None:
            config = {"method": method, "num_speculative_tokens": DRAFTS, **options}
            flags += ["--speculative-config", json.dumps(config)]
        # Without drafts, the no-GPU device writes the same tokens sooner.
        device = {} if torch.cuda.is_available() else {"VLLM_GUIDED_NO_GPU": "1"} if options is None else REAL_RUNNER
        with serve(*flags, **device) as http:
            for workload, (request, tasks) in WORKLOADS.items():
                turns = [[request(name, schema, facts[turn]) for name, schema, facts in tasks] for turn in (0, 1)]
                new, warm = (run(http, requests) for requests in turns)
                rates = f"{new.tokens_a_pass:6.2f}{warm.tokens_a_pass:6.2f}"
                waits = (new.waits + warm.waits) / max(1, new.steps + warm.steps)
                digest = zlib.crc32(json.dumps([new.outputs, warm.outputs]).encode())
                print(f"{method:8}{workload:18}{rates}{waits:7.0%}  {digest:08x}", flush=True)


if __name__ == "__main__":
    main()
