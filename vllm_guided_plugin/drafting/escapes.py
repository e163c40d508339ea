"""JSON's escapes, for bytes that may begin or end in the middle of a character."""

import json
import re

_NEEDS_ESCAPE = re.compile(rb'["\\\x00-\x1f]')
_ESCAPED = {bytes([byte]): json.dumps(chr(byte))[1:-1].encode() for byte in (*range(0x20), *b'"\\')}
_ESCAPES = re.compile(rb'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_WHOLE = re.compile(rb"(?:[^\\]+|\\[^u]|\\u....)*", re.S)


def escaped(text: bytes, *, is_ascii: bool = False) -> bytes:
    if is_ascii:
        return json.dumps(text.decode(errors="ignore"))[1:-1].encode()
    return _NEEDS_ESCAPE.sub(lambda match: _ESCAPED[match[0]], text)


def unescaped(text: bytes) -> bytes:
    return _ESCAPES.sub(lambda match: json.loads(b'"%s"' % match[0]).encode(errors="ignore"), text)


def without_open_escape(text: bytes) -> bytes:
    whole = _WHOLE.match(text)
    return whole[0] if whole else text
