"""What users have stored with the first release, commit 8921ef3, which made `data/released.pickle`."""

import pickle
from pathlib import Path

from support import masker_for, small_vocabulary

from vllm_guided_plugin import GuidedDecodingParams, Settings, check

RELEASED = Path(__file__).parent / "data/released.pickle"


def test_pickles_of_the_first_release_load_whole_and_work():
    params, settings, plan = pickle.loads(RELEASED.read_bytes())
    assert params == GuidedDecodingParams(
        {"enum": ["a"]}, backend="xgrammar", disable_fallback=True, whitespace_pattern=" ?"
    )
    assert settings == Settings(finish="close", cache_mb=64, unenforceable="best_effort")
    assert check(params, '"a"', settings=settings) is None and check(params, '"b"', settings=settings).offset == 1
    assert (plan.report()["fidelity"], plan.report()["warnings"], plan.narrowed[0].place) == (
        "narrowed",
        [],
        "line 1, column 7",
    )


def test_a_plan_of_the_first_release_still_gives_masks():
    """A pickled logits processor holds one."""
    plan, masker = pickle.loads(RELEASED.read_bytes())[2], masker_for(small_vocabulary())
    assert masker.open(plan).accept(list(b"0a=0a")) and not masker.open(plan).accept(list(b"0a=0b"))
