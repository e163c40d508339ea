"""What the output of one request with tools may hold. Its constraint and its reader are both made from this."""

import re
from typing import NamedTuple

from .families import Block, Family
from .templates import pattern_of

# The first character of the arguments in each style. The rest are markup.
_OPENERS = {"json": "{", "gemma": "{", "pythonic": "("}


class Layout(NamedTuple):
    family: Family
    # The names of the tools that may be called, each with its number in the tag.
    tools: dict[str, int]
    # At most one of these holds. With neither, the output is nothing but calls.
    has_prose: bool = False
    has_format: bool = False
    # Whether text that starts as a block without a trigger does could be the format's. Such a block is then not used.
    format_may_look_like_a_call: bool = False
    is_single: bool = False
    # Whether the format is JSON. Whitespace may then come before it as before a call, and is dropped.
    is_format_json: bool = False

    @property
    def blocks(self) -> list[Block]:
        """Those that the output may hold or, if no tool may be called, must not."""
        blocks = [block for block in self.family.blocks if self.has_prose or not block.is_lax]
        if any(block.is_lax for block in blocks) and not self.is_single:
            # Every call is then followed by prose, of which a closing is part. A lexer needs no context for that.
            blocks = [block._replace(separator=None, closing="") for block in blocks]
        return [block for block in blocks if block.trigger or not self.format_may_look_like_a_call]

    @property
    def opener(self) -> str:
        return _OPENERS.get(self.family.style, "<")

    def start_of(self, block: Block) -> str:
        """A regex for the text by which a block without a trigger has started, whatever name it calls."""
        name = f"{self.family.name_character}+" if self.family.name_character else ""
        head = pattern_of(block.opening) + pattern_of(block.before) + name + pattern_of(block.after)
        return head if block.after else head + re.escape(self.opener)


def can_be_called(name: str, family: Family) -> bool:
    """Whether the family's markup can hold a tool's name."""
    character = family.name_character
    return character is None or (name == name.strip() and re.fullmatch(f"{character}+", name) is not None)
