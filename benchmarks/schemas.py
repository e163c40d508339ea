"""How many real schemas each backend serves rightly, and how long their first masks take.

    git clone --depth 1 https://github.com/guidance-ai/jsonschemabench
    python benchmarks/schemas.py jsonschemabench/maskbench/data --first 1000

A file holds one case, or a list of them as in the JSON Schema Test Suite: a `schema`, and `tests` with `data` and
`valid`. A case passes if the masks let every valid text through, and no invalid one. The labels take objects to be open
and keys to come in any order, so the plugin is asked for that.
"""

import argparse
import json
import random
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from _stack import Stack, environment_for

OPTIONS = {"guided_extra_keys": "allow", "guided_key_order": "any"}
VERDICTS = ("ok", "accepts invalid", "rejects valid", "refused", "crashes or hangs")
CASE_SECONDS, MEMORY = 30, 8 << 30


def cases_in(folder, first):
    paths = sorted(folder.glob("*.json"))
    random.Random(0).shuffle(paths)
    found = (json.loads(path.read_text(encoding="utf-8-sig")) for path in paths[:first])
    return [case for each in found for case in (each if isinstance(each, list) else [each])]


def judge(stack, case):
    """The verdict, and the milliseconds to the first mask."""
    schema, started = json.dumps(case["schema"]), time.perf_counter()
    try:
        stack.masks([stack.open(OPTIONS, json=schema)])
    except Exception:
        return "refused", None
    first_mask = 1e3 * (time.perf_counter() - started)
    texts = [(json.dumps(test["data"], ensure_ascii=False), test["valid"]) for test in case.get("tests", ())]
    wrong = {is_valid for text, is_valid in texts if stack.allows(stack.open(OPTIONS, json=schema), text) != is_valid}
    return "accepts invalid" if False in wrong else "rejects valid" if wrong else "ok", first_mask


def judge_until_killed(backend, cases):
    """Some schemas make a stock engine take all the memory that there is, or never return."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    stack = Stack(backend)
    print("ready", flush=True)
    for case in cases:
        signal.alarm(CASE_SECONDS)
        print(json.dumps(judge(stack, case)), flush=True)


def measure(backend, count):
    results = []
    while len(results) < count:
        command = [sys.executable, *sys.argv, "--backends", backend, "--start", str(len(results))]
        done = subprocess.run(command, env=environment_for(backend), capture_output=True, text=True)
        _, ready, printed = done.stdout.partition("ready\n")
        if not ready:
            sys.exit(done.stderr)
        results += [json.loads(line) for line in printed.splitlines() if line.startswith('["')]
        results += [("crashes or hangs", None)] * (len(results) < count)
    verdicts, times = Counter(verdict for verdict, _ in results), [ms for _, ms in results if ms]
    print(f"{backend}:", ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in VERDICTS))
    figures = statistics.median(times), statistics.mean(times), statistics.quantiles(times, n=100)[-1]
    print("  first mask: median {:.1f} ms, mean {:.1f} ms, 99th percentile {:.0f} ms".format(*figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, help="take this many files, in a fixed random order")
    parser.add_argument("--backends", nargs="+", default=["auto", "guidance", "plugin"])
    parser.add_argument("--start", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    cases = cases_in(given.folder, given.first)
    if given.start is None:
        for backend in given.backends:
            measure(backend, len(cases))
    else:
        judge_until_killed(given.backends[0], cases[given.start :])
