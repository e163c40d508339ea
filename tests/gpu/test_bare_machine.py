"""A machine with a GPU may have nothing but torch, Triton, numpy and pytest."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ABSENT = "vllm lark llguidance xgrammar outlines_core transformers referencing regex yaml hypothesis jsonschema"
ABSENT += " cachetools msgspec numba prometheus_client psutil httpx"


def test_the_kernel_s_tests_and_its_benchmark_need_nothing_else():
    script = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT.split()}))
import pytest, torch
benchmark = runpy.run_path("benchmarks/gpu.py")
assert set(benchmark["compare"](2, torch.device("cpu"), repeats=1)) == {{"dense", "table"}}
sys.exit(pytest.main(["tests/gpu/test_kernel.py", "-k", "table or torch", "-p", "no:cacheprovider"]))
"""
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-c", script], check=True, cwd=HERE.parents[1], env=environment)
