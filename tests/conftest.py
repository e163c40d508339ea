import os
import sys
from importlib.util import find_spec

import pytest

# Tests run on the no-GPU device unless they bring another, so that they mean the same on every machine.
os.environ.update(VLLM_GUIDED_NO_GPU="1", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
os.environ.update(TOKENIZERS_PARALLELISM="false", LITELLM_LOCAL_MODEL_COST_MAP="True")

# `tests/gpu` runs on machines that have only torch, Triton, numpy and pytest.
if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    quick = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    settings.register_profile("quick", quick, max_examples=100)
    settings.register_profile("long", quick, max_examples=3000, derandomize=False)
    settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# These start vLLM, or at least import it.
SLOW_FOLDERS = ("families", "hosts", "real_runner", "served", "tags")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in SLOW_FOLDERS:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def engine_reads(monkeypatch):
    """How many tokens llguidance is given in each call."""
    from vllm_guided_plugin.engines.guidance import _Matcher

    reads, consume = [], _Matcher.consume

    def counted(matcher, tokens):
        reads.append(len(tokens))
        consume(matcher, tokens)

    monkeypatch.setattr(_Matcher, "consume", counted)
    return reads


@pytest.fixture
def deep_recursion():
    """As in a helper process."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(6000)
    yield
    sys.setrecursionlimit(usual)
