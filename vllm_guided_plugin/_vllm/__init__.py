"""The only package that imports vLLM. It has no registry for structured-output backends, so this patches it."""

import logging
import os
from functools import partial
from importlib import import_module
from types import ModuleType

from .imports import when_imported
from .seams import SEAMS, SUPPORTED, Seam, mismatches

_patched: set[Seam] = set()


def is_enabled() -> bool:
    return "guided" in os.environ.get("VLLM_PLUGINS", "guided").split(",")


def register() -> None:
    """vLLM's entry point. A half-patched vLLM would serve unconstrained text, so any mismatch stops start-up."""
    from vllm import __version__

    if problems := mismatches():
        raise RuntimeError(
            f"vllm-guided-plugin supports vLLM {SUPPORTED}, and vLLM {__version__} differs: {'; '.join(problems)}. "
            f"Install vllm=={SUPPORTED}, or leave the plugin out of VLLM_PLUGINS."
        )
    if __version__.partition("+")[0] != SUPPORTED:
        logging.getLogger(__name__).warning("Tested with vLLM %s only, and this is %s.", SUPPORTED, __version__)
    for seam in SEAMS:
        when_imported(seam.module, partial(_patch, seam))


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
        file, _, function = seam.patch.partition(".")
        if file:
            getattr(import_module(f"{__name__}.{file}"), function)(module)
