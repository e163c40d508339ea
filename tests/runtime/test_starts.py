"""What a new plan is spared: the nodes that it has in common with others, and an engine that it does not use."""

import json

from support import INTEGER, STRING, Guided, record, tekken_vocabulary

from vllm_guided_plugin.language import wire
from vllm_guided_plugin.language.nodes import EMPTY, EPSILON, Node
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.runtime import Masker
from vllm_guided_plugin.runtime.common import common_nodes
from vllm_guided_plugin.runtime.sample import sample_plan, sample_tokens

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


def test_a_json_plan_compiles_no_other_engine():
    guided = Guided("json", record(a=WORD))
    assert (guided.plan.engine, guided.plan.printed, guided.open().cache.compiled) == ("native", "", None)


def test_the_sample_for_tools_is_in_the_view_that_tools_use():
    guided = Guided("regex", "a")
    guided.plan = sample_plan(guided.vocabulary, in_prose=True)
    assert guided.plan.traits.view == "markers"
    assert guided.open().accept([*sample_tokens(guided.vocabulary, in_prose=True), guided.vocabulary.eos])


def test_after_warming_up_no_place_in_an_escape_or_in_indentation_takes_a_walk():
    guided = Guided("json", {"type": "object"}, vocabulary=tekken_vocabulary())
    guided.masker = Masker(Planner(guided.vocabulary))
    guided.masker.warm()
    tables, matcher = guided.masker.budget.shared(guided.vocabulary), guided.open()

    def walked():
        return sum(tables.whole in table.splits for table in tables._filled)

    assert matcher.mask()
    before = walked()
    text = json.dumps({"é": ["\U0001f680\t", {"b": "c"}]}, indent=7)
    assert matcher.accept([token for character in text for token in guided.tokens(character)])
    assert walked() == before


def test_warming_up_leaves_little_in_the_cache_but_the_shared_tables():
    masker = Masker(Planner(tekken_vocabulary()))
    masker.warm()
    assert masker.budget.used - masker.budget.shared(masker.vocabulary).size < 100_000
