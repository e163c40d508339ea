"""What the grammar of one shape needs from the compiler of the whole schema."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from ...language.nodes import Node
from ...language.reading import Reading
from .formulas import Conjunction
from .normal_form import NormalForm
from .shapes import Strings
from .spelling import Style

Built = TypeVar("Built")


class Context(Protocol):
    style: Style
    reading: Reading
    normal_form: NormalForm

    def value(self, conjunction: Conjunction, *, canonical: bool = False) -> Node: ...

    def decoded(self, shape: Strings) -> Node: ...

    def optional(self, value: Conjunction, build: Callable[[], list[Built]]) -> list[Built]: ...

    def rule(self, body: Node) -> Node: ...
