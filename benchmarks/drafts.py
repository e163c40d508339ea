"""Tokens for each forward pass with no drafts, `ngram`, `suffix` and `guided`, on extraction and on tool calls.

A real model runs behind `vllm serve`. Without a GPU that is vLLM's own model runner in Triton's interpreter, which
takes about half an hour. "New" is each schema's first request, and "warm" its second, about other facts.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import CHAT, REAL_RUNNER, body, metric, serve
from support import record

METHODS, DRAFTS = (None, "ngram", "suffix", "guided"), 6
FLAGS = "--dtype float32 --max-model-len 256 --max-num-seqs 4 --max-num-batched-tokens 256 --block-size 32"
FLAGS += " --enable-auto-tool-choice --tool-call-parser hermes"
NAME, COUNT = {"type": "string", "maxLength": 16}, {"type": "integer", "minimum": 0, "maximum": 9999}
# Each task's name and schema, and the facts for its first and its second request.
TASKS = [
    (
        "record_order",
        record(customer_name=NAME, product_name=NAME, quantity=COUNT, is_gift={"type": "boolean"}),
        ["Maria ordered 3 lamps as a gift.", "Tom bought 12 pencils for himself."],
    ),
    (
        "book_flight",
        record(departure_city=NAME, arrival_city=NAME, cabin_class={"enum": ["economy", "business"]}),
        ["Fly from Oslo to Rome in business.", "Fly from Lima to Quito in economy."],
    ),
    (
        "add_film",
        record(title=NAME, release_year=COUNT, director=record(first_name=NAME, last_name=NAME)),
        ["Jaws, 1975, by Steven Spielberg.", "Alien, 1979, by Ridley Scott."],
    ),
    (
        "open_ticket",
        record(summary=NAME, priority={"enum": ["low", "medium", "high"]}, assigned_team=NAME),
        ["Login fails; urgent; for the web team.", "A typo; not urgent; for the docs team."],
    ),
]


def extraction(name, schema):
    return {"structured_outputs": {"json": schema}}


def tool_calls(name, schema):
    tool = {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}
    return {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False}


def counts(http):
    return [metric(http, f"vllm:{name}_total") for name in ("generation_tokens", "spec_decode_num_accepted_tokens")]


def run(http, workload, turn):
    """Tokens for each pass, and the outputs."""

    def ask(task):
        name, schema, facts = task
        messages = [{"role": "user", "content": f"{facts[turn]} Answer in JSON."}]
        request = body(CHAT, messages=messages, temperature=0, max_tokens=100, return_token_ids=True)
        return http.post(CHAT, json=request | workload(name, schema), timeout=900).json()["choices"][0]["token_ids"]

    before = counts(http)
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(ask, TASKS))
    tokens, accepted = (now - then for now, then in zip(counts(http), before, strict=True))
    return tokens / (tokens - accepted), outputs


def main():
    print("method   extraction: new  warm   tool calls: new  warm   same tokens as without drafts")
    expected = None
    for method in METHODS:
        config = json.dumps({"method": method, "num_speculative_tokens": DRAFTS})
        drafts = ["--speculative-config", config] if method else []
        with serve(*FLAGS.split(), *drafts, **({} if torch.cuda.is_available() else REAL_RUNNER)) as http:
            rates, outputs = zip(
                *[run(http, workload, turn) for workload in (extraction, tool_calls) for turn in (0, 1)], strict=True
            )
        expected = expected or outputs
        columns = "{:16.2f}{:6.2f}{:18.2f}{:6.2f}".format(*rates)
        print(f"{method or 'none':8}{columns}   {outputs == expected}", flush=True)


if __name__ == "__main__":
    main()
