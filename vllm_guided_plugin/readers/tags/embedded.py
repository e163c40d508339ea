"""A regex or a grammar inside a tag."""

from ...errors import ConstraintError
from ...language.nodes import Node
from ...language.reading import Passthrough, Reading
from ..grammar import read_grammar
from ..regex import read_regex
from .formats import Format


def read_embedded(node: Format, reading: Reading) -> Node:
    if node["type"] == "regex":
        return read_regex(node["pattern"], reading)
    root = read_grammar(node["grammar"], reading).root
    if isinstance(root, Passthrough):
        raise ConstraintError("unsupported", f"a grammar in {root.feature} cannot be part of a tag or a tool")
    return root
