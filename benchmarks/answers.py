"""How many of a served model's answers are right, how many loop, and how well `guided_scores` tells right from wrong.

    git clone --depth 1 https://github.com/ShishirPatil/gorilla
    python benchmarks/answers.py gorilla/berkeley-function-call-leaderboard/bfcl_eval/data --url http://localhost:8000

The cases are the simple Python calls of the Berkeley Function Calling Leaderboard (BFCL), with its authors' answers.
Cases of your own go in a file, one on each line: a `question`, a `schema` and, under `right`, a list of the right
values for each key. As in BFCL, "" in such a list lets the key be left out.
"""

import argparse
import json
import math
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from vllm_guided_plugin.runtime.loops import PLAIN_LOOP

AT_ONCE = 32
BFCL_FILE = "BFCL_v4_simple_python.json"
BFCL_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
DETECTION = {"min_pattern_size": 1, "max_pattern_size": 20, "min_count": 8}
# Each makes one number of an answer's scores, which should be higher for a right answer.
CONFIDENCES = {
    "product of probability": lambda scores: math.prod(score["probability"] for score in scores),
    "least probability": lambda scores: min((score["probability"] for score in scores), default=1),
    "most overridden": lambda scores: -max((score["overridden"] for score in scores), default=0),
}


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def bfcl_cases(folder):
    answers = {line["id"]: line["ground_truth"][0] for line in lines_of(folder / "possible_answer" / BFCL_FILE)}
    for case in lines_of(folder / BFCL_FILE):
        [right] = answers[case["id"]].values()
        schema = with_standard_types(case["function"][0]["parameters"])
        yield {"question": case["question"][0][-1]["content"], "schema": schema, "right": right}


def with_standard_types(schema):
    schema = dict(schema)
    if (kind := schema.pop("type", "any")) != "any":
        schema = {"type": BFCL_TYPES.get(kind, kind)} | schema
    if "items" in schema:
        schema["items"] = with_standard_types(schema["items"])
    if "properties" in schema:
        schema["properties"] = {key: with_standard_types(value) for key, value in schema["properties"].items()}
    return schema


def is_right(value, expected):
    """As BFCL compares: strings without their case, spaces and some punctuation."""
    if isinstance(expected, dict):
        if not isinstance(value, dict) or not value.keys() <= expected.keys():
            return False
        return all(
            any(is_right(value[key], option) for option in options) if key in value else "" in options
            for key, options in expected.items()
        )
    if isinstance(expected, list):
        return isinstance(value, list) and len(value) == len(expected) and all(map(is_right, value, expected))
    if isinstance(expected, str) and isinstance(value, str):
        plain = partial(re.sub, r"[ ,./\-_*^]", "")
        return plain(value).lower() == plain(expected).lower()
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


def answer(http, given, case):
    """A verdict on the model's answer, with its text and its scores."""
    question = f"Request: {case['question']}\n\nWrite the values that this request gives, as one JSON object."
    options = {"guided_scores": True, "guided_schema_in_prompt": not given.hide_schema, "guided_finish": given.finish}
    body = {
        "messages": [{"role": "user", "content": question}],
        "structured_outputs": {"json": case["schema"]},
        "vllm_xargs": options,
        "repetition_detection": DETECTION if given.finish == "close" else None,
        "temperature": 0,
        "max_tokens": given.max_tokens,
        "return_token_ids": True,
    }
    if (reply := http.post("/v1/chat/completions", json=body)).status_code == 400:
        return {"verdict": "refused", "text": reply.text}
    [choice] = reply.raise_for_status().json()["choices"]
    text = choice["message"]["content"]
    if choice["finish_reason"] != "stop":
        return {"verdict": "cut in a loop" if PLAIN_LOOP.lap(choice["token_ids"]) else "cut otherwise", "text": text}
    verdict = "right" if is_right(json.loads(text), case["right"]) else "wrong"
    is_steered = choice["stop_reason"] == "guided_close"
    return {"verdict": verdict, "text": text, "scores": choice["guided_scores"], "is_steered": is_steered}


def auroc(right, wrong):
    """The chance that a right answer gets a higher number than a wrong one. A tie counts half."""
    return sum((high > low) + (high == low) / 2 for high in right for low in wrong) / (len(right) * len(wrong))


def report(results):
    verdicts = Counter(result["verdict"] for result in results)
    print(f"{len(results):5} cases")
    for verdict in ("right", "wrong", "cut in a loop", "cut otherwise", "refused"):
        print(f"{verdicts[verdict]:5} {verdict}")
    print(f"{sum(result.get('is_steered', False) for result in results):5} steered, among the right and the wrong")
    for name, confidence in CONFIDENCES.items() if verdicts["right"] and verdicts["wrong"] else ():
        right, wrong = (
            [confidence(result["scores"].values()) for result in results if result["verdict"] == verdict]
            for verdict in ("right", "wrong")
        )
        print(f"{auroc(right, wrong):.3f} AUROC of the {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="BFCL's data folder, or a file of cases")
    parser.add_argument("--url", default="http://localhost:8000", help="of the server, whose key is VLLM_API_KEY")
    parser.add_argument("--first", type=int, help="take only so many cases")
    parser.add_argument("--hide-schema", action="store_true", help="leave the schema out of the prompt")
    parser.add_argument("--finish", choices=("cut", "close"), default="cut", help="close also detects loops")
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--out", type=Path, help="write each answer here, with its verdict and its scores")
    given = parser.parse_args()
    cases = list(bfcl_cases(given.cases) if given.cases.is_dir() else lines_of(given.cases))[: given.first]
    headers = {"authorization": f"Bearer {key}"} if (key := os.environ.get("VLLM_API_KEY")) else {}
    with httpx.Client(base_url=given.url, headers=headers, timeout=None) as http, ThreadPoolExecutor(AT_ONCE) as pool:
        results = list(pool.map(partial(answer, http, given), cases))
    if given.out:
        given.out.write_text("".join(json.dumps(result) + "\n" for result in results))
    report(results)


if __name__ == "__main__":
    main()
