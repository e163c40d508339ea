"""The label on one way out of a junction, where parses that had been merged part again (see `merging`)."""

from functools import cache

from ..language.nodes import Node


class Branch(Node):
    """On a stack it stands for no text. As an event, it picks the ledger and the memory that go with that stack."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        Node.__init__(self, (), False, 0, False)
        self.number = number


@cache
def branch(number: int) -> Branch:
    return Branch(number)
