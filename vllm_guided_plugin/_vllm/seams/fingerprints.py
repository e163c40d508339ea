"""Fingerprints of the functions that the plugin overrides or mirrors, as they are in each supported vLLM.

A function can keep its name and parameters, and do something else. To record the installed vLLM, run this module.
"""

import json
from collections import defaultdict
from importlib import metadata
from pathlib import Path

from . import ALL_SEAMS, source

_FILE = Path(__file__).with_suffix(".json")
Fingerprints = dict[str, str]


def installed() -> Fingerprints:
    wanted: dict[str, list[str]] = defaultdict(list)
    for seam in ALL_SEAMS:
        wanted[seam.module] += seam.functions()
    found: Fingerprints = {}
    for module, names in wanted.items():
        digests = source.fingerprints(module) if names else {}
        found |= {f"{module}.{name}": digests.get(name, "absent") for name in names}
    return dict(sorted(found.items()))


def recorded() -> dict[str, Fingerprints]:
    """By version, from the oldest."""
    return dict(json.loads(_FILE.read_text()))


def nearest_recorded(version: str) -> str:
    """The one of the same minor version, or else the newest."""
    versions = list(recorded())
    return next((each for each in versions if each.split(".")[:2] == version.split(".")[:2]), versions[-1])


def changed_since(version: str) -> list[str]:
    """The functions that differ in the installed vLLM from those of a recorded one."""
    before = recorded()[version]
    return [name for name, digest in installed().items() if before.get(name) != digest]


if __name__ == "__main__":
    _FILE.write_text(json.dumps(recorded() | {metadata.version("vllm"): installed()}, indent=1) + "\n")
