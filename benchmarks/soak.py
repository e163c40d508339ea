"""5,000 requests to a server on loopback, 32 at a time: new, repeated and bad constraints, disconnects, killed helpers.

Exits with 1 on a 500, an invalid finished output, or a request that goes on after its client has left.
Memory is that of the server and all its processes.
"""

import contextlib
import json
import os
import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import _traffic
import httpx
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import TEXT, body, leave_in_mid_stream, metric, serve, wait_until_idle
from support import is_valid, load_strictly, record

REQUESTS, AT_ONCE, REPORT_EVERY = 5000, 32, 500
KINDS = {"new": 30, "repeated": 43, "close": 3, "regex": 10, "bad": 8, "leave": 2.7, "hang up": 3, "kill": 0.3}
# Only a request whose client hangs up may have this many tokens, so none should get near it.
ENDLESS = 1000
BAD = [{"guided_json": record(a={"enum": []})}, {"guided_regex": "a("}, {"guided_grammar": 'root ::= "a" root'}]
SET = {"type": "array", "items": {"type": "string", "maxLength": 2}, "uniqueItems": True, "minItems": 2, "maxItems": 3}


def small_schema(rng):
    name, most = rng.choice(_traffic.WORDS), rng.randint(1, 9)
    fields = [SET, {"type": "string", "maxLength": most}, {"type": "integer", "minimum": most, "maximum": most**4}]
    return record(**{name: rng.choice(fields), "kind": {"enum": rng.sample(_traffic.WORDS, 3)}})


def one(http, number):
    """What became of the request."""
    rng = random.Random(number)
    [kind] = rng.choices(list(KINDS), KINDS.values())
    if kind == "hang up":
        endless = rng.choice([{"ignore_eos": True}, {"guided_regex": "[a-z]{20000}"}])
        leave_in_mid_stream(http, n=rng.randint(1, 3), max_tokens=ENDLESS, **endless)
        return "hung up"
    schema = small_schema(rng if kind in ("new", "leave", "kill") else random.Random(rng.randrange(20)))
    regex = f"[a-f]{{{rng.randint(1, 30)}}}-{rng.randrange(100)}"
    fields = (
        {"guided_regex": regex} if kind == "regex" else rng.choice(BAD) if kind == "bad" else {"guided_json": schema}
    )
    request = body(
        TEXT, seed=number, max_tokens=30 if kind == "close" else 80, guided_whitespace_pattern=" ?", **fields
    )
    if kind == "close":
        request["vllm_xargs"] = {"guided_finish": "close"}
    if kind == "kill":
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            children = psutil.Process(http.process.pid).children()
            rng.choice([child for child in children if "planning.helper" in " ".join(child.cmdline())]).kill()
    try:
        reply = http.post(TEXT, json=request, timeout=0.02 if kind == "leave" else 120)
    except httpx.TimeoutException:
        return "left" if kind == "leave" else "FAULT: timed out"
    if reply.status_code != 200:
        crashed = "crashed" in reply.text
        expected = reply.status_code == 400 and (kind == "bad" or crashed)
        return f"FAULT: {reply.status_code} {reply.text}" if not expected else "helper killed" if crashed else "refused"
    [choice] = reply.json()["choices"]
    if choice["finish_reason"] != "stop" and kind != "close":
        return "cut"
    try:
        valid = (
            re.fullmatch(regex, choice["text"]) if kind == "regex" else is_valid(schema, load_strictly(choice["text"]))
        )
    except (AssertionError, json.JSONDecodeError):
        valid = False
    return "valid" if valid and kind != "bad" else f"FAULT: {choice['text']!r}"


def main():
    os.environ.update(VLLM_GUIDED_NO_GPU="1", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
    outcomes = Counter()
    with serve("--load-format", "dummy", "--disable-uvicorn-access-log") as http, ThreadPoolExecutor(AT_ONCE) as pool:
        server = psutil.Process(http.process.pid)
        for done, outcome in enumerate(pool.map(lambda number: one(http, number), range(REQUESTS)), 1):
            outcomes[outcome] += 1
            if done % REPORT_EVERY == 0:
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory = sum(process.memory_info().rss for process in [server, *server.children(recursive=True)])
                    print(f"{done:5} requests {memory >> 20:6} MB", flush=True)
        wait_until_idle(http)
        lengths = 'vllm:request_generation_tokens_bucket{engine="0",le='
        if ran_on := metric(http, lengths + '"+Inf"') - metric(http, lengths + '"500.0"'):
            outcomes["FAULT: went on after its client left"] = int(ran_on)
        print(dict(outcomes), f"{metric(http, 'guided_helper_restarts_total'):.0f} helper restarts")
    return any(outcome.startswith("FAULT") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
