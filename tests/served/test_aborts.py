"""A request that ends early takes its work with it, and nothing else."""

import pytest
from servers import TEXT, body, leave_in_mid_stream, metric, texts, wait_until_idle

LONGEST = 1000


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize("fields", [{"ignore_eos": True}, {"guided_regex": "[a-z]{20000}"}])
def test_a_closed_stream_stops_generating(http, n, fields):
    ran_out = 'vllm:request_success_total{engine="0",finished_reason="length"'
    before = metric(http, ran_out), metric(http, "vllm:generation_tokens_total")
    leave_in_mid_stream(http, n=n, max_tokens=LONGEST, **fields)
    wait_until_idle(http)
    assert metric(http, ran_out) == before[0]
    assert metric(http, "vllm:generation_tokens_total") - before[1] < n * LONGEST
    assert texts(http, guided_choice=["alive"]) == ["alive"]


@pytest.mark.parametrize("stream", [False, True])
def test_one_failed_choice_among_several_fails_only_its_request(http, stream):
    reply = http.post(TEXT, json=body(TEXT, n=3, stream=stream, guided_regex="7x", bad_words=["x"]))
    assert reply.status_code == (200 if stream else 400) and "bad_words" in reply.text
    wait_until_idle(http)
    assert texts(http, guided_choice=["alive"]) == ["alive"]
