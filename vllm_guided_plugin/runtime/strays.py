"""A short cut for wrong drafts. In an open object each one spells a new key, and would need positions of its own.

Which new key an output has written matters to no mask until the next key begins. So up to a comma, one stand-in key
gives the masks for all of them.
"""

from collections.abc import Iterable

from ..assembly.terminals import first_bytes
from ..language.derivatives import after
from ..language.nodes import EMPTY, Both
from ..recognizer.memory import unescaped
from ..recognizer.names import Prefix
from ..recognizer.parses import Parse
from ..recognizer.repeats import NEXT_KEY
from ..recognizer.strings import takes_any_text
from .cache import MaskCache
from .positions import Position, Stray

# A character for private use, which is not one token.
_STAND_IN = "\U000f0000".encode()


def stray_key(cache: MaskCache, position: Position, token: int) -> Position | None:
    """The stand-in's position, if the token makes the key being written differ from every name and earlier key."""
    if position.stray is None:
        position.stray = _stray(cache, position) or False
    if not (position.stray and cache.stays[token]):
        return None
    data = cache.vocabulary.tokens[token]
    return position.stray.position if all([_strays(parse, data) for parse in position.state or ()]) else None


def _stray(cache: MaskCache, position: Position) -> Stray | None:
    if cache.repeats is None or cache.repeats.can_run_out or len(cache.vocabulary.matching(NEXT_KEY)):
        return None
    if not (position.is_shared and position.state and all([_strays(parse, _STAND_IN) for parse in position.state])):
        return None
    doubtful = frozenset([byte for parse in position.state for byte in _known_ways_on(parse)])
    cache.arena.other_bytes += 300 + 50 * len(doubtful)
    return Stray(cache.after(position, _STAND_IN), doubtful)


def _known_ways_on(parse: Parse) -> Iterable[int]:
    """For a parse that `_strays`: the bytes with which its key may go on to a name or an earlier key."""
    head, memory = parse.head, parse.memory
    if type(head) is Prefix:
        return [rest[0] for rest, _ in head.rests()]
    assert memory is not None and memory.text is not None
    names = head.parts[1:] if type(head) is Both else ()
    found = [byte for part in names for byte in first_bytes(part)]
    if memory.seen.has_rival(memory.text):
        written = unescaped(memory.text)
        for keys in (memory.seen.older_atoms, memory.seen.recent_atoms):
            found += [longer[-1] for longer in keys.branches(written)]
    return found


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
