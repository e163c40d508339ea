"""Named character classes, taken from the regex libraries themselves so that they cannot drift."""

import re
from functools import cache, lru_cache

import numpy as np

from ...language import charset
from ...language.charset import CharSet

_ASCII = {
    "d": charset.of("0123456789"),
    "w": charset.union([(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)]),
    "s": charset.of(" \t\n\r\f\v"),
}
POSIX = {
    name: charset.union([(ord(low), ord(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)])
    for name, ends in {
        **{"alnum": "09AZaz", "alpha": "AZaz", "ascii": "\0\x7f", "blank": "  \t\t", "cntrl": "\0\x1f\x7f\x7f"},
        **{"digit": "09", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\r  "},
        **{"upper": "AZ", "word": "09AZaz__", "xdigit": "09AFaf"},
    }.items()
}
_ECMA_SPACE = charset.union(
    _ASCII["s"], charset.of("\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"), [(0x2000, 0x200A)]
)


@cache
def _every_character() -> str:
    return np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def shorthand(letter: str, *, ascii_only: bool, ecma: bool) -> CharSet:
    r"""`\d`, `\w`, `\s` and their negations."""
    if letter.isupper():
        return charset.negate(shorthand(letter.lower(), ascii_only=ascii_only, ecma=ecma))
    if ecma or ascii_only:
        return _ECMA_SPACE if ecma and letter == "s" else _ASCII[letter]
    return tuple((run.start(), run.end() - 1) for run in re.finditer(rf"\{letter}+", _every_character()))


@lru_cache(maxsize=64)
def unicode_property(name: str) -> CharSet | None:
    import regex

    try:
        runs = regex.finditer(rf"\p{{{name}}}+", _every_character())
    except regex.error:
        return None
    return charset.intersect(tuple((run.start(), run.end() - 1) for run in runs), charset.ALL)


@cache
def _cased_characters() -> str:
    # No character past U+1F000 has a case.
    return "".join(c for c in _every_character()[:0x1F000] if c.lower() != c or c.upper() != c)


@lru_cache(maxsize=1024)
def ignoring_case(members: CharSet, *, ascii_only: bool) -> CharSet:
    if not members:
        return members
    spans = "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in members)
    flags = re.IGNORECASE | (re.ASCII if ascii_only else 0)
    return charset.union(members, charset.of("".join(re.findall(f"[{spans}]", _cased_characters(), flags))))
