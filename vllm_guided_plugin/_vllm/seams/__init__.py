"""Every name in vLLM that the plugin patches or leans on, by feature. Moving to a new vLLM starts here."""

from .notation import Feature, Seam
from .optional import FEATURES
from .required import REQUIRED

__all__ = ["ALL_SEAMS", "FEATURES", "REQUIRED", "Feature", "Seam"]

ALL_SEAMS = tuple(dict.fromkeys([*REQUIRED, *(seam for each in FEATURES for seam in (*each.seams, *each.guard))]))
