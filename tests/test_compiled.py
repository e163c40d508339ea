"""The build and the source give the same masks, and a build never outlives its source."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from vllm_guided_plugin import compiled

SCRIPT = """
from vllm_guided_plugin import GuidedDecodingParams, compiled, sample
from vllm_guided_plugin.masks import assembler
schema = {"type": "array", "uniqueItems": True, "items": {"properties": {"a": {"type": "number"}}}}
print(compiled.STATUS, assembler.__file__.endswith(".py"), sample(GuidedDecodingParams(json=schema), seed=1), sep="\\n")
"""
DEEP_FREE = """
from vllm_guided_plugin.bitmasks import Mask
nest = []
for _ in range(200):
    nest = [nest, Mask(b"1234")]
del nest
"""
PY_TPFLAGS_HAVE_GC = 1 << 14
needs_build = pytest.mark.skipif(bool(compiled.WHY_INTERPRETED), reason=compiled.STATUS)


def run(folder, **environment):
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True).split("\n", 2)


@needs_build
def test_the_source_runs_on_request_and_gives_the_same_output():
    root = compiled.PACKAGE.parent
    (status, is_source, output), interpreted = run(root), run(root, VLLM_GUIDED_INTERPRETED="1")
    assert (status, is_source) == ("compiled by mypyc", "False")
    assert "VLLM_GUIDED_INTERPRETED" in interpreted[0] and interpreted[1:] == ["True", output]


@needs_build
def test_an_edit_puts_the_build_out_of_use(tmp_path):
    copy = shutil.copytree(compiled.PACKAGE, tmp_path / compiled.PACKAGE.name)
    with (copy / "bitmasks.py").open("a") as source:
        source.write("# An edit.\n")
    status, is_source, _ = run(tmp_path)
    assert "the source has changed" in status and is_source == "True"


@needs_build
def test_so_does_a_missing_part(tmp_path):
    copy = shutil.copytree(compiled.PACKAGE, tmp_path / compiled.PACKAGE.name)
    next((copy / "runtime").glob("cache.*.so")).unlink()
    status, is_source, _ = run(tmp_path)
    assert "cut short" in status and is_source == "True"


@needs_build
def test_freeing_a_deep_structure_writes_only_to_its_own_memory():
    environment = os.environ | {"PYTHONMALLOC": "debug"}
    freeing = subprocess.run([sys.executable, "-c", DEEP_FREE], env=environment, capture_output=True)
    assert freeing.returncode == 0, freeing.stderr


@needs_build
def test_every_compiled_class_has_the_header_that_deep_freeing_writes_to():
    names = [".".join(path.relative_to(compiled.PACKAGE.parent).with_suffix("").parts) for path in compiled.SOURCES]
    classes = [
        value
        for name in names
        for value in vars(importlib.import_module(name)).values()
        if isinstance(value, type) and value.__module__ == name
    ]
    assert classes and [each for each in classes if not each.__flags__ & PY_TPFLAGS_HAVE_GC] == []


@pytest.mark.slow
def test_it_installs_where_there_is_no_compiler(tmp_path):
    pytest.importorskip("mypyc")
    root, built = Path(__file__).parents[1], tmp_path / "built"
    shutil.copytree(compiled.PACKAGE, tmp_path / compiled.PACKAGE.name, ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(root / name, tmp_path)
    command = [sys.executable, "setup.py", "--quiet", "build", "--build-lib", built]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"CC": "no-such-compiler"}, check=True, capture_output=True)
    status, is_source, _ = run(built)
    assert "nothing was compiled" in status and is_source == "True"
