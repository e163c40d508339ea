"""The spellings of a set of numbers, in positional notation (`19.90`) and in scientific (`6.626e-34`).

Clients read a fraction into a double, so a spelling must still be right after rounding: a bound moves inward to the
nearest double that meets it, and a multiple has at most 15 digits unless its step is a power of ten.
"""

from .spellings import number_language, shortest_spellings

__all__ = ["number_language", "shortest_spellings"]
