"""Masks for the parts of JSON that every schema has, put together from pieces that all plans share.

An engine would be asked about the same comma or string again for each schema, and for each place in it. But which
tokens stay inside a terminal, and what is left of those that cross its end, depends on that terminal alone.
`pieces` works that out once, and `assembler` follows the leftovers through the terminals that come next. This is the
split into context-independent and context-dependent tokens of XGrammar (Dong and others, 2024), made lazily.
"""

from .assembler import Assembler
from .pieces import Pieces

__all__ = ["Assembler", "Pieces"]
