"""vLLM's own calls into the engine core, with draft tokens and reasoning, which the no-GPU device cannot make."""

import itertools
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from parsers import VLLM
from support import ARITHMETIC, MODEL, STRING, record

from vllm_guided_plugin._vllm.gate import OPENING, Opening
from vllm_guided_plugin._vllm.stop_reasons import FAILED_BY_A_BUG
from vllm_guided_plugin.log import logger

IDS = itertools.count()


@cache
def configured():
    from vllm.config import DeviceConfig, ModelConfig, SchedulerConfig, VllmConfig
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    scheduler = SchedulerConfig.default_factory(max_model_len=2048)
    model = ModelConfig(model=MODEL, max_model_len=2048, enforce_eager=True)
    return VllmConfig(model_config=model, device_config=DeviceConfig("cpu"), scheduler_config=scheduler)


@cache
def manager_with(drafts=0, reasoning=False, skips_verification=False):
    config = configured()
    from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
    from vllm.v1.engine import core

    class Reasoner(BaseThinkingReasoningParser):
        start_token, end_token = "<gh_stars>", "<issue_start>"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(config), "num_speculative_tokens", drafts)
        patch.setattr(config, "speculative_config", SimpleNamespace(prefill_skip_draft_verification=skips_verification))
        if reasoning:
            patch.setattr(config.structured_outputs_config, "reasoning_parser", "test")
            patch.setattr("vllm.reasoning.ReasoningParserManager.get_reasoning_parser", lambda _: Reasoner)
        return core.StructuredOutputManager(config)


def request_for(manager, planned=True, options=None, prompt=(1,), salt=None, **constraint):
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams
    from vllm.v1.request import Request
    from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

    config = configured()
    params = SamplingParams(
        max_tokens=500, extra_args=options, structured_outputs=StructuredOutputsParams(**constraint)
    )
    if planned:
        params.verify(config.model_config, None, config.structured_outputs_config, manager.tokenizer)
    params.update_from_generation_config({}, manager.tokenizer.eos_token_id)
    params = MsgpackDecoder(SamplingParams).decode(MsgpackEncoder().encode(params))
    request = Request(str(next(IDS)), list(prompt), params, None, cache_salt=salt)
    manager.grammar_init(request)
    if hasattr(compiling := request.structured_output_request._grammar, "exception"):
        compiling.exception()
    return request


def allowed(manager, request, drafts=()):
    id = request.request_id
    rows = manager.grammar_bitmask({id: request}, [id], {id: list(drafts)})
    return [np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist() for row in rows]


def encode(text):
    return manager_with().tokenizer.encode(text)


def test_an_unplanned_request_is_planned_in_the_core_or_fails_alone():
    manager = manager_with()
    assert allowed(manager, request_for(manager, planned=False, regex="7")) == [encode("7")]
    assert "missing )" in str(request_for(manager, planned=False, regex="(").structured_output_request.grammar)


def test_each_draft_position_has_its_mask_and_nothing_is_left_behind():
    manager, [one, two, three] = manager_with(drafts=3), encode("123")
    request = request_for(manager, regex="12")
    end = manager.tokenizer.eos_token_id
    assert allowed(manager, request, [one, two, end]) == [[one], [two], [end], [end]]
    assert allowed(manager, request, [one, three, one])[:2] == [[one], [two]]
    assert allowed(manager, request, [one, -1, -1])[:2] == [[one], [two]]
    assert request.structured_output_request.grammar.validate_tokens([one, three, one]) == [one]
    assert not manager.accept_tokens(request, [one, three]) and manager.accept_tokens(request, [one, two, end])


@pytest.mark.parametrize("drafts", [0, 3])
def test_the_engine_is_kept_near_each_long_output_of_a_batch(drafts, engine_reads):
    manager, [word], [sign] = manager_with(drafts), encode(" word"), encode("#")
    requests = {each.request_id: each for each in [request_for(manager, regex=f"[a-z ]*#{n}") for n in range(3)]}
    for token in [word] * 1500 + [sign]:
        manager.grammar_bitmask(requests, list(requests), dict.fromkeys(requests, [word] * drafts))
        assert all(manager.accept_tokens(request, [token]) for request in requests.values())
    assert [allowed(manager, request)[0] for request in requests.values()] == [encode(str(n)) for n in range(3)]
    assert sum(engine_reads) >= 4500 and max(engine_reads) < 700


@pytest.mark.parametrize("drafts", [0, 2])
def test_a_constraint_starts_where_reasoning_ends(drafts):
    manager, [one, two] = manager_with(drafts, reasoning=True), encode("12")
    [closing] = encode("<issue_start>")
    request = request_for(manager, regex="12")
    assert len(allowed(manager, request)[0]) == 49152
    first = sorted([one, *encode("\n"), *encode("\n\n")])
    if drafts:
        assert allowed(manager, request, [closing, one])[1:] == [first, [two]]
    for token in (two, closing):
        request.append_output_token_ids(token)
        assert manager.accept_tokens(request, [token])
    assert allowed(manager, request)[0] == first


def test_drafts_pass_through_every_stage_before_the_answer():
    manager, [one, two], [line] = manager_with(5, reasoning=True), encode("12"), encode("\n")
    [opening], [closing] = encode("<gh_stars>"), encode("<issue_start>")
    request = request_for(manager, options={OPENING: Opening()}, regex="12")
    drafts = [opening, closing, line, line, one]
    undecided, reasoning, *rest = allowed(manager, request, drafts)
    assert undecided == sorted([opening, one]) and len(reasoning) == 49152
    assert rest == [sorted([one, line, *encode("\n\n")]), sorted([one, line]), [one], [two]]
    assert allowed(manager, request, [one, two])[1:3] == [[two], [manager.tokenizer.eos_token_id]]
    request.append_output_token_ids(drafts)
    assert manager.accept_tokens(request, drafts) and allowed(manager, request)[0] == [two]


@pytest.mark.parametrize("has_reasoned", [True, False])
def test_an_answer_may_open_with_a_blank_line_only_after_reasoning(has_reasoned):
    manager, closing = manager_with(reasoning=True), encode("<issue_start>")
    request = request_for(manager, prompt=[1] if has_reasoned else closing, json={"type": "array"})
    for token in closing * has_reasoned:
        request.append_output_token_ids(token)
        assert manager.accept_tokens(request, [token])
    [tokens] = allowed(manager, request)
    assert encode("[")[0] in tokens and (encode("\n")[0] in tokens) is has_reasoned


@pytest.mark.parametrize(
    ("regex", "output", "ending"),
    [("12", "1", "length"), ("12", "<issue_start>12", "stop"), ("(12)?", "1", "stop")],
)
def test_stopping_in_mid_reasoning_is_no_finished_output(regex, output, ending):
    manager = manager_with(reasoning=True)
    from vllm.v1.core.sched.utils import check_stop

    request = request_for(manager, regex=regex)
    for token in [*encode(output), manager.tokenizer.eos_token_id]:
        request.append_output_token_ids(token)
        check_stop(request, 2048)
        assert manager.accept_tokens(request, [token])
    assert str(request.get_finished_reason()) == ending
    assert request.stop_reason == ("guided_still_reasoning" if ending == "length" else None)


def test_a_fault_in_one_request_s_bookkeeping_fails_only_that_request(monkeypatch):
    manager, [one] = manager_with(drafts=2, reasoning=True), encode("1")
    broken, sound = request_for(manager, regex="12"), request_for(manager, regex="12")
    [closing], bounds = encode("<issue_start>"), manager._get_constraint_bounds
    monkeypatch.setattr(manager, "_get_constraint_bounds", lambda r, *a, **k: 1 / (r is sound) and bounds(r, *a, **k))
    rows = manager.grammar_bitmask(
        {"broken": broken, "sound": sound}, ["broken", "sound"], dict.fromkeys(["broken", "sound"], (closing,))
    )
    assert [np.unpackbits(row.view(np.uint8)).sum() for row in rows[::3]] == [1, 49152]
    assert not manager.accept_tokens(broken, [one]) and broken.stop_reason == FAILED_BY_A_BUG
    assert manager.accept_tokens(sound, [one])


def test_a_bug_in_compiling_is_logged_and_is_not_blamed_on_the_request(monkeypatch):
    manager, logged = manager_with(), []
    monkeypatch.setattr(logger, "error", lambda message, *values: logged.append(message % values))
    monkeypatch.setattr(
        manager, "_compile", lambda request, stops: {}[request.sampling_params.structured_outputs.regex]
    )
    request = request_for(manager, regex="hunter2")
    [[token]] = allowed(manager, request)
    assert not manager.accept_tokens(request, [token]) and request.stop_reason == FAILED_BY_A_BUG
    [line] = logged
    assert "in _prepare" in line and "KeyError" in line and "hunter2" not in line


@pytest.mark.skipif(VLLM < (0, 36), reason="an older vLLM verifies every draft")
def test_a_node_that_verifies_no_drafts_gets_one_mask_for_a_request():
    manager = manager_with(drafts=3, skips_verification=True)
    assert allowed(manager, request_for(manager, regex="12")) == [encode("1")]


@pytest.mark.parametrize("planned", [True, False])
def test_requests_share_masks_and_draft_habits_only_within_a_salt(planned):
    requests = [request_for(manager_with(), planned, salt=salt, regex="salted") for salt in ("a", "a", "b", None)]
    first, *others = (request.structured_output_request.grammar.cache for request in requests)
    assert [cache is first for cache in others] == [True, False, False]


def test_a_new_turn_keeps_the_arguments_of_its_reasoning_parser():
    from vllm_guided_plugin._vllm.core.turns import _start_turn

    manager, arguments = manager_with(), {"chat_template_kwargs": {"enable_thinking": False}}
    session = request_for(manager, regex="12")
    constrained, session.structured_output_request.reasoning_parser_kwargs = session.sampling_params, arguments
    for params in (type(constrained)(), constrained):
        session.sampling_params = params
        _start_turn(session, manager)
    assert session.structured_output_request.reasoning_parser_kwargs == arguments


CONSTRAINTS = [
    {"json": record(a=STRING, b={"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True})},
    {"json_object": True},
    {"regex": "(ab){1,3}1?"},
    {"grammar": ARITHMETIC},
]


class AgainstAFreshReplay(RuleBasedStateMachine):
    @initialize(
        constraint=st.sampled_from(CONSTRAINTS), engine=st.sampled_from(["native", "guidance", "xgrammar", "outlines"])
    )
    def start(self, constraint, engine):
        self.manager, self.tokens = manager_with(), []
        self.new = lambda: request_for(self.manager, options={"guided_decoding_backend": engine}, **constraint)
        self.request = self.new()
        self.grammar = self.request.structured_output_request.grammar
        self.end = self.manager.tokenizer.eos_token_id
        self.pieces = [self.end, *(encode(piece)[0] for piece in ['{"', '"', '":', '",', *"ab12,[]}()+"])]

    def replayed(self):
        request = self.new()
        assert request.structured_output_request.grammar.accept_tokens("", self.tokens)
        return request

    def draft(self, picks):
        """Tokens and how many of them are valid: a negative pick is any token, and the others an allowed one."""
        request, tokens, valid = self.replayed(), [], 0
        for pick in picks:
            if self.end in self.tokens + tokens:
                break
            options = allowed(self.manager, request)[0]
            choices = self.pieces if pick < 0 else [token for token in self.pieces if token in options] or options
            tokens.append(choices[pick % len(choices)])
            if valid == len(tokens) - 1 and tokens[-1] in options:
                valid += self.manager.accept_tokens(request, tokens[-1:])
        return tokens, valid

    @rule(picks=st.lists(st.integers(-3, 30), max_size=8))
    def accept(self, picks):
        tokens, valid = self.draft(picks)
        assert self.grammar.accept_tokens("", tokens) == (valid == len(tokens))
        self.tokens += tokens * (valid == len(tokens))

    @rule(picks=st.lists(st.integers(-9, 30), max_size=4))
    def validate(self, picks):
        tokens, valid = self.draft(picks)
        assert self.grammar.validate_tokens(tokens) == tokens[:valid]

    @rule(count=st.integers(0, 20))
    def rollback(self, count):
        count = min(count, len(self.tokens))
        self.grammar.rollback(count)
        del self.tokens[len(self.tokens) - count :]

    @invariant()
    def agrees(self):
        assert self.grammar.is_terminated() == (self.end in self.tokens)
        assert allowed(self.manager, self.request) == allowed(self.manager, self.replayed())


TestAgainstAFreshReplay = AgainstAFreshReplay.TestCase
TestAgainstAFreshReplay.settings = settings(max_examples=30, stateful_step_count=15)
