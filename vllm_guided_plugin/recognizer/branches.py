"""The label on one way out of a merge node, where parses that had been merged part again (see `merging`)."""

from functools import cache
from typing import final

from ..language.nodes import Node


@final
class Branch(Node):
    """A numbered way out. On a stack it stands for no text, and as an event it picks an object state and scopes."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        Node.__init__(self, (), 0, regular=False)
        self.number = number


@cache
def branch(number: int) -> Branch:
    return Branch(number)
