"""The speculative method `guided` on vLLM's own scheduler, GPU worker and rejection sampler, with a real model."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from parsers import VLLM
from servers import REAL_RUNNER, TEXT, metric, serve, texts
from support import MODEL, assert_conforms, record

pytestmark = pytest.mark.skipif(VLLM < (0, 35), reason="the method needs vLLM 0.35")

SIZES = "--dtype float32 --max-model-len 128 --max-num-seqs 4 --max-num-batched-tokens 64 --block-size 32"
# Each draft takes the interpreter a while, so a full batch has only one.
METHOD = {
    "method": "guided",
    "num_speculative_tokens": 4,
    "num_speculative_tokens_per_batch_size": [[1, 3, 4], [4, 4, 1]],
}
DRAFTS = ["--speculative-config", json.dumps(METHOD)]
SHORT = {"type": "string", "maxLength": 10}
PERSON = record(customer_first_name=SHORT, is_premium_member={"type": "boolean"}, country_code={"enum": ["FR", "DE"]})
PROMPT = "Anna of France, a premium member, as JSON: "


@pytest.fixture(scope="module")
def http():
    with serve(*SIZES.split(), *DRAFTS, "--async-scheduling", **REAL_RUNNER) as client:
        yield client
        assert "Traceback" not in client.log(), client.log().partition("Traceback")[2][:5000]


def counted(http):
    names = ("vllm:generation_tokens", "vllm:spec_decode_num_accepted_tokens", "guided_draft_waits")
    return [metric(http, f"{name}_total") for name in names]


def test_an_unconstrained_request_is_drafted_by_look_up_and_is_not_waited_for(http):
    [text] = texts(http, TEXT, prompt="red green blue cyan, " * 3, temperature=0, max_tokens=7)
    tokens, accepted, waits = counted(http)
    assert (tokens, waits) == (7, 0) and accepted >= 2, text


def test_greedy_output_is_the_same_token_for_token_in_far_fewer_passes(http, monkeypatch):
    from vllm import LLM, SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    requests = [({"json": PERSON}, 60), (None, 6), ({"json": PERSON}, 9)]

    def served(request):
        fields = {"prompt": PROMPT, "temperature": 0, "max_tokens": request[1], "return_token_ids": True}
        return http.post(TEXT, json=fields | {"structured_outputs": request[0]}).raise_for_status().json()["choices"][0]

    before = counted(http)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(served, requests))
    tokens, accepted, waits = (now - then for now, then in zip(counted(http), before, strict=True))
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
    params = [
        SamplingParams(temperature=0, max_tokens=most, structured_outputs=given and StructuredOutputsParams(**given))
        for given, most in requests
    ]
    plain = LLM(MODEL, max_model_len=128, enforce_eager=True).generate([PROMPT] * 3, params, use_tqdm=False)
    assert [choice["token_ids"] for choice in found] == [list(result.outputs[0].token_ids) for result in plain]
    assert_conforms(PERSON, [found[0]["text"]])
    assert tokens / (tokens - accepted) > 1.6 and waits


def test_sampling_keeps_its_distribution(http):
    """One of the two endings is always the draft. Taking it more or less often than the model would shows here."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model, count = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL), 28
    logits = model(torch.tensor([tokenizer.encode("Seat 11")])).logits[
        0, -1, tokenizer.convert_tokens_to_ids(["A", "B"])
    ]
    chance, before = (logits.float() / 2).softmax(0)[1].item(), counted(http)
    outputs = texts(http, TEXT, prompt="Seat 1", guided_regex="1[AB]", temperature=2, top_k=0, n=count, max_tokens=2)
    _, accepted, _ = (now - then for now, then in zip(counted(http), before, strict=True))
    assert 0.25 < chance < 0.75 and set(outputs) == {"1A", "1B"}
    assert abs(outputs.count("1B") - chance * count) < 3 * (count * chance * (1 - chance)) ** 0.5
    assert accepted == outputs.count("1B")
