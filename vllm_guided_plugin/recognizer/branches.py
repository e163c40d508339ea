"""The label on one way out of a merge node, where parses that had been merged part again (see `merging`)."""

from functools import cache
from typing import final

from ..language.nodes import Node


@final
class Branch(Node):
    """On a stack it stands for no text. As an event, it picks the object state and the scopes that go with that stack."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        Node.__init__(self, (), 0, regular=False)
        self.number = number


@cache
def branch(number: int) -> Branch:
    return Branch(number)
