"""A short cut for wrong drafts. In an open object each one spells a new key, and would need positions of its own.

Which new key an output has written matters to no mask until the next key begins. So up to a comma, one stand-in key
gives the masks for all of them.
"""

from ..language.derivatives import after
from ..language.nodes import EMPTY, Both
from ..recognizer.names import Prefix
from ..recognizer.parses import Parse
from ..recognizer.repeats import NEXT_KEY
from ..recognizer.strings import takes_any_text
from .cache import MaskCache
from .positions import Position

# A character for private use, which is not one token.
_STAND_IN = "\U000f0000".encode()


def stray_key(cache: MaskCache, position: Position, token: int) -> Position | None:
    """The stand-in's position, if the token makes the key being written differ from every name and earlier key."""
    vocabulary, data = cache.vocabulary, cache.vocabulary.tokens[token]
    if position.stray is None:
        is_safe = cache.repeats is not None and not cache.repeats.can_run_out and not len(vocabulary.matching(NEXT_KEY))
        is_safe = is_safe and all([_strays(parse, _STAND_IN) for parse in position.state or ()])
        position.stray = (is_safe and position.is_shared and cache.after(position, _STAND_IN)) or False
    if position.stray and vocabulary.plain[token] and all([_strays(parse, data) for parse in position.state or ()]):
        return position.stray if isinstance(position.stray, Position) else None
    return None


def _strays(parse: Parse, data: bytes) -> bool:
    """Whether the parse is in a key that may be any text, and either ends on `data` or is then in a new one."""
    head, memory = parse.head, parse.memory
    if type(head) is Prefix:
        for byte in data if head.length else ():
            if (longer := head.after(byte)) is None:
                return True
            head = longer
        return False
    if memory is None or memory.text is None or not takes_any_text(head):
        return False
    names = head.parts[1:] if type(head) is Both else ()
    return all([after(part, data) is EMPTY for part in names]) and not memory.seen.has_rival(memory.text + data)
