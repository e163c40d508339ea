"""The public API gives the same results from many threads as from one."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import ARITHMETIC, MODEL, STRING, record
from transformers import AutoTokenizer

from vllm_guided_plugin import GuidedDecodingParams, Settings, check, explain, sample
from vllm_guided_plugin.processor import GuidedLogitsProcessor

CONSTRAINTS = [
    GuidedDecodingParams(json=record(a=STRING, b={"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True})),
    GuidedDecodingParams(json={"type": "object", "additionalProperties": {"type": "string", "format": "date"}}),
    GuidedDecodingParams(regex=r"[a-f]{3,30}-\d{4,9}"),
    GuidedDecodingParams(grammar=ARITHMETIC),
]


def on_threads(work, jobs):
    """They are switched often, so that a race shows at once."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(work, jobs))
    finally:
        sys.setswitchinterval(usual)


def test_explain_sample_and_check():
    def work(seed):
        # Two maskers, which are new to the threads.
        params, settings = CONSTRAINTS[seed // 4], Settings(cache_mb=200 + seed % 2, max_step_seconds=60)
        texts = sample(params, 2, seed, settings=settings)
        verdicts = [check(params, text + end, settings=settings) for text in texts for end in ("", "?")]
        return explain(params, settings=settings).report(), texts, verdicts

    found = on_threads(work, range(16))
    assert found == list(map(work, range(16)))
    assert all([verdict is None for verdict in verdicts] == [True, False] * 2 for *_, verdicts in found)


@pytest.mark.parametrize("backend", ["auto", "guidance"])
def test_processors_on_one_tokenizer_get_their_own_masks(backend):
    tokenizer, settings = AutoTokenizer.from_pretrained(MODEL), Settings(backend, max_step_seconds=60)

    def work(seed):
        processor = GuidedLogitsProcessor(CONSTRAINTS[seed % 4], tokenizer, settings=settings)
        rng, tokens, masks = random.Random(seed), [5], []
        while len(tokens) < 25 and tokens[-1] != tokenizer.eos_token_id:
            scores = processor(torch.tensor([tokens]), torch.zeros(1, len(tokenizer)))
            masks.append(hash((is_allowed := scores[0].isfinite().numpy()).tobytes()))
            tokens.append(int(rng.choice(is_allowed.nonzero()[0][:80])))
        return masks

    assert on_threads(work, range(8)) == list(map(work, range(8)))
