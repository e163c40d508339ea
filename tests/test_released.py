"""What users have stored with the first release, commit 8921ef3, which made `data/released.pickle`."""

import pickle
from pathlib import Path

from vllm_guided_plugin import GuidedDecodingParams, Settings, check


def test_pickles_of_the_first_release_load_whole_and_work():
    params, settings, plan = pickle.loads((Path(__file__).parent / "data/released.pickle").read_bytes())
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
