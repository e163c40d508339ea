"""Structured output for vLLM that enforces a constraint or refuses it up front.

The public API is `__all__`, and `processor.GuidedLogitsProcessor`. Every other module may change.
"""

from . import compiled  # noqa: F401  # isort: skip  # First, since it decides what the other imports load.
from . import _vllm
from .api import Mismatch, check, explain, sample
from .errors import ConstraintError
from .params import GuidedDecodingParams
from .plan import Note, Plan
from .settings import Settings

__version__ = "0.2.0"
__all__ = [
    "ConstraintError",
    "GuidedDecodingParams",
    "Mismatch",
    "Note",
    "Plan",
    "Settings",
    "check",
    "explain",
    "sample",
]

_vllm.install_offline_api()
