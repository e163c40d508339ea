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
import statistics
import time
from collections import Counter
from pathlib import Path

from _stack import Stack, in_own_process

OPTIONS = {"guided_extra_keys": "allow", "guided_key_order": "any"}
VERDICTS = ("ok", "accepts invalid", "rejects valid", "refused")


def cases_in(folder, first):
    paths = sorted(folder.glob("*.json"))
    random.Random(0).shuffle(paths)
    found = (json.loads(path.read_text(encoding="utf-8-sig")) for path in paths[:first])
    return [case for each in found for case in (each if isinstance(each, list) else [each])]


def judge(stack, case, first_masks):
    schema, started = json.dumps(case["schema"]), time.perf_counter()
    try:
        stack.masks([stack.open(OPTIONS, json=schema)])
    except Exception:
        return "refused"
    first_masks.append(1e3 * (time.perf_counter() - started))
    texts = [(json.dumps(test["data"], ensure_ascii=False), test["valid"]) for test in case.get("tests", ())]
    wrong = {is_valid for text, is_valid in texts if stack.allows(stack.open(OPTIONS, json=schema), text) != is_valid}
    return "accepts invalid" if False in wrong else "rejects valid" if wrong else "ok"


def measure(backend, cases):
    stack, first_masks = Stack(backend), []
    verdicts = Counter(judge(stack, case, first_masks) for case in cases)
    return (
        verdicts,
        statistics.median(first_masks),
        statistics.mean(first_masks),
        statistics.quantiles(first_masks, n=100)[-1],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, help="take this many files, in a fixed random order")
    parser.add_argument("--backends", nargs="+", default=["auto", "guidance", "plugin"])
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(given.measure, cases_in(given.folder, given.first))))
    else:
        for backend in given.backends:
            more = [str(given.folder), *(["--first", str(given.first)] if given.first else []), "--measure"]
            verdicts, *times = in_own_process(__file__, backend, *more)
            counts = ", ".join(f"{verdicts.get(verdict, 0)} {verdict}" for verdict in VERDICTS)
            print(
                "{:9}{}; first mask: median {:.1f} ms, mean {:.1f}, 99th percentile {:.0f}".format(
                    backend, counts, *times
                ),
                flush=True,
            )
