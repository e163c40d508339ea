"""What a quote costs: the time to the first mask and for a step, by the size of the source.

The sources are the docstrings of Python's standard library, and one paragraph over and over, which is the worst case
for the index. Each output is an object with ten quotes, and each request has a source that is new to the server.
"""

import ast
import base64
import gc
import json
import random
import sysconfig
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from statistics import mean, median
from time import thread_time

from vllm_guided_plugin.constraint import Constraint
from vllm_guided_plugin.language.sources import source_for
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.runtime import Masker
from vllm_guided_plugin.vocabulary import Vocabulary

QUOTE = {"type": "string", "x-guided-quote": True, "maxLength": 200}
SCHEMAS = {
    "quotes": {"properties": {"quotes": {"type": "array", "items": QUOTE}}},
    "unique quotes": {"properties": {"quotes": {"type": "array", "items": QUOTE, "uniqueItems": True}}},
}
REQUESTS = 5


def tekken() -> Vocabulary:
    pieces = json.loads((files("mistral_common") / "data/tekken_240911.json").read_text())["vocab"][:130_072]
    tokens = [b""] * 1000 + [base64.b64decode(piece["token_bytes"]) for piece in pieces]
    return Vocabulary(tokens, {"<s>": 1, "</s>": 2}, {}, 2, "Tekken")


def docstrings() -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                yield ast.get_docstring(node) or ""


def measure(masker: Masker, schema: object, text: str) -> tuple[float, list[float]]:
    """In CPU time: the median first mask, and every step."""
    plan, rng, firsts, steps = masker.planner.plan(Constraint.of("json", schema)), random.Random(0), [], []
    # The first request also builds what all of a vocabulary's quotes share.
    for number in range(REQUESTS + 1):
        words = text.split(" ")
        quotes = {" ".join(words[at : at + 8])[:200] or "e" for at in rng.sample(range(len(words) - 8), 10)}
        tokens = masker.vocabulary.fewest_tokens(json.dumps({"quotes": sorted(quotes)}, ensure_ascii=False).encode())
        started = thread_time()
        matcher = masker.open(plan, source=source_for(plan.quotes, {"guided_source": f"{text} {number}"}))
        matcher.mask()
        firsts.append(thread_time() - started)
        for token in tokens or ():
            started = thread_time()
            assert matcher.advance(token) and matcher.mask()
            steps += [thread_time() - started] * bool(number)
    return median(firsts[1:]), sorted(steps)


def main() -> None:
    masker, prose = Masker(Planner(tekken())), "\n".join(docstrings())
    masker.warm()
    # As in a server, where full collections are rare.
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    sources = {"10 kB": prose[:10_000], "100 kB": prose[:100_000], "100 kB, repeated": prose[:500] * 200}
    sources["1 MB"] = (prose + prose[::-1])[:1_000_000]
    print("| source | schema | first mask | step: mean | median | slowest |\n| --- | --- | --- | --- | --- | --- |")
    for name, text in sources.items():
        for kind, schema in SCHEMAS.items():
            first, steps = measure(masker, schema, text)
            times = [f"{1000 * seconds:.2f} ms" for seconds in (mean(steps), median(steps), steps[-1])]
            print(f"| {name} | {kind} | {1000 * first:.0f} ms | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
