"""What the grammar of one shape needs from the compiler of the whole schema."""

from contextlib import AbstractContextManager
from typing import Protocol

from ...language.nodes import Node
from ...language.reading import Reading
from .formulas import Conjunction
from .normal_form import NormalForm
from .shapes import Strings
from .spelling import Style


class Context(Protocol):
    style: Style
    reading: Reading
    normal_form: NormalForm

    def value(self, conjunction: Conjunction, *, canonical: bool = False) -> Node: ...

    def decoded(self, shape: Strings) -> Node: ...

    def optional(self, value: Conjunction) -> AbstractContextManager[None]: ...

    def rule(self, body: Node) -> Node: ...
