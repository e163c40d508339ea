"""The only package that imports vLLM. It has no registry for structured-output backends, so this patches it."""

import multiprocessing
import os
from functools import partial
from importlib import import_module
from types import ModuleType

from ..log import logger
from ..settings import from_environment
from . import speculation
from .compatibility import (
    SUPPORTED,
    features_that_are_off,
    is_on,
    is_supported,
    mismatches,
    needed_seams,
    notice_of,
    require,
)
from .imports import when_imported
from .seams import FEATURES, Feature, Seam
from .seams.optional import DRAFT_METHODS, FLAGS

_patched: set[Seam] = set()


def is_enabled() -> bool:
    return "guided" in os.environ.get("VLLM_PLUGINS", "guided").split(",")


def register() -> None:
    """vLLM's entry point. Start-up stops on a vLLM that would serve unconstrained text."""
    from vllm import __version__

    if problems := mismatches(needed_seams()):
        raise RuntimeError(
            f"vllm-guided-plugin supports vLLM {', '.join(SUPPORTED)}, and vLLM {__version__} differs: "
            f"{'; '.join(problems)}. Install one of those, or leave the plugin out of VLLM_PLUGINS."
        )
    if from_environment(os.environ):
        require(FLAGS, "GUIDED_DECODING_*")
    if multiprocessing.parent_process() is None:
        _report(__version__)
    for seam in (*needed_seams(), *(seam for feature in FEATURES if is_on(feature) for seam in feature.seams)):
        if seam.patch:
            when_imported(seam.module, partial(_patch, seam))
    when_imported("vllm.config.speculative", _offer_drafts)


def _report(version: str) -> None:
    if not is_supported(version):
        logger.warning("vllm-guided-plugin is tested with vLLM %s, and this is %s.", ", ".join(SUPPORTED), version)
    for feature in features_that_are_off():
        logger.warning("On vLLM %s, vllm-guided-plugin does without %s.", version, notice_of(feature))


def _offer_drafts(_: ModuleType) -> None:
    """vLLM's registry of methods reads its config module, which imports the registry. So this waits for both."""
    if not mismatches([DRAFT_METHODS]):
        when_imported(DRAFT_METHODS.module, speculation.register)


def load_early() -> None:
    """An entry point that offers no platform. vLLM looks for platforms first of all, which imports this package."""


def install_offline_api() -> None:
    """vLLM loads plugins only once `LLM(...)` is under way, too late for the keywords that the plugin adds."""
    for feature in FEATURES if is_enabled() else ():
        for seam in feature.seams:
            if seam.early:
                when_imported(seam.module, partial(_patch_if_on, feature, seam))


def _patch_if_on(feature: Feature, seam: Seam, module: ModuleType) -> None:
    if is_on(feature):
        _patch(seam, module)


def _patch(seam: Seam, module: ModuleType) -> None:
    if seam not in _patched:
        _patched.add(seam)
        file, _, function = seam.patch.rpartition(".")
        getattr(import_module(f"{__name__}.{file}"), function)(module)
