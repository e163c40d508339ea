"""The atoms of a JSON text, which are its strings, numbers and words, and the forms in which texts are compared."""

import json
import re
from hashlib import blake2b
from typing import Final, NamedTuple

from . import numbers

# The last atom in a text may be unfinished.
ATOMS: Final = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[-+.\w]++', re.S)
_PIECES: Final = re.compile(ATOMS.pattern + rb"|[\[\]{},]", re.S)
_WHOLE_STRING: Final = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.S)
# A surrogate pair, another `\u`, an unfinished escape at the text's end, or a short one.
_ESCAPE: Final = re.compile(
    rb"\\u[dD][89abAB]H{2}\\uH{4}|\\u(?![dD][89abAB])H{4}|(\\(?:u[dD][89abAB].*|uH{0,3}|)\Z)|\\.".replace(
        b"H", b"[0-9a-fA-F]"
    ),
    re.S,
)
QUOTE: Final = 0x22
BACKSLASH: Final = 0x5C

# A longer array or object is compared by its digest, so that deep nesting takes linear time.
_LONGEST_COMPARED: Final = 256

# A hash of the keys and indexes that lead to an atom inside an array or an object.
Path = int


class Flattened(NamedTuple):
    """An array or an object so far: its whole atoms and brackets by their paths, and an atom that is unfinished."""

    whole: dict[Path, bytes]
    last_path: Path
    unfinished: bytes


def unescaped(text: bytes) -> bytes:
    """The text with only the escapes that JSON needs, in their shortest form, and without an unfinished one."""
    return _ESCAPE.sub(_shortest_escape, text) if BACKSLASH in text else text


def _shortest_escape(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return b""
    if len(escape[0]) == 2:
        return b"/" if escape[0] == b"\\/" else escape[0]
    return json.dumps(json.loads(b'"' + escape[0] + b'"'), ensure_ascii=False)[1:-1].encode(errors="surrogatepass")


def ends_in_escape(text: bytes) -> bool:
    """Whether the text ends in an escape that is unfinished."""
    return BACKSLASH in text[-11:] and any(_ESCAPE.findall(text)[-1:])


def open_atom(text: bytes) -> bytes:
    """The string, number or word in which the text ends unfinished, or nothing."""
    atoms: list[bytes] = ATOMS.findall(text)
    return atoms[-1] if atoms and text.endswith(atoms[-1]) and not _WHOLE_STRING.fullmatch(atoms[-1]) else b""


def is_compound(text: bytes) -> bool:
    return len(text) > 0 and text[0] in b"[{"


def flattened(text: bytes) -> Flattened:
    pieces: list[bytes] = _PIECES.findall(text)
    last = pieces[-1]
    is_open = last[0] not in b"[]{}," and text.endswith(last) and not _WHOLE_STRING.fullmatch(last)
    unfinished = pieces.pop() if is_open else b""
    found: dict[Path, bytes] = {}
    # For each open bracket: its path, and the step from there. An empty step stands for a key that is still to come.
    outer: list[Path] = [0]
    steps: list[bytes | int] = [0]
    for piece in pieces:
        if piece[0] in b"]}":
            del outer[-1], steps[-1]
        elif piece == b",":
            steps[-1] = step + 1 if isinstance(step := steps[-1], int) else b""
        elif steps[-1] == b"":
            steps[-1] = piece
        else:
            path = hash((outer[-1], steps[-1]))
            found[path] = numbers.filed(piece, as_double=True) if numbers.starts_as_number(piece) else piece
            if is_compound(piece):
                outer.append(path)
                steps.append(0 if piece == b"[" else b"")
    return Flattened(found, hash((outer[-1], steps[-1])), b"" if steps[-1] == b"" else unfinished)


def canonical(text: bytes) -> bytes:
    """One text for all the unescaped spellings of a value: 1 and 1.0 are the same, and the order of keys is nothing."""
    if not is_compound(text):
        return numbers.canonical(text) if numbers.starts_as_number(text) else text
    pieces: list[bytes] = _PIECES.findall(text)
    levels: list[list[bytes]] = [[]]
    for piece in pieces:
        if is_compound(piece):
            levels.append([])
        elif piece == b"]":
            items = levels.pop()
            levels[-1].append(_shortened(b"[" + b",".join(items) + b"]"))
        elif piece == b"}":
            items = levels.pop()
            members = sorted([items[index] + b":" + items[index + 1] for index in range(0, len(items), 2)])
            levels[-1].append(_shortened(b"{" + b",".join(members) + b"}"))
        elif piece != b",":
            levels[-1].append(canonical(piece))
    return levels[0][0]


def _shortened(text: bytes) -> bytes:
    return text if len(text) <= _LONGEST_COMPARED else b"#" + blake2b(text, digest_size=16).hexdigest().encode()
