"""The only package that imports vLLM. It has no registry for structured-output backends, so this patches it."""

import os
from functools import partial
from importlib import import_module
from types import ModuleType

from ..log import logger
from .compatibility import SUPPORTED, is_supported, mismatches
from .imports import when_imported
from .seams import DRAFT_METHODS, SEAMS, Seam

_patched: set[Seam] = set()


def is_enabled() -> bool:
    return "guided" in os.environ.get("VLLM_PLUGINS", "guided").split(",")


def register() -> None:
    """vLLM's entry point. A half-patched vLLM would serve unconstrained text, so any mismatch stops start-up."""
    from vllm import __version__

    if problems := mismatches():
        raise RuntimeError(
            f"vllm-guided-plugin supports vLLM {', '.join(SUPPORTED)}, and vLLM {__version__} differs: "
            f"{'; '.join(problems)}. Install one of those, or leave the plugin out of VLLM_PLUGINS."
        )
    if not is_supported(__version__):
        logger.warning("vllm-guided-plugin is tested with vLLM %s, and this is %s.", ", ".join(SUPPORTED), __version__)
    for seam in SEAMS:
        if seam.patch:
            when_imported(seam.module, partial(_patch, seam))
    when_imported("vllm.config.speculative", _offer_drafts)


def _offer_drafts(_: ModuleType) -> None:
    """vLLM's registry of methods reads its config module, which imports the registry. So this waits for both."""
    when_imported(DRAFT_METHODS.module, partial(_patch_if_it_fits, DRAFT_METHODS))


def load_early() -> None:
    """An entry point that offers no platform. vLLM looks for platforms first of all, which imports this package."""


def install_offline_api() -> None:
    """vLLM loads plugins only once `LLM(...)` is under way, too late for the keywords that the plugin adds."""
    if is_enabled():
        for seam in SEAMS:
            if seam.early:
                when_imported(seam.module, partial(_patch_if_it_fits, seam))


def _patch_if_it_fits(seam: Seam, module: ModuleType) -> None:
    """Raising here would break `import vllm`. `register` reports the mismatch."""
    if not mismatches([seam]):
        _patch(seam, module)


def _patch(seam: Seam, module: ModuleType) -> None:
    if seam not in _patched:
        _patched.add(seam)
        file, _, function = seam.patch.rpartition(".")
        getattr(import_module(f"{__name__}.{file}"), function)(module)
