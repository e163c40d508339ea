"""Tell the dialects apart by which one's parser takes the text."""

import re

from ...errors import ConstraintError, line_and_column
from ...language.left_recursion import without_left_recursion
from ...language.nodes import EMPTY, Node
from ...language.reading import Language, Passthrough, Reading
from ...language.rules import fused, pruned
from ...vocabulary import Vocabulary
from .gbnf import XgrammarOnlyError, read_gbnf, starts_with_rule
from .lark_rules import read_lark
from .lark_source import LITERALS, LarkSyntaxError

_LLGUIDANCE_ONLY = re.compile(
    r"""%(json|regex|llguidance|lark|if)\b | <[^<>\s"]+> | ^\s*\w+(\[[a-z_]+|::) | [\w")/\]]\s*\{\d*,?\d*\} | \s[&~]""",
    re.M | re.X,
)
_TEXTBOOK_RULE = re.compile(r"^\s*(<[\w -]+>\s*::=|\w[\w -]*=.*;\s*$)", re.M)


def read_grammar(source: str, reading: Reading, vocabulary: Vocabulary | None = None) -> Language:
    """Only with a `vocabulary` can the grammar refer to tokens."""
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        return _read(source, reading, vocabulary)
    except ConstraintError as error:
        raise error.showing(source) from None


def _read(source: str, reading: Reading, vocabulary: Vocabulary | None) -> Language:
    try:
        language = read_gbnf(source, reading, vocabulary) if starts_with_rule(source) else read_lark(source, reading)
    except XgrammarOnlyError:
        return Language(Passthrough("xgrammar's dialect", source), "dialect")
    except LarkSyntaxError as error:
        if textbook := _TEXTBOOK_RULE.search(source):
            reason = 'this is textbook BNF; write GBNF, as in root ::= "a" name, or Lark, as in start: "a" name'
            raise ConstraintError("malformed", reason, line_and_column(source, textbook.start(1))) from None
        if _LLGUIDANCE_ONLY.search(LITERALS.sub('""', source)):
            return Language(Passthrough("llguidance's dialect", source), "dialect")
        raise error.refusal from None
    assert isinstance(language.root, Node)
    if (root := pruned(language.root)) is EMPTY:
        for note in reading.narrowed:
            raise ConstraintError("unsupported", f"{note.reason}, and then no text is left", note.place)
        raise ConstraintError("unsatisfiable", "no text matches the grammar: its start rule can never finish", "line 1")
    root = without_left_recursion(root)
    return language._replace(root=root if language.is_greedy else fused(root) or root)
