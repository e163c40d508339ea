import gc

import pytest
from support import Guided

from vllm_guided_plugin.deadline import Deadline


def test_each_piece_of_work_between_steps_is_excused_one_collection():
    deadline = Deadline(seconds=0)
    for _ in range(3):
        deadline.begin_work()
        gc.collect()
        assert not deadline.has_passed()
    gc.collect()
    assert deadline.has_passed()


def test_a_plan_that_uses_up_a_step_takes_no_time_from_another(monkeypatch):
    now = [0.0]
    for clock in ("monotonic", "thread_time"):
        monkeypatch.setattr(f"vllm_guided_plugin.deadline.{clock}", lambda: now[0])
    monkeypatch.setattr("vllm_guided_plugin.deadline._full_collections", lambda: 0)
    deadline = Deadline(seconds=1)
    deadline.begin_step()
    for plan, seconds, is_late in [
        ("slow", 2, True),
        ("other", 0.9, False),
        ("slow", 0.05, False),
        ("slow", 0.2, True),
    ]:
        deadline.begin_work(plan)
        now[0] += seconds
        assert deadline.has_passed() == is_late


@pytest.mark.parametrize("asks_for_a_mask", [True, False])
def test_an_output_that_runs_out_of_time_after_a_token_fails_at_the_next_one(monkeypatch, asks_for_a_mask):
    guided = Guided("grammar", 'root ::= "(" root* ")" | "a"', "native")
    matcher = guided.open()
    assert matcher.mask()
    monkeypatch.setattr(guided.masker.deadline, "seconds", -1.0)
    assert matcher.accept(guided.tokens("("))
    if asks_for_a_mask:
        assert matcher.mask() == matcher.cache.failed.mask.dense()
    for token in (*guided.tokens(")"), guided.masker.vocabulary.eos):
        assert not matcher.accept([token]) and "took too long" in matcher.error and not matcher.is_finished
