"""Finds the scalars of a JSON text that may have been cut."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..readers.schema.reader import pointer

# The keys and indexes that lead to a value.
Path = tuple[str | int, ...]

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{},:]|[^\s"\[\]{},:]+', re.S)


class Scalar(NamedTuple):
    path: Path
    value: str | int | float | bool | None
    start: int
    end: int


def scalars_in(text: str, *, is_whole: bool) -> Iterator[Scalar]:
    """The scalars in order. Unless the text `is_whole`, a number at its very end might go on, and is left out."""
    # None stands for a key that is still to come.
    path: list[str | int | None] = []
    for token in _TOKEN.finditer(text):
        if (sign := token[0]) in ("{", "["):
            path.append(None if sign == "{" else 0)
        elif sign in ("}", "]"):
            del path[-1:]
        elif sign == "," and path:
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif sign != ":":
            try:
                value = json.loads(sign, strict=False)
            except ValueError:
                return
            if path and path[-1] is None:
                path[-1] = str(value)
            elif is_whole or token.end() < len(text) or not sign[-1].isdigit():
                yield Scalar(tuple(step for step in path if step is not None), value, *token.span())


def pointer_to(path: Path) -> str:
    """As in RFC 6901."""
    return pointer("", *path)
