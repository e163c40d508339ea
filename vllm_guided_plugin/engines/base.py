"""What an engine must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, get_args

import numpy as np
import numpy.typing as npt

from ..language.nodes import Node
from ..vocabulary import Family, Vocabulary

Rows = npt.NDArray[np.int32]

# What a language can need, and how a plan says so.
FEATURES = {
    "terminals": "regular expressions",
    "intersection": "intersection and complement",
    "many searches": "intersections of several unanchored patterns",
    "recursion": "recursive rules",
    "overlapping terminals": "terminals that a greedy lexer would split wrongly",
    "deep terminals": "terminals that are nested hundreds of levels deep",
    "lexer": "terminals that end where a lexer ends them",
    "llguidance's dialect": "llguidance's own dialect of Lark",
    "xgrammar's dialect": "xgrammar's own macros",
    "xgrammar's tags": "tag formats that only xgrammar reads",
}


class EngineMatcher(ABC):
    """One output's state in an engine. A method that raises `EngineError` leaves it unusable."""

    @abstractmethod
    def consume(self, tokens: list[int]) -> None: ...

    @abstractmethod
    def rollback(self, count: int) -> None: ...


class Capabilities:
    """An engine's row in the table by which plans are routed."""

    name: ClassVar[str]
    features: ClassVar[frozenset[str]]
    tokenizers: ClassVar[frozenset[Family]] = frozenset(get_args(Family))


class Engine(Capabilities, ABC):
    """Another project's engine, which gets a language as text in its own syntax.

    Engines see one token more than the model has: `end`, which is allowed where the output is complete.

    That leaves the model's stop tokens, which differ between requests, to the caller.
    """

    # Whether `prepare` does work that must stay out of the engine core.
    prepares: ClassVar[bool] = False

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.end = len(vocabulary.tokens)
        self.row_words = self.end // 32 + 1

    @abstractmethod
    def print(self, root: Node, order: list[Node]) -> str:
        """The language, whose `walk` is `order`, in the engine's syntax. Raises `EngineError` if it is too large."""

    def try_prepare(self, printed: str) -> None:
        """Raise `EngineError`, or crash or hang the helper process, if `prepare` would."""
        self.prepare(printed)

    def prepare(self, printed: str) -> str | bytes:
        return printed

    @abstractmethod
    def compile(self, prepared: str | bytes) -> tuple[Callable[[], EngineMatcher], int]:
        """A source of fresh matchers, and an estimate of its memory."""

    @abstractmethod
    def fill(self, matchers: Sequence[EngineMatcher], rows: Rows) -> list[str | None]:
        """Write each matcher's mask into its row. The result says which matchers have given up, and why."""


def escaped(point: int) -> str:
    """One character, so that it means itself in Rust's regex syntax, in or out of brackets."""
    return chr(point) if point < 0x80 and chr(point).isalnum() else f"\\x{{{point:x}}}"


def bracketed(members: Sequence[tuple[int, int]], spell: Callable[[int], str] = escaped) -> str:
    return "[" + "".join(spell(low) if low == high else f"{spell(low)}-{spell(high)}" for low, high in members) + "]"


def quantifier(low: int, high: int | None) -> str:
    short = {(0, None): "*", (1, None): "+", (0, 1): "?"}
    return short.get((low, high)) or f"{{{low},{'' if high is None else high}}}"
