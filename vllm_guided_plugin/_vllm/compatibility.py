"""Which seams the installed vLLM has, and so which features are on."""

import inspect
import sys
from collections.abc import Iterable
from functools import cache

from ..errors import ConstraintError
from .imports import is_imported
from .seams import FEATURES, REQUIRED, Feature, Seam, source

SUPPORTED = ("0.34", "0.35", "0.36")


def is_supported(version: str) -> bool:
    return ".".join(version.split(".")[:2]) in SUPPORTED


@cache
def why_off(feature: Feature) -> str | None:
    """The first of its seams that differs. None if the feature is on."""
    return next(iter(mismatches(feature.seams)), None)


def is_on(feature: Feature) -> bool:
    return why_off(feature) is None


def require(feature: Feature, place: str = "") -> None:
    """Refuse a request or a flag that needs the feature, if that is off."""
    if problem := why_off(feature):
        raise ConstraintError("unsupported", f"the plugin cannot serve {feature.name} on this vLLM: {problem}", place)


def features_that_are_off() -> list[Feature]:
    return [feature for feature in FEATURES if not is_on(feature)]


def notice_of(feature: Feature) -> str:
    """One line for the operator about a feature that is off."""
    return f"{feature.name}, so {feature.without} ({why_off(feature)})"


def needed_seams() -> list[Seam]:
    """Those without which something could go unenforced: the required ones, and the guards of features that are off."""
    return list(dict.fromkeys([*REQUIRED, *(seam for feature in features_that_are_off() for seam in feature.guard)]))


def mismatches(seams: Iterable[Seam]) -> list[str]:
    """One sentence for each name that is missing, or that takes other parameters than the plugin expects."""
    problems = []
    for seam in seams:
        for name, wanted, may_be_absent in seam.expected():
            if name not in source.definitions(seam.module):
                problems += [f"{seam.module}.{name} is missing"] * (not may_be_absent)
            elif wanted is not None and not _fits(found := _parameters(seam.module, name), wanted):
                takes = "is missing" if found is None else f"takes ({', '.join(found)}), not ({', '.join(wanted)})"
                problems.append(f"{seam.module}.{name} {takes}")
    return problems


def _fits(found: tuple[str, ...] | None, wanted: tuple[str, ...]) -> bool:
    if found is None:
        return False
    return set(wanted[:-1]) <= set(found) if wanted[-1:] == ("...",) else found == wanted


def _parameters(module: str, name: str) -> tuple[str, ...] | None:
    """Without `self`. An imported function is taken as it is now, since another plugin may have replaced it."""
    found = source.definitions(module)[name]
    if is_imported(module):
        live: object = sys.modules[module]
        for part in name.split("."):
            live = getattr(live, part, None)
        found = tuple(inspect.signature(live).parameters) if callable(live) else None
    return found[1:] if found and found[0] in ("self", "cls") else found
