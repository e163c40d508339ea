"""A real `LLM` with real weights, and the offline examples."""

import copy
import json
import math
import pickle
import re
import sqlite3
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import lark
import lark_arithmetic
import pytest
import reusable_params
import sql_and_code
import torch
from support import ARITHMETIC, MODEL, Guided, assert_conforms, record

from vllm_guided_plugin import ConstraintError, GuidedDecodingParams
from vllm_guided_plugin._vllm.planners import all_planners

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def llm():
    from vllm import LLM

    with pytest.MonkeyPatch.context() as patch:
        # In this process the core starts in seconds, and the tests can reach its scheduler.
        patch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        return LLM(MODEL, guided_decoding_backend="auto", max_model_len=512, enforce_eager=True, async_scheduling=False)


def params(**fields):
    from vllm import SamplingParams

    return SamplingParams(**fields)


def test_a_lark_grammar(llm):
    finished = lark_arithmetic.main(llm)
    assert finished and all(map(lark.Lark(ARITHMETIC).parse, finished))


def test_one_params_object_is_copied_pickled_and_reused(llm):
    texts = reusable_params.main(llm)
    assert len(texts) == 16 and set(texts) <= {"positive", "negative"}


def test_sql_and_a_small_language(llm):
    (sql, query), (language, program) = sql_and_code.main(llm)
    assert query.finish_reason == "stop" and lark.Lark(sql, lexer="dynamic_complete").parse(query.text)
    assert program.finish_reason == "stop" and Guided("grammar", language, "xgrammar").accepts(program.text)
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE orders(id, customer, city, product, quantity, price, ordered_on)")
    assert database.execute(f"EXPLAIN {query.text}").fetchall()


def test_a_result_has_its_plan_and_a_refusal_names_its_prompt(llm):
    narrowed, bad = (params(guided_decoding=GuidedDecodingParams(regex=regex)) for regex in (r"(\w+)=\1", "("))
    free, guided = llm.generate(["Go."] * 2, [params(), narrowed], use_tqdm=False)
    assert free.guided_plan is None and (guided.guided_plan.engine, guided.guided_plan.fidelity) == (
        "guidance",
        "narrowed",
    )
    assert guided.guided_plan.narrowed[0].place == "line 1, column 7"
    with pytest.raises(ConstraintError, match=r"^prompt 2: at line 1") as refusal:
        llm.generate(["Go."] * 4, [params(), narrowed, bad, params()], use_tqdm=False)
    assert (refusal.value.prompt_index, refusal.value.place) == (2, "line 1, column 1")


def test_the_facade_is_the_real_class_to_every_test(llm):
    import vllm.sampling_params as module

    used = params(guided_decoding=module.GuidedDecodingParams(regex="a", backend="xgrammar"), extra_args={"x": 1})
    llm.generate("Go.", used, use_tqdm=False)
    for again in (used, copy.deepcopy(used), pickle.loads(pickle.dumps(used)), used.clone()):
        assert isinstance(again, module.SamplingParams) and again == used
        assert again.guided_decoding == GuidedDecodingParams(regex="a", backend="xgrammar")
    used.structured_outputs.regex = "b"
    assert llm.generate("Go.", used, use_tqdm=False)[0].outputs[0].text == "b"
    assert b"vllm_guided_plugin" not in pickle.dumps(used)
    assert module.SamplingParams.from_optional(guided_decoding=GuidedDecodingParams(regex="c")).structured_outputs.regex


def test_a_refusal_is_a_typed_exception(llm):
    with pytest.raises(ConstraintError) as refusal:
        llm.generate("Go.", params(guided_decoding=GuidedDecodingParams(json=record(a=False))), use_tqdm=False)
    assert refusal.value.cause == "unsatisfiable"


def test_beam_search_is_enforced(llm):
    from vllm.sampling_params import BeamSearchParams, StructuredOutputsParams

    options = ["kumquat", "zebu"]
    beams = BeamSearchParams(beam_width=2, max_tokens=8, structured_outputs=StructuredOutputsParams(choice=options))
    [result] = llm.beam_search([{"prompt": "One, two,"}], beams)
    texts = [sequence.text.removeprefix("One, two,") for sequence in result.sequences]
    assert len(texts) == 2 and set(texts) <= set(options)


def test_a_preempted_request_resumes_where_it_was(llm):
    schema, engine = record(city={"type": "string", "maxLength": 20}, big={"type": "boolean"}), llm.llm_engine
    guided = params(temperature=0, max_tokens=80, guided_decoding=GuidedDecodingParams(json=schema))
    expected = llm.generate("The capital of France, in JSON:", guided, use_tqdm=False)[0].outputs[0].text
    engine.add_request("preempted", "The capital of France, in JSON:", guided)
    scheduler = engine.engine_core.engine_core.scheduler
    for _ in range(4):
        engine.step()
    [request] = scheduler.running
    scheduler.reset_prefix_cache(reset_running_requests=True)
    while engine.has_unfinished_requests():
        results = engine.step()
    assert request.num_preemptions == 1 and results[0].outputs[0].text == expected
    assert_conforms(schema, [expected])


def test_outlines_from_vllm_offline(llm):
    outlines = pytest.importorskip("outlines")
    model, parser = outlines.from_vllm_offline(llm), lark.Lark(ARITHMETIC, parser="lalr")
    text = model(
        "Two plus two, as a sum:", outlines.types.CFG(ARITHMETIC), sampling_params=params(max_tokens=12, seed=0)
    )
    assert text and parser.parse_interactive(text).exhaust_lexer()


@pytest.mark.parametrize("options", [{"guided_regex": "[0-9]{3}"}, SimpleNamespace(guided_regex="[0-9]{3}")])
def test_guided_options_request(llm, options):
    shared = params(max_tokens=8)
    for given in (shared, [shared], None):
        [result] = llm.generate(["Go."], given, guided_options_request=options, use_tqdm=False)
        assert re.fullmatch("[0-9]{3}", result.outputs[0].text)
    assert shared.structured_outputs is None
    with pytest.raises(ConstraintError, match="write guided_regex"):
        llm.generate("Go.", guided_options_request={"regex": "a"})


def test_a_chat_can_be_shown_its_schema(llm):
    guided = GuidedDecodingParams(json=record(mood={"enum": ["up"], "description": "How the guests feel"}))
    plain = params(guided_decoding=guided, max_tokens=1)
    shown = params(guided_decoding=guided, max_tokens=1, extra_args={"guided_schema_in_prompt": True})
    messages = [{"role": "user", "content": "Go."}]
    results = llm.chat([messages] * 2, [plain, shown], use_tqdm=False) + llm.chat(messages, shown, use_tqdm=False)
    assert ["How the guests feel" in result.prompt for result in results] == [False, True, True]
    assert messages == [{"role": "user", "content": "Go."}]


def test_a_prompt_s_salt_gets_it_a_plan_of_its_own(llm):
    guided = params(guided_decoding=GuidedDecodingParams(regex="offline salt"), max_tokens=1)
    before = sum(planner.planned for planner in all_planners())
    llm.generate([{"prompt": "Go.", "cache_salt": salt} for salt in "aab"], guided, use_tqdm=False)
    assert sum(planner.planned for planner in all_planners()) - before == 2


def test_start_up_stops_unless_the_core_proves_that_masks_are_ours(llm, monkeypatch):
    engine, core = llm.llm_engine, llm.llm_engine.engine_core.engine_core
    for owner, name, value, message in [
        (core.scheduler, "get_grammar_bitmask", lambda step: None, "does not ask the plugin's manager"),
        (core.scheduler, "structured_output_manager", Mock(), "does not ask the plugin's manager"),
        (core, "structured_output_manager", Mock(), "not the plugin's manager"),
        (engine.engine_core, "engine_core", SimpleNamespace(), "no attribute 'guided_start'"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=f"cannot prove .*{message}"):
            patch.delattr(engine, "guided_is_proven")
            patch.delattr(core, "guided_has_started")
            patch.setattr(owner, name, value)
            engine.get_supported_tasks()
    assert not core.scheduler.requests


def scored(llm, prompt, constraint, **fields):
    fields = {"temperature": 0, "max_tokens": 40, "extra_args": {"guided_scores": True}} | fields
    guided = params(guided_decoding=GuidedDecodingParams(**constraint), **fields)
    return llm.generate(prompt, guided, use_tqdm=False)[0]


def model_of(llm):
    """The no-GPU device's own `transformers` model."""
    return llm.llm_engine.model_executor.driver_worker.worker.model


@torch.inference_mode()
def by_brute_force(llm, prompt, texts):
    """Each text's probability, over all its spellings in tokens, when only tokens that lead to one of them may come."""
    tokenizer, totals, paths = llm.get_tokenizer(), dict.fromkeys(texts, 0.0), [([], 1.0)]
    pieces = {text[start:end] for text in texts for end in range(len(text) + 1) for start in range(end)}
    words = {token: word for word, token in tokenizer.get_vocab().items() if word in pieces}
    while paths:
        logits = model_of(llm)(torch.tensor([prompt + tokens for tokens, _ in paths]), logits_to_keep=1).logits[:, 0]
        earlier, paths = paths, []
        for (tokens, probability), row in zip(earlier, logits, strict=True):
            written = "".join(words[token] for token in tokens)
            allowed = [token for token, word in words.items() if any(text.startswith(written + word) for text in texts)]
            allowed += [tokenizer.eos_token_id] * (written in texts)
            for token, share in zip(allowed, row[allowed].softmax(0).tolist(), strict=True):
                if token == tokenizer.eos_token_id:
                    totals[written] += probability * share
                elif probability * share > 1e-4:
                    paths.append(([*tokens, token], probability * share))
    assert sum(totals.values()) > 0.997
    return totals


@pytest.mark.parametrize(
    ("prompt", "labels"),
    [("I lost.\nMood:\n", ["bad", "sad", "sorry", "sore"]), ("Answer:\n", ["1", "12", "123", "2", "No"])],
)
def test_the_labels_of_a_choice_are_those_of_brute_force_whichever_is_written(llm, prompt, labels):
    result = scored(llm, prompt, {"choice": labels}, n=3, temperature=2, seed=0)
    expected = by_brute_force(llm, result.prompt_token_ids, labels)
    assert len({output.text for output in result.outputs}) > 1 and sorted(expected.values())[-3] > 0.02
    for output in result.outputs:
        assert output.guided_scores[""]["labels"] == pytest.approx(expected, abs=0.01)
    assert not llm.llm_engine.has_unfinished_requests()


def test_the_labels_of_an_enum_are_those_of_brute_force(llm):
    labels = ["on", "on_1", "on_2", "off"]
    result = scored(llm, "A ticket:\n", {"json": record(kind={"enum": labels}), "disable_any_whitespace": True})
    [output], decode = result.outputs, llm.get_tokenizer().decode
    [start] = [output.token_ids[:n] for n in range(9) if decode(output.token_ids[:n]) == '{"kind":"']
    expected = by_brute_force(llm, [*result.prompt_token_ids, *start], [f'{label}"}}' for label in labels])
    assert list(output.guided_scores["/kind"]["labels"].values()) == pytest.approx(list(expected.values()), abs=0.01)


def test_overridden_shows_a_forced_date_and_a_trainer_gets_the_same_masks(llm):
    schema = record(name={"type": "string"}, born={"type": "string", "format": "date"})
    messages = [{"role": "user", "content": "Anna was born 4 May 1993. Give name and born as JSON."}]
    prompt = llm.get_tokenizer().apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    result = scored(llm, prompt, {"json": schema}, logprobs=0)
    [output] = result.outputs
    assert "1993" not in output.text
    assert output.guided_scores["/born"]["overridden"] > 0.9 > 0.2 > output.guided_scores["/name"]["overridden"]
    [code] = re.findall("```python\n(import torch.*?)```", (DOCS / "trust.md").read_text(), re.S)
    exec(code, names := {})
    arguments = model_of(llm), llm.get_tokenizer(), schema, result.prompt_token_ids, list(output.token_ids)
    logprobs = names["logprobs_under_masks"](*arguments)
    served = [each[token].logprob for each, token in zip(output.logprobs, output.token_ids, strict=True)]
    assert logprobs.tolist() == pytest.approx(served, abs=1e-3) and logprobs.requires_grad


def test_probability_is_the_product_of_the_tokens_at_any_temperature(llm):
    [output] = scored(llm, "The year ", {"regex": "[0-9]{2,4}"}, temperature=2, seed=1, logprobs=0).outputs
    assert output.guided_scores[""]["probability"] == pytest.approx(math.exp(output.cumulative_logprob), rel=1e-3)
    [unasked] = scored(llm, "The year ", {"regex": "[0-9]{2,4}"}, temperature=2, seed=1, extra_args=None).outputs
    assert (unasked.text, unasked.guided_scores) == (output.text, None)


def test_every_example_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("test_*.py"))
    for example in Path(lark_arithmetic.__file__).parent.glob("[a-z]*.py"):
        assert f"{example.stem}.main(" in tests


def test_a_quote_is_a_piece_of_the_prompt_or_of_the_user_s_messages(llm):
    guided = GuidedDecodingParams(json={"type": "string", "x-guided-quote": True})
    shared = params(guided_decoding=guided, max_tokens=20, temperature=0)
    tokens = {"prompt_token_ids": llm.get_tokenizer().encode("<|im_start|>7 8 9")}
    results = [*llm.generate(["1 2 3", tokens], shared), *llm.chat([{"role": "user", "content": "4 5 6"}], shared)]
    for result, source in zip(results, ["1 2 3", "7 8 9", "4 5 6"], strict=True):
        assert json.loads(result.outputs[0].text) in source


def test_a_request_with_slow_masks_sits_out_only_while_there_are_others(llm, monkeypatch):
    from vllm_guided_plugin._vllm.core import sitting_out

    scheduler, steps = llm.llm_engine.engine_core.engine_core.scheduler, []
    masker, schedule = scheduler.structured_output_manager.masker, scheduler.schedule

    def with_slow_masks(*arguments):
        for request in scheduler.running:
            if grammar := sitting_out.grammar_of(request):
                grammar.waits_until = masker.latest_wait = math.inf
        steps.append(len((step := schedule(*arguments)).num_scheduled_tokens))
        return step

    slow = params(guided_decoding=GuidedDecodingParams(regex="[a-z]{200}"), max_tokens=12)
    try:
        monkeypatch.setattr(scheduler, "schedule", with_slow_masks)
        results = llm.generate(["One", "Two"], [slow, params(max_tokens=30, ignore_eos=True)])
    finally:
        masker.latest_wait = 0.0
    assert [len(result.outputs[0].token_ids) for result in results] == [12, 30] and steps.count(2) <= 1
