"""What a new plan is spared: the nodes that it has in common with others, and the wait for its engine."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import INTEGER, STRING, Guided, record, tekken_vocabulary

from vllm_guided_plugin.errors import EngineError
from vllm_guided_plugin.language import wire
from vllm_guided_plugin.language.nodes import EMPTY, EPSILON, Node
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.runtime import Masker
from vllm_guided_plugin.runtime.common import common_nodes
from vllm_guided_plugin.runtime.sample import SAMPLE_OUTPUT, SAMPLE_TRIGGER, sample_plan

WORD = {"type": "string", "pattern": "^[a-z]{1,3}$"}


def test_common_nodes_keep_no_node_of_a_plan_alive():
    for schema in ({}, record(a=STRING, n=INTEGER), {"type": "array", "uniqueItems": True}, {"type": "number"}):
        guided = Guided("json", schema, finish="close", extra_keys="allow")
        assert all(guided.closed_output(seed, 60) for seed in range(10))
    common = common_nodes(wire.prelude_of(guided.plan.language), guided.vocabulary.longest)
    own = {*common.by_key.values(), *common.by_number.values(), EMPTY, EPSILON}
    assert guided.open().cache.recognizer.root in own
    memos = [value for node in common.arena.nodes.values() for value in (*node.next.values(), *node.memo.values())]
    assert len(memos) > 1000 and [value for value in memos if isinstance(value, Node) and value not in own] == []


@pytest.fixture
def masker():
    """Its llguidance compiles nothing until `may_compile` is set, and then raises `failure` if there is one."""
    masker = Masker(Planner(tekken_vocabulary()), early_starts=True)
    masker.may_compile, masker.failure, compile_now = threading.Event(), None, masker.failover.compile

    def compile_later(plan, name):
        assert masker.may_compile.wait(60)
        if masker.failure and name == "guidance":
            raise masker.failure
        return compile_now(plan, name)

    masker.failover.compile = compile_later
    yield masker
    masker.may_compile.set()


def test_two_plans_may_start_before_their_engines_and_a_third_waits(masker):
    guideds = [Guided("json", record(**{name: INTEGER}), vocabulary=masker.vocabulary) for name in "abc"]
    for name, guided in zip("ab", guideds, strict=False):
        assert masker.open(guided.plan).accept([*guided.tokens(f'{{"{name}": 1}}'), guided.vocabulary.eos])
    with ThreadPoolExecutor(1) as thread:
        third = thread.submit(masker.open, guideds[2].plan)
        with pytest.raises(TimeoutError):
            third.result(0.2)
        masker.may_compile.set()
        assert third.result().cache.compiling.done()


@pytest.mark.parametrize("failure", [None, EngineError("no room")])
def test_an_early_output_gets_an_engine_when_it_needs_one(masker, failure):
    guided = Guided("json", record(a=WORD), vocabulary=masker.vocabulary)
    matcher = masker.open(guided.plan)
    assert matcher.accept(guided.tokens('{"a'))
    masker.failure = failure
    masker.may_compile.set()
    assert not matcher.accept(guided.tokens('": "abcd')) and matcher.accept(guided.tokens('": "abc"}'))
    assert [given_up.engine for given_up in matcher.given_up] == ["guidance"] * bool(failure)
    assert failure or matcher.lease.compiled is matcher.cache.compiling.result()


def test_the_sample_for_tools_is_in_the_view_that_tools_use():
    guided = Guided("regex", "a")
    guided.plan = sample_plan(guided.vocabulary, in_prose=True)
    assert guided.plan.traits.view == "markers" and guided.accepts(SAMPLE_TRIGGER + SAMPLE_OUTPUT.decode())
