"""How an output spaces its JSON and markup, learnt from its own text."""

import re
from typing import NamedTuple

_GAP = rb"([ \t\r\n]*)"
_KEY = rb'"[^"\n]*"\s*:'
# For each field of `Spacing` but the last, what shows it.
_EVIDENCE = (
    re.compile(rb"\{" + _GAP + rb'"'),
    re.compile(rb'":' + _GAP + rb"\S"),
    re.compile(rb"," + _GAP + _KEY),
    re.compile(rb'[\w"\]}]' + _GAP + rb"\}"),
    re.compile(rb":\s*\[" + _GAP + rb"[^\s\]]"),
    re.compile(rb">" + _GAP + rb"<"),
    re.compile(rb">" + _GAP + rb"\{"),
    re.compile(rb"\}" + _GAP + rb"<"),
)
_FIRST_INDENT = re.compile(rb"(?:\A|\n)([ \t]*)[^\n]*[{\[]\r?\n\1([ \t]+)\S")
_INDENT = re.compile(rb"[ \t]*")
_OPEN_BRACE = re.compile(rb"\{(?:\n( *))?\Z")


class Spacing(NamedTuple):
    """The whitespace at each kind of place, without indentation. None where that has not been seen."""

    in_braces: bytes | None = None
    after_colon: bytes | None = None
    after_comma: bytes | None = None
    before_brace: bytes | None = None
    in_brackets: bytes | None = None
    between_tags: bytes | None = None
    after_tag: bytes | None = None
    before_tag: bytes | None = None
    indent: bytes | None = None

    def seeing(self, text: bytes) -> "Spacing":
        """With what `text`, the end of an output, shows. The last instance counts."""
        found = [pattern.findall(text) for pattern in _EVIDENCE]
        gaps = [_without_indent(gaps[-1]) if gaps else known for gaps, known in zip(found, self, strict=False)]
        indented = None if self.indent else _FIRST_INDENT.search(text)
        return Spacing._make([*gaps, indented[2] if indented else self.indent])

    def opened_by(self, text: bytes) -> "Spacing":
        """With a guess from an output's first brace. Had a key come next, one token would have held both."""
        if self.in_braces is not None or not (found := _OPEN_BRACE.search(text, max(0, len(text) - 12))):
            return self
        # The last space of an indent tends to be in the next token.
        return self._replace(in_braces=b"\n", indent=b"    " if len(found[1] or b"") > 2 else None)

    def filled_from(self, habit: "Spacing") -> "Spacing":
        """With the habit of earlier outputs in its holes, unless this output has begun in another style."""
        if self.in_braces not in (None, habit.in_braces):
            return self
        return Spacing._make([habit[n] if own is None else own for n, own in enumerate(self)])

    def gap(self, text: bytes, following: bytes) -> bytes:
        """The whitespace to expect between `text`, which ends in none, and what follows."""
        before, after, opening = text[-1:], following[:1], self.in_braces or b""
        colon = b" " if self.after_colon is None else self.after_colon
        line = text[text.rfind(b"\n") + 1 :]
        # Whether the innermost bracket has opened on this line and has no line break inside.
        is_inline = line.count(b"[") + line.count(b"{") > line.count(b"]") + line.count(b"}")
        depth = 0
        if before + after in (b"{}", b"[]") or after in (b",", b":"):
            return b""
        if before in (b"{", b"["):
            gap, depth = opening if before == b"{" or self.in_brackets is None else self.in_brackets, 1
        elif before == b":":
            gap = colon
        elif before == b",":
            gap = (opening or colon) if self.after_comma is None else self.after_comma
            gap = colon if is_inline and b"\n" in gap else gap
        elif after in (b"}", b"]"):
            gap, depth = opening if self.before_brace is None else self.before_brace, -1
            gap = b"" if is_inline and (b"\n" in gap or after == b"]") else gap
        else:
            # A call's wrapper is not indented, and its two sides are spaced alike.
            around = self.after_tag if self.before_tag is None else self.before_tag
            return {b"><": self.between_tags, b">{": self.after_tag, b"}<": around}.get(before + after) or b""
        if not gap.endswith(b"\n"):
            return gap
        indent, step = indent_of(text), self.indent or b"  "
        return gap + (indent + step if depth > 0 else indent.removesuffix(step) if depth else indent)


def indent_of(text: bytes) -> bytes:
    """That of the last line."""
    found = _INDENT.match(text, text.rfind(b"\n") + 1)
    return found[0] if found else b""


def _without_indent(gap: bytes) -> bytes:
    return gap[: gap.rfind(b"\n") + 1] or gap
