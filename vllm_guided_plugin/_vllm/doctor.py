"""Checks on the installation that need no import of vLLM, which takes 20 s."""

from collections.abc import Iterator
from importlib import metadata

from . import is_enabled
from .compatibility import SUPPORTED, is_supported, mismatches
from .seams import SEAMS


def checks() -> Iterator[tuple[str, bool, str]]:
    """Each as its name, whether it passed, and a detail."""
    for package in ("vllm", "llguidance", "xgrammar", "outlines-core"):
        try:
            version = metadata.version(package)
        except metadata.PackageNotFoundError:
            yield package, False, "not installed"
            continue
        fits = package != "vllm" or is_supported(version)
        yield package, fits, version if fits else f"{version}, but the plugin supports {', '.join(SUPPORTED)}"
    is_registered = "guided" in metadata.entry_points(group="vllm.general_plugins").names
    yield (
        "entry point",
        is_registered,
        "vLLM will find it" if is_registered else "missing; install the package with pip",
    )
    yield "VLLM_PLUGINS", is_enabled(), "allows the plugin" if is_enabled() else "is set, and does not list 'guided'"
    problems = mismatches()
    yield "seams", not problems, "; ".join(problems) or f"all {len(SEAMS)} are in place"
