"""A parsed regex. Unlike a `language` expression it keeps assertions, groups and the order of preference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...language.charset import CharSet


@dataclass(frozen=True, eq=False)
class Syntax:
    parts: tuple["Syntax", ...] = ()

    def descendants(self) -> Iterator["Syntax"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.parts

    def over(self, *parts: "Syntax") -> "Syntax":
        return replace(self, parts=parts)


@dataclass(frozen=True, eq=False)
class Class(Syntax):
    """One character. No text holds the `surrogates` that it names, unless they turn out to be half of a pair."""

    members: CharSet = ()
    surrogates: CharSet = ()


class Concat(Syntax):
    pass


class Choice(Syntax):
    pass


@dataclass(frozen=True, eq=False)
class Loop(Syntax):
    low: int = 0
    high: int | None = None
    lazy: bool = False


@dataclass(frozen=True, eq=False)
class Group(Syntax):
    number: int = 0


@dataclass(frozen=True, eq=False)
class Look(Syntax):
    behind: bool = False
    negated: bool = False
    offset: int = 0


class Start(Syntax):
    """The start of the text."""


class End(Syntax):
    """The end of the text."""


@dataclass(frozen=True, eq=False)
class Backreference(Syntax):
    """`fold` adds the other cases of a character, where they are ignored."""

    number: int = 0
    offset: int = 0
    fold: Callable[[CharSet], CharSet] | None = None


def literal(string: str, fold: Callable[[CharSet], CharSet] | None = None) -> Syntax:
    characters = [((ord(c), ord(c)),) for c in string]
    return Concat(tuple(Class(members=fold(members) if fold else members) for members in characters))


class UnsupportedError(Exception):
    def __init__(self, reason: str, offset: int) -> None:
        self.reason, self.offset = reason, offset
