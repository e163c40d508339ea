import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import INTEGER, small_vocabulary

from vllm_guided_plugin import ConstraintError, Settings
from vllm_guided_plugin.constraint import Constraint
from vllm_guided_plugin.errors import OverloadedError
from vllm_guided_plugin.log import logger
from vllm_guided_plugin.plan import pack, unpack
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.planning.turns import Turn, Turns

pytestmark = pytest.mark.slow


def endless(number=0):
    """lark writes out every combination of optional parts."""
    return Constraint("grammar", "start: " + " ".join(f'"{number}-{n}"?' for n in range(40)))


QUICK = Constraint("regex", "a+")


@contextlib.contextmanager
def planner_with(**settings):
    planner = Planner(small_vocabulary(), Settings(**settings))
    try:
        yield planner
    finally:
        planner.pool.close()


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def test_a_plan_is_made_once_however_many_ask_and_survives_the_wire():
    with planner_with() as planner, ThreadPoolExecutor(8) as pool:
        plans = list(pool.map(planner.plan, [Constraint("json", json.dumps(INTEGER))] * 8))
        assert planner.planned == 1 and all(plan is plans[0] for plan in plans)
        assert unpack(pack(plans[0])) == plans[0]


def test_a_helper_compiles_for_xgrammar_without_torch():
    with planner_with(helpers=1) as planner:
        tag = json.dumps({"format": {"type": "any_text", "max_tokens": 2}})
        assert planner.plan(Constraint("structural_tag", tag)).engine == "xgrammar"
        assert not any("libtorch" in part.path for part in psutil.Process(*planner.pool.process_ids()).memory_maps())


def test_an_overrun_costs_one_refusal_which_is_not_remembered():
    with planner_with(max_seconds=0.3) as planner:
        for _ in range(2):
            with pytest.raises(ConstraintError, match="--guided-decoding-max-seconds"):
                planner.plan(endless())
        assert (planner.planned, planner.pool.restarts) == (2, 2)
        assert planner.plan(QUICK).engine == "guidance"


def test_a_helper_cannot_take_more_memory_than_it_is_given():
    with planner_with(helper_memory_mb=200, max_seconds=120) as planner:
        with pytest.raises(ConstraintError, match="--guided-decoding-helper-memory-mb"):
            planner.plan(
                Constraint(
                    "json",
                    json.dumps({"type": "array", "items": {"const": "x" * 10**6}, "minItems": 10**6}),
                    close=True,
                )
            )
        assert planner.plan(QUICK).engine == "guidance"


def signal_once(vocabulary, settings, mark, number):
    """A job that ends its first helper, or every one if there is nowhere to leave a mark."""
    if mark is None or not mark.exists():
        if mark is not None:
            mark.touch()
        os.kill(os.getpid(), number)
    return "done"


def test_a_job_whose_helper_dies_is_tried_again_and_only_its_own_crashes_are_held_against_it(tmp_path):
    with planner_with(helpers=2) as planner:
        assert planner.pool.run(signal_once, tmp_path / "mark", signal.SIGKILL) == "done"
        with pytest.raises(ConstraintError, match="crashed"):
            planner.pool.run(signal_once, None, signal.SIGSEGV)
        with pytest.raises(OverloadedError):
            planner.pool.run(signal_once, None, signal.SIGKILL)


def wait_without_working(vocabulary, settings):
    """A job on a busy machine: it gets a little of the CPU now and then."""
    for _ in range(4):
        time.sleep(0.3)
        until = time.process_time() + 0.03
        while time.process_time() < until:
            pass
    return "done"


def test_time_in_which_a_helper_has_no_cpu_does_not_count():
    with planner_with(max_seconds=0.8) as planner:
        assert planner.pool.run(wait_without_working) == "done"


def test_a_small_job_goes_first_and_slow_ones_leave_it_a_helper():
    turns, never = Turns(helpers=2), threading.Event()
    running = [Turn.of(0, is_slow=True), Turn.of(0, is_slow=False)]
    slow, large, small = Turn.of(0, is_slow=True), Turn.of(90_000, is_slow=False), Turn.of(100, is_slow=False)
    with ThreadPoolExecutor(3) as pool:
        for turn in running:
            turns.wait(turn, never)
        for turn in (slow, large, small):
            pool.submit(turns.wait, turn, never)
        wait_until(lambda: len(turns._quick + turns._slow) == 3)
        assert not turns.go_on_as_slow(running[1])
        for ended, granted in [(running[1], small), (small, large), (running[0], slow)]:
            assert not granted.granted.is_set()
            turns.release(ended)
            assert granted.granted.is_set()


def test_a_helper_that_dies_while_idle_costs_no_request():
    with planner_with(helpers=1) as planner, ThreadPoolExecutor(1) as pool:
        planner.plan(QUICK)
        os.kill(helper := planner.pool.process_ids()[0], signal.SIGSTOP)
        result = pool.submit(planner.plan, Constraint("regex", "b+"))
        wait_until(lambda: not planner.pool._idle)
        os.kill(helper, signal.SIGKILL)
        assert result.result().engine == "guidance"


def test_a_stalled_helper_is_replaced_and_its_constraint_is_served():
    large = Constraint("choice", json.dumps(["a" * 500_000]))
    with planner_with(helpers=1, max_seconds=2) as planner:
        for constraint in (Constraint("regex", "b+"), large):
            planner.plan(Constraint("regex", f"a{len(constraint.source)}"))
            os.kill(planner.pool.process_ids()[0], signal.SIGSTOP)
            assert planner.plan(constraint).fidelity == "exact"


def test_a_bug_in_a_helper_is_logged_with_its_traceback(monkeypatch):
    logged = []
    monkeypatch.setattr(logger, "error", lambda message, *values: logged.append(message % values))
    with planner_with() as planner, pytest.raises(ConstraintError, match="a bug") as raised:
        planner.plan(Constraint("choice", b"[]"))
    assert raised.value.cause == "internal"
    assert "Traceback" in logged[0] and "in read_language" in logged[0]


def test_slow_constraints_hold_up_no_quick_one_and_end_with_their_clients():
    async def scenario(planner):
        slow = [asyncio.ensure_future(planner.plan_async(endless(number))) for number in range(3)]
        await asyncio.sleep(0)
        assert (await planner.plan_async(QUICK)).engine == "guidance"
        assert not any(task.done() for task in slow)
        slow.append(asyncio.ensure_future(planner.plan_async(endless(3))))
        await asyncio.sleep(0)
        with pytest.raises(OverloadedError, match="--guided-decoding-max-queue"):
            await planner.plan_async(endless(4))
        for task in slow:
            task.cancel()
        await asyncio.wait(slow)

    with planner_with(helpers=2, max_queue=2, max_seconds=300) as planner:
        asyncio.run(scenario(planner))
        wait_until(lambda: planner.planned == 5)
        assert planner._cached(endless(0)) is None


def test_a_busy_helper_does_not_outlive_its_parent():
    script = f"""
from vllm_guided_plugin import GuidedDecodingParams, Settings, explain

settings = Settings(max_seconds=300)
explain(GuidedDecodingParams(regex="a"), settings=settings)
print(flush=True)
explain(GuidedDecodingParams(grammar={endless().source!r}), settings=settings)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        helpers = psutil.Process(parent.pid).children()
        time.sleep(0.3)
        parent.kill()
    assert helpers
    wait_until(lambda: not any(h.is_running() and h.status() != psutil.STATUS_ZOMBIE for h in helpers))


@pytest.mark.parametrize(
    ("kind", "source", "setting"),
    [
        ("regex", "a" * 5001, "max-size"),
        ("regex", "(" * 300 + ")" * 300, "max-nesting"),
        ("json", "[" * 300 + "]" * 300, "max-nesting"),
        ("grammar", "root ::= " + "(" * 300 + ")" * 300, "max-nesting"),
    ],
)
def test_a_refusal_past_a_limit_names_the_setting(kind, source, setting):
    with planner_with(max_size=5000) as planner, pytest.raises(ConstraintError, match=f"--guided-decoding-{setting}"):
        planner.plan(Constraint.of(kind, source, settings=planner.settings))


def test_a_constraint_s_text_stays_text_in_messages():
    with planner_with() as planner, pytest.raises(ConstraintError) as refusal:
        planner.plan(Constraint.of("json", {"properties": {"a\nERROR\n    forged \x1b[31m\ud800": {"type": 1}}}))
    assert str(refusal.value).isprintable() and "\\nERROR" in refusal.value.place


@pytest.mark.parametrize(
    "options", [{"guided_finnish": "close"}, {"guided_finish": 1}, {"guided_extra_keys": ["allow"]}]
)
def test_an_unknown_option_or_value_is_refused(options):
    with pytest.raises(ConstraintError) as refusal:
        Constraint.of("regex", "a", options | {"other_extension": 1})
    assert refusal.value.place in options
