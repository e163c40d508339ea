"""Tell the dialects apart by which one's parser takes the text."""

import re

from ...errors import ConstraintError
from ...language.nodes import EMPTY, Node
from ...language.reading import Native, Reading
from ...language.rules import fused, inlined, pruned
from .gbnf import GbnfReader, XgrammarOnlyError
from .lark_rules import LarkSyntaxError, read_lark

_LLGUIDANCE_ONLY = re.compile(
    r"""%(json|regex|llguidance|lark|if)\b | <[^<>\s"]+> | ^\s*\w+(\[[a-z_]+|::) | [\w")/\]]\s*\{\d*,?\d*\} | \s[&~]""",
    re.M | re.X,
)
_LARK_LITERALS = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|/(?:[^/\\\n]|\\.)+/')


def read_grammar(source: str, reading: Reading) -> Node | Native:
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    gbnf = GbnfReader(source, reading.settings)
    try:
        root = inlined(pruned(gbnf.read())) if gbnf.starts_with_rule() else pruned(read_lark(source, reading))
    except XgrammarOnlyError:
        return Native("xgrammar's dialect", source)
    except LarkSyntaxError as error:
        if _LLGUIDANCE_ONLY.search(_LARK_LITERALS.sub('""', source)):
            return Native("llguidance's dialect", source)
        raise error.refusal from None
    if root is EMPTY:
        for note in reading.narrowed:
            raise ConstraintError("unsupported", f"{note.reason}, and then no text is left", note.place)
        raise ConstraintError("unsatisfiable", "no text matches the grammar: its start rule can never finish", "line 1")
    return fused(root) or root
