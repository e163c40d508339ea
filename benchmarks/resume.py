"""Whether real outputs that are cut at a random byte can be resumed with `guided_prefix`.

    python benchmarks/resume.py jsonschemabench/maskbench/data --count 1000

`schemas.py` says where the folder comes from. After each cut, the masks must let the rest of the instance through, and
a model that picks tokens at random must end with a value that `jsonschema` accepts.
"""

import argparse
import itertools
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

RANDOM_TOKENS = 8


def resumed(stack, vocabulary, schema, data, rng):
    cut = rng.randrange(1, len(data))
    options = OPTIONS | {"guided_prefix": data[:cut]}
    request = stack.open(options, json=json.dumps(schema))
    if not all(stack.step(request, token) for token in [*vocabulary.longest_tokens(data[cut:]), vocabulary.eos]):
        return "rejects its own rest"
    request, written = stack.open(options | {"guided_finish": "close"}, json=json.dumps(schema)), data[:cut]
    request.max_tokens = RANDOM_TOKENS + 2 * len(data) + 50
    for count in itertools.count():
        allowed = np.flatnonzero(np.unpackbits(stack.masks([request])[0].view(np.uint8), bitorder="little"))
        # After a few tokens of any kind, it ends what it can.
        endings = [token for sign in (b"}", b"]", b'"') if (token := vocabulary.ids[sign][0]) in allowed]
        token = int(rng.choice(endings if endings and count >= RANDOM_TOKENS else allowed))
        token = vocabulary.eos if vocabulary.eos in allowed else token
        if not stack.advance(request, token):
            return "fails"
        if token == vocabulary.eos:
            return verdict_on(schema, written.decode())
        if request.num_output_tokens == request.max_tokens:
            return "is cut again"
        written += vocabulary.tokens[token]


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
            verdict = resumed(stack, vocabulary, case["schema"], texts[0].encode(), rng)
        except ConstraintError as error:
            verdict = f"is refused: {error}"
        verdicts[verdict.partition(":")[0]] += 1
        if verdict != "valid":
            print(f"case {number}: {verdict}", flush=True)
    print(dict(verdicts))
