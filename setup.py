"""Compiles the hot path with mypyc. Where that fails, the package is installed all the same, and runs its source."""

import os
import runpy
from pathlib import Path

from mypyc.build import mypycify
from setuptools import setup

compiled = runpy.run_path("vllm_guided_plugin/compiled.py")
# Other packages are left out of the type check, so that the same code is generated whatever is installed.
OPTIONS = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]


def extensions():
    for stale in [*compiled["PACKAGE"].rglob("*.so"), *Path("build").glob("lib*/**/*.so")]:
        stale.unlink()
    if os.environ.get(compiled["SWITCH"]) == "1":
        return []
    sources = [os.path.relpath(path) for path in compiled["SOURCES"]]
    name = f"vllm_guided_plugin.{compiled['build_name']()}"
    found = mypycify([*OPTIONS, *sources], opt_level="2", debug_level="0", group_name=name)
    for extension in found:
        extension.optional = True
    return found


setup(ext_modules=extensions())
