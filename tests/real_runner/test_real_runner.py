"""A real model behind a plain `vllm serve`, on vLLM's own GPU worker, mask kernel, sampler and rejection sampler.

Each server has async scheduling, drafts, prompts longer than a step, and too few blocks for its batch.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import REAL_RUNNER, TEXT, body, choices, leave_in_mid_stream, metric, serve, texts, wait_until_idle
from support import MODEL, assert_conforms, record

SIZES = "--dtype float32 --max-model-len 128 --max-num-seqs 4 --max-num-batched-tokens 32 --block-size 32"
SIZES += " --num-gpu-blocks-override 7 --no-enable-prefix-caching --async-scheduling"
DRAFTS = ["--speculative-config", json.dumps({"method": "ngram", "num_speculative_tokens": 3})]
STYLE = ["--guided-decoding-disable-any-whitespace", "--guided-decoding-disable-additional-properties"]
CITY = record(city={"type": "string", "maxLength": 12}, unit={"enum": ["celsius", "kelvin"]}, rain={"type": "boolean"})
# The examples give the drafts something to copy, right and wrong.
PROMPT = '{"city":"Oslo","unit":"celsius","rain":true}\n{"city":"Rome","unit":"fahrenheit","rain":false}\n'
PROMPT += "And one more, for the capital of France, with the same fields as these two have:\n"
# Each has a step of the sampler decide the output.
SAMPLER_CASES = [
    {"choice": ["1", "123"], "min_tokens": 9},
    {"choice": ["1", "123"], "ignore_eos": True},
    {"regex": "[0-9]{4}", "allowed_token_ids": [2, 33, 39], "bad_words": ["11", "77"]},
    {"regex": "[0-9]{4}", "allowed_token_ids": [2, 35, 36], "frequency_penalty": 2.0, "presence_penalty": 2.0},
    {"regex": "[0-9]{4}", "repetition_penalty": 2.0},
]


@pytest.fixture(scope="module", params=["dense", "table"])
def http(request):
    table = ["--guided-decoding-mask-table"] * (request.param == "table")
    with serve("--guided-decoding-backend", "auto", *SIZES.split(), *DRAFTS, *STYLE, *table, **REAL_RUNNER) as client:
        client.has_table = bool(table)
        yield client


@pytest.fixture(scope="module")
def no_gpu():
    """The same model on the no-GPU device, which has no drafts and reads each prompt whole."""
    from vllm import LLM, SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        llm = LLM(MODEL, max_model_len=128, enforce_eager=True, guided_decoding_disable_any_whitespace=True)

    def greedy(prompt, constraint, wanted="text", **fields):
        outputs = StructuredOutputsParams(**constraint) if constraint else None
        params = SamplingParams(**{"max_tokens": 40} | fields, temperature=0, structured_outputs=outputs)
        return getattr(llm.generate(prompt, params, use_tqdm=False)[0].outputs[0], wanted)

    return greedy


def greedy(http, prompt, constraint, **fields):
    fields = {"max_tokens": 40} | fields
    return texts(http, TEXT, prompt=prompt, temperature=0, structured_outputs=constraint, **fields)[0]


def test_a_mixed_batch_with_drafts_and_preemption_gives_the_tokens_of_plain_decoding(http, no_gpu):
    requests = [{"json": CITY}, None, {"regex": r'\{"city":"[A-Z][a-z]{2,8}","unit":"kelvin"\}'}, {"json": CITY}]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda constraint: greedy(http, PROMPT, constraint, max_tokens=24), requests))
    assert found == [no_gpu(PROMPT, constraint, max_tokens=24) for constraint in requests]
    assert_conforms(CITY, found[::3])
    drafted, accepted = (metric(http, f"vllm:spec_decode_num_{kind}_tokens_total") for kind in ("draft", "accepted"))
    assert drafted > accepted > 0 and metric(http, "vllm:num_preemptions_total") > 0


def test_the_log_says_who_applies_the_masks_and_only_the_table_patches_the_worker(http):
    assert greedy(http, "Go.", {"choice": ["a"]}) == "a"
    table = ["row numbers into a table", "applied by the plugin's Triton kernel", "masks are 1 wide, patched: True"]
    dense = ["sends dense masks", "masks are 1536 wide, patched: False"]
    assert [line for line in table + dense if line in http.log()] == (table if http.has_table else dense)


def test_the_no_gpu_device_samples_as_vllm_does(http, no_gpu):
    def on(generate, case):
        constraint = {kind: case[kind] for kind in ("choice", "regex") if kind in case}
        return generate("1 1 1 1 ", constraint, **{name: case[name] for name in case.keys() - constraint.keys()})

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda case: on(lambda *a, **k: greedy(http, *a, **k), case), SAMPLER_CASES))
    assert found == [on(no_gpu, case) for case in SAMPLER_CASES] and found[:2] == ["123", "123"]


def test_scores_with_drafts_beside_another_request_are_those_of_plain_decoding(http, no_gpu):
    # The drafts copy the example, and the masks rule its year out.
    prompt, options = '{"a":"unsure","year":"1993"}\n', {"guided_scores": True}
    constraint = {"json": record(a={"enum": ["unsure", "unwell"]}, year={"type": "string", "pattern": "^[5-7]$"})}
    before = metric(http, "vllm:spec_decode_num_accepted_tokens_total")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(greedy, http, "Go.", {"regex": "[a-z]{99}"}, max_tokens=5)
        [choice] = choices(
            http, TEXT, prompt=prompt, structured_outputs=constraint, vllm_xargs=options, temperature=0, max_tokens=20
        )
    found, expected = choice["guided_scores"], no_gpu(prompt, constraint, "guided_scores", extra_args=options)
    assert found["/a"].pop("labels") == pytest.approx(expected["/a"].pop("labels"), abs=1e-3)
    assert found == {pointer: pytest.approx(expected[pointer], abs=1e-3) for pointer in ("/a", "/year")}
    assert found["/year"]["overridden"] > 0.9 and metric(http, "vllm:spec_decode_num_accepted_tokens_total") > before


def test_several_sampled_choices_and_closing_in_time(http):
    schema = record(a={"type": "string"})
    fields = {"guided_json": schema, "vllm_xargs": {"guided_finish": "close"}, "max_tokens": 7, "temperature": 2}
    outputs = [choice["text"] for choice in choices(http, TEXT, n=2, **fields)]
    assert_conforms(schema, outputs)
    assert len(set(outputs)) == 2 and all(text.startswith('{"a":"') for text in outputs)


def test_an_abort_and_a_dead_end_cost_only_their_own_request(http):
    before = metric(http, "vllm:generation_tokens_total")
    leave_in_mid_stream(http, n=2, guided_regex="[a-z]{2000}", max_tokens=120)
    wait_until_idle(http)
    assert metric(http, "vllm:generation_tokens_total") - before < 120
    reply = http.post(TEXT, json=body(TEXT, n=3, guided_regex="7x", bad_words=["x"], max_tokens=9))
    assert reply.status_code == 400 and "bad_words" in reply.text
    assert greedy(http, "Go.", {"choice": ["alive"]}) == "alive"
