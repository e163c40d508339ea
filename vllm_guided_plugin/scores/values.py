"""One value of an output, with its place in the text."""

from enum import Enum, auto
from typing import NamedTuple

from .spellings import Spellings

_WHITESPACE = b" \t\n\r"


class Form(Enum):
    """How a value is told from the text around it."""

    # A quoted string, a boolean or null, which ends with its own last byte.
    CLOSED = auto()
    NUMBER = auto()
    # The text of an XML element.
    BARE = auto()
    # All of the output, under a choice, a regex or a grammar.
    WHOLE = auto()


class Value(NamedTuple):
    pointer: str
    # In bytes of the output.
    start: int
    end: int
    form: Form
    labels: Spellings | None

    def lead_start(self, data: bytes) -> int:
        """The offset of the colon, comma or bracket before it. The token that writes this may start the value too."""
        offset = self.start - 1
        while offset > 0 and data[offset] in _WHITESPACE:
            offset -= 1
        return max(0, offset)

    def part_in(self, text: bytes, data: bytes, offset: int) -> bytes | None:
        """What another text has from the value's start on, if it is written at `offset` of the output `data`.

        It is empty if the text ends before that, and None if it puts no value in this place. Spacing may differ.
        """
        if offset > self.start or self.form is Form.WHOLE:
            return data[self.start : offset] + text
        for byte in data[offset : self.start].translate(None, _WHITESPACE):
            if not (text := text.lstrip(_WHITESPACE)):
                return b""
            if text[0] != byte:
                return None
            text = text[1:]
        text = text.lstrip(_WHITESPACE)
        return None if text.startswith(b"]") and self.form is not Form.BARE else text
