"""The parts of the speculative method `guided` that need vLLM but no model."""

from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from parsers import VLLM
from support import STRING, Guided, record

pytestmark = pytest.mark.skipif(VLLM < (0, 35), reason="the method needs vLLM 0.35")


def test_the_worker_takes_from_a_script_only_while_the_output_is_on_it():
    from vllm_guided_plugin._vllm.worker.speculator import take_from_scripts

    # Each request's length and last token now. All scripts were sent at a length of 10, after the token 1.
    now = {"waited": (10, 1), "ahead": (14, 5), "near its end": (16, 7), "astray": (12, 9), "past its end": (30, 8)}
    now["without one"] = 10, 1
    states = SimpleNamespace(
        req_id_to_index={id: slot for slot, id in enumerate(now)},
        total_len=SimpleNamespace(gpu=torch.tensor([length for length, _ in now.values()], dtype=torch.int32)),
        last_sampled_tokens=torch.tensor([[last] for _, last in now.values()]),
        draft_tokens=torch.tensor([[70, 80, 90]] * len(now)),
    )
    scripts = {id: [10, *range(1, 9)] for id in reversed(now) if id != "without one"}
    reported = take_from_scripts(states, scripts)
    assert states.draft_tokens.tolist() == [[2, 3, 4], [6, 7, 8], [8, 80, 90], *[[70, 80, 90]] * 3]
    assert reported.tolist() == states.draft_tokens.tolist()[-2::-1]


def configured(parallel=None, **options):
    from vllm.config import ParallelConfig, SpeculativeConfig

    from vllm_guided_plugin._vllm.speculator_config import GuidedSpeculatorConfig

    model = SimpleNamespace(is_moe=True)
    spec = SimpleNamespace(
        **{name: getattr(SpeculativeConfig, name) for name in dir(SpeculativeConfig) if name.startswith("suffix_")},
        target_model_config=model,
        target_parallel_config=parallel or ParallelConfig(),
        **{"enable_adaptive_verification": False, "num_speculative_tokens_per_batch_size": None} | options,
    )
    GuidedSpeculatorConfig.configure(spec)
    return spec


def test_no_text_is_shared_between_requests_and_a_full_batch_has_fewer_drafts():
    spec = configured(num_speculative_tokens=6)
    assert spec.suffix_decoding_max_cached_requests == 0
    assert spec.num_speculative_tokens_per_batch_size == [(1, 64, 6), (65, 128, 3), (129, 256, 2)]
    own = {"num_speculative_tokens": 6, "num_speculative_tokens_per_batch_size": [(1, 8, 6)]}
    assert configured(**own).num_speculative_tokens_per_batch_size == [(1, 8, 6)]
    ranks = SimpleNamespace(data_parallel_size=2)
    assert configured(ranks, num_speculative_tokens=6).num_speculative_tokens_per_batch_size is None
    with pytest.raises(ValueError, match="enable_adaptive_verification"):
        configured(num_speculative_tokens=6, enable_adaptive_verification=True)


@pytest.mark.parametrize(("ranks", "waits"), [(1, True), (2, False)])
def test_the_ranks_of_a_data_parallel_moe_never_wait(ranks, waits):
    """The core of such a rank runs a dummy forward pass whenever a call of its has launched nothing."""
    from vllm_guided_plugin._vllm.core.drafts import attach
    from vllm_guided_plugin._vllm.core.grammar import Grammar

    guided = Guided("json", record(name=STRING))
    state = SimpleNamespace(_grammar=Grammar(guided.masker, guided.open().cache))
    request = SimpleNamespace(
        request_id="a",
        structured_output_request=state,
        all_token_ids=[1],
        num_prompt_tokens=1,
        num_output_placeholders=1,
    )
    step = SimpleNamespace(
        finished_req_ids=(),
        scheduled_new_reqs=[SimpleNamespace(req_id="a")],
        num_scheduled_tokens={"a": 1},
        scheduled_spec_decode_tokens={},
        num_spec_tokens_to_schedule=4,
    )
    config = SimpleNamespace(num_speculative_tokens=4, parallel_config=SimpleNamespace(data_parallel_size=ranks))
    manager = SimpleNamespace(masker=guided.masker, totals=Counter(), tokenizer=SimpleNamespace(encode=None))
    scheduler = SimpleNamespace(requests={"a": request}, structured_output_manager=manager, vllm_config=config)
    scheduler.schedule, scheduler.should_schedule = lambda: step, lambda: True
    scheduler.update_from_output = lambda: {}
    core = SimpleNamespace(scheduler=scheduler, vllm_config=config, async_scheduling=True)
    core.step_fn = lambda: (scheduler.should_schedule(), False)
    attach(core)
    scheduler.schedule()
    assert core.step_fn() == (not waits, waits) and manager.totals["draft_waits"] == waits
