"""How seams and features are written down.

`Owner: a b` stands for `Owner.a` and `Owner.b`, up to the next semicolon. `f(x, y)` takes exactly these parameters,
as a function must that the plugin overrides or calls by position. `f(x, ...)` has `x` among others. `a?` is used only
where vLLM has it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Name(NamedTuple):
    """A name in a module, such as `Owner.a`, with its parameters if they matter."""

    dotted: str
    parameters: tuple[str, ...] | None
    may_be_absent: bool


class Seam(NamedTuple):
    """Names in one module of vLLM's, and the function in this package, if any, that patches that module.

    An `early` patch is applied on importing the plugin, and the others when vLLM loads it. `mirrors` lists functions
    that the plugin does not call, but whose behaviour it repeats or counts on. They are only fingerprinted.
    """

    module: str
    names: str
    patch: str = ""
    early: bool = False
    mirrors: str = ""

    def expected(self) -> Iterator[Name]:
        return _read(self.names)

    def functions(self) -> Iterator[str]:
        """The dotted names of those that are fingerprinted."""
        yield from (name.dotted for name in self.expected() if name.parameters is not None)
        yield from (name.dotted for name in _read(self.mirrors))


class Feature(NamedTuple):
    """A part of the plugin that is turned off on a vLLM which lacks one of its seams.

    `without` tells the operator what happens then. The seams of its `guard` are patched in its place, to refuse what
    would otherwise go unenforced. Start-up stops if those are missing too.
    """

    name: str
    without: str
    seams: tuple[Seam, ...]
    guard: tuple[Seam, ...] = ()


def _read(names: str) -> Iterator[Name]:
    for group in names.split(";"):
        owner, _, members = group.rpartition(":")
        for name, brackets, mark in re.findall(r"(\w+)(\(.*?\))?(\??)", members):
            parameters = tuple(re.findall(r"[\w.]+", brackets)) if brackets else None
            yield Name(f"{owner.strip()}.{name}".lstrip("."), parameters, bool(mark))
