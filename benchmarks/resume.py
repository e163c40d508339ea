"""Whether real outputs that are cut at a random byte can be resumed with `guided_prefix`.

    python benchmarks/resume.py jsonschemabench/maskbench/data --count 1000

`schemas.py` says where the folder comes from. After each cut, the first mask must be that of an output which was never
cut, and the rest of the instance must pass. For every tenth, a model that picks tokens at random goes on instead, under
`guided_finish: close`, and `jsonschema` must accept what it ends with.
"""

import argparse
import json
import random
import re
from collections import Counter
from pathlib import Path

import jsonschema
import numpy as np
import referencing
from _stack import Stack
from schemas import OPTIONS, cases_in

from vllm_guided_plugin import ConstraintError
from vllm_guided_plugin.vocabulary import Vocabulary

SPARE_TOKENS, RANDOM_EVERY = 10, 10


def resumed(stack, vocabulary, schema, data, rng, also_at_random):
    cut, source = rng.randrange(1, len(data)), json.dumps(schema)
    options, rest = OPTIONS | {"guided_prefix": data[:cut]}, [*vocabulary.longest_tokens(data[cut:]), vocabulary.eos]
    request, uncut = stack.open(options, json=source), stack.open(OPTIONS, json=source)
    if not all(stack.advance(uncut, token) for token in vocabulary.longest_tokens(data[:cut])):
        return "is rejected without a cut"
    if not np.array_equal(*stack.masks([request, uncut])):
        return "has another mask"
    if not all(stack.step(request, token) for token in rest):
        return "rejects its own rest"
    if not also_at_random:
        return "valid"
    request, written = stack.open(options | {"guided_finish": "close"}, json=source), data[:cut]
    request.max_tokens = len(rest) + SPARE_TOKENS
    while request.num_output_tokens < request.max_tokens:
        token = int(
            rng.choice(np.flatnonzero(np.unpackbits(stack.masks([request])[0].view(np.uint8), bitorder="little")))
        )
        if not stack.advance(request, token):
            return "fails at random"
        if token == vocabulary.eos:
            return verdict_on(schema, written.decode())
        written += vocabulary.tokens[token]
    return "is cut again at random"


def verdict_on(schema, text):
    value = json.loads(text)
    try:
        if jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry()).is_valid(value):
            return "valid"
    except (re.error, referencing.exceptions.Unresolvable):
        return "has a schema that jsonschema cannot check"
    return "invalid"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="take one instance from each of this many schemas")
    given = parser.parse_args()
    stack, rng, verdicts = Stack("plugin"), random.Random(0), Counter()
    vocabulary = Vocabulary.of(stack.tokenizer)
    for number, case in enumerate(cases_in(given.folder, 2 * given.count)):
        texts = [json.dumps(test["data"], ensure_ascii=False) for test in case.get("tests", ()) if test["valid"]]
        if not texts or len(texts[0]) < 2 or verdicts.total() == given.count:
            continue
        try:
            stack.open(OPTIONS, json=json.dumps(case["schema"]))
        except ConstraintError:
            continue
        try:
            verdict = resumed(
                stack, vocabulary, case["schema"], texts[0].encode(), rng, verdicts.total() % RANDOM_EVERY == 0
            )
        except ConstraintError as error:
            verdict = f"is refused: {error}"
        verdicts[verdict.partition(":")[0]] += 1
        if verdict != "valid":
            print(f"case {number}: {verdict}", flush=True)
    print(dict(verdicts))
