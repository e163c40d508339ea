"""Checks on the installation that need no import of vLLM, which takes 20 s."""

from collections.abc import Iterator
from importlib import metadata
from typing import Literal, NamedTuple

from .. import compiled
from . import is_enabled
from .compatibility import SUPPORTED, features_that_are_off, is_supported, mismatches, needed_seams, notice_of
from .seams import fingerprints


class Check(NamedTuple):
    """A `note` is for the operator to read, and fails nothing."""

    name: str
    verdict: Literal["ok", "note", "FAIL"]
    detail: str


def checks() -> Iterator[Check]:
    yield from map(_version, ("vllm-guided-plugin", "vllm", "llguidance", "xgrammar", "outlines-core"))
    yield Check("masks", "note" if compiled.WHY_INTERPRETED else "ok", compiled.STATUS)
    if "guided" in metadata.entry_points(group="vllm.general_plugins").names:
        yield Check("entry point", "ok", "vLLM will find it")
    else:
        yield Check("entry point", "FAIL", "missing; install the package with pip")
    if is_enabled():
        yield Check("VLLM_PLUGINS", "ok", "allows the plugin")
    else:
        yield Check("VLLM_PLUGINS", "FAIL", "is set, and does not list 'guided'")
    if (vllm := _installed("vllm")) is not None:
        yield from _seams(vllm)


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _version(package: str) -> Check:
    if (version := _installed(package)) is None:
        return Check(package, "FAIL", "not installed")
    if package == "vllm" and not is_supported(version):
        return Check(package, "FAIL", f"{version}, but the plugin supports {', '.join(SUPPORTED)}")
    return Check(package, "ok", version)


def _seams(version: str) -> Iterator[Check]:
    problems = mismatches(needed_seams())
    yield Check("seams", "FAIL" if problems else "ok", "; ".join(problems) or "all that enforcement needs are in place")
    for feature in features_that_are_off():
        yield Check("off", "note", notice_of(feature))
    known = fingerprints.nearest_recorded(version)
    if not (changed := fingerprints.changed_since(known)):
        yield Check("fingerprints", "ok", f"each function that is overridden or mirrored is as in vLLM {known}")
    for name in changed:
        yield Check(f"changed since vLLM {known}", "note", name)
