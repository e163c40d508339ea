"""llama.cpp's references to tokens: `<[1055]>`, `<think>`, and either after `!` for any other token.

A special token stays that token. An ordinary one stands for its text, however that is spelled in tokens.
"""

import re

from ...language import charset
from ...language.nodes import ANY_CHAR, Node, chars, repeat
from ...vocabulary import Vocabulary
from ..markers import Markers

TOKEN_REFERENCE = re.compile(r"(?P<negated>!?)(?:<\[(?P<id>[0-9]{1,9})\]>|(?P<name><[^<>\s]+>))")


def token_text(reference: re.Match[str], vocabulary: Vocabulary) -> str | None:
    if name := reference["name"]:
        return name if name in vocabulary.special or name.encode() in vocabulary.ids else None
    return vocabulary.text_of(int(reference["id"]))


def other_than(name: str, run: str, markers: Markers) -> Node:
    """One other token or, with the `run` "*" or "+", any number of them."""
    if run:
        return markers.text_without(markers.literal(name), repeat(ANY_CHAR, int(run == "+")))
    return chars(charset.subtract(charset.ASCII, charset.of(name[:1] if len(name) == 1 else "")))
