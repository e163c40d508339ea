"""The native engine: masks put together from pieces that all plans share.

Which tokens stay inside a terminal, and what is left of those that cross its end, depends on that terminal alone.
`tables` works that out by one walk of the token `trie`, `pieces` keeps it, and `assembler` follows the leftovers
through the terminals that come next. This is the split into context-independent and context-dependent tokens of
XGrammar (Dong and others, 2024), made lazily. `docs/architecture.md` works through one mask.
"""

from .assembler import Assembler, assembler_for
from .pieces import Pieces

__all__ = ["Assembler", "Pieces", "assembler_for"]
