"""A short cut for wrong drafts. In an open object each one spells a new key, and would need positions of its own.

Which new key an output has written matters to no mask until the next key begins. So up to a comma, one stand-in key
gives the masks for all of them.
"""

from typing import Final

from ..language.derivatives import after, byte_set, first_bytes
from ..language.nodes import EMPTY, And
from ..recognizer.atoms import unescaped
from ..recognizer.names import Prefix
from ..recognizer.parses import Parse
from ..recognizer.strings import takes_any_text
from .cache import MaskCache
from .positions import Position

# A character for private use, which is not one token.
_STAND_IN: Final = "\U000f0000".encode()


def stray_key(cache: MaskCache, position: Position, token: int) -> Position | None:
    """The stand-in's position, if the token makes the key being written differ from every name and earlier key."""
    state = position.state or frozenset()
    if position.doubtful is None:
        position.doubtful = 0
        is_plain = cache.repeats is not None and not (
            cache.plan.traits.can_run_out or cache.vocabulary.has_token_with_next_key
        )
        if is_plain and position.is_shared and state and all(_strays(parse, _STAND_IN) for parse in state):
            position.stray = cache.after(position, _STAND_IN)
            position.stray.is_shared = True
            for parse in state:
                position.doubtful |= _known_ways_on(parse)
    is_stray = position.stray is not None and cache.stays[token] and all(_strays(p, cache.tokens[token]) for p in state)
    return position.stray if is_stray else None


def _known_ways_on(parse: Parse) -> int:
    """For a parse that `_strays`: the set of the bytes with which its key may go on to a name or an earlier key."""
    rest = parse.lexer_state
    if isinstance(rest, Prefix):
        return byte_set(bytes([name.spelling[0] for name in rest.rests()]))
    assert parse.scopes is not None
    key = parse.scopes.members(1)[0]
    found = byte_set(bytes(key.seen.next_bytes(unescaped(key.text or b""))))
    for names in rest.parts[1:] if type(rest) is And else ():
        found |= first_bytes(names)
    return found


def _strays(parse: Parse, data: bytes) -> bool:
    """Whether the parse is in a key that may be any text, and either ends on `data` or is then in a new one."""
    rest = parse.lexer_state
    if isinstance(rest, Prefix):
        return rest.length > 0 and not any(
            name.spelling[: len(data)] == data[: len(name.spelling)] for name in rest.rests()
        )
    if parse.scopes is None or not takes_any_text(rest) or len(members := parse.scopes.members(1)) != 1:
        return False
    if (text := members[0].text) is None or members[0].seen.has_rival(text + data, is_key=members[0].is_key):
        return False
    return type(rest) is not And or all(after(names, data) is EMPTY for names in rest.parts[1:])
