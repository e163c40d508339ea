"""Guesses at what fills a blank, copied from the request's own text and spelled as the output needs it."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .escapes import escaped, unescaped, without_open_escape
from .prediction import Blank, Kind
from .source import Match, Source
from .values import Span, end_of_value, likely_values, names_code

# A value that has grown past this is not taken to end at each next token.
_SHORT_VALUE = 24
# How much of a value is matched, and how much must match if that is not all of it.
_LONGEST_MATCH, _TELLING_MATCH = 48, 6
_MOST_CANDIDATES = 12
_JSON_KEY = re.compile(rb'"([^"\n]{1,60})"\s*:[\s\[]*"?\Z')
# What a value follows in a call that is not JSON: a tag, a special token or Python's quote.
_OPENER = re.compile(rb"(?s:.*)(?:<[^<>\n]{1,80}>|\xf4...|=')(\n?)")
_MARKUP = re.compile(rb'</?[^\s=>]*|\w+="(?:true|false)"|\btype="\w+"')
_NAME = re.compile(rb"[\w-]+")
_LAST_WORD = re.compile(rb"(?<!\w)\w*\Z")
_BLOCK_END = re.compile(rb"```|\0")
_IN_STRING = re.compile(rb'(?:[^"\\\0\n]|\\.)*')
_ESCAPE_BEFORE_LINE_END = re.compile(rb'[^\n"\\]*\\[n"]')


class Guess(NamedTuple):
    """More of a value. If it `ends` the value, the text has the closing quote or tag."""

    text: bytes
    ends: bool


class _Value(NamedTuple):
    """The value that an output is in."""

    key: bytes
    # What it has so far, as the output spells it. That is only its end unless it `is_whole`.
    written: bytes
    is_whole: bool
    closer: bytes


class _Respelling(NamedTuple):
    """Whether the source has JSON's escapes, and whether the output escapes all that is not ASCII."""

    source_is_escaped: bool
    output_is_ascii: bool


def guesses(source: Source, blank: Blank, output: bytes, most: int) -> Iterator[Guess]:
    """Of about `most` bytes at most, the likeliest first. `output` is the end of the text before the blank."""
    if blank.kind is Kind.CHOICE:
        yield Guess(_most_mentioned(source, blank, output), ends=False)
        return
    value = _value_at(blank, output)
    is_short = value.is_whole and len(value.written) <= _SHORT_VALUE
    if is_short:
        yield from _from_likely_values(source, blank.kind, value, output, most)
    if value.written and blank.kind is not Kind.NUMBER:
        yield from _from_longest_match(source, blank.kind, value, output, most)
    if value.written and is_short and not names_code(value.key):
        yield Guess(value.closer, ends=True)


def _value_at(blank: Blank, output: bytes) -> _Value:
    if blank.kind is Kind.STRING:
        start = _string_start(output)
        return _Value(_json_key(output[:start]), output[start:], start > 0, blank.closer)
    if blank.kind is Kind.NUMBER and not blank.closer:
        start = len(output.rstrip(b"-.0123456789"))
        return _Value(_json_key(output[:start]), output[start:], is_whole=True, closer=b"")
    if not (opener := _OPENER.match(output)):
        return _Value(b"", output, is_whole=False, closer=blank.closer)
    names = _NAME.findall(_MARKUP.sub(b" ", output[max(0, opener.end() - 100) : opener.end()]))
    written = output[opener.end() :]
    # A value that has begun on a new line ends before one.
    closer = opener[1] * (not written.endswith(b"\n")) + blank.closer
    return _Value(names[-1] if names else b"", written, is_whole=True, closer=closer)


def _string_start(output: bytes) -> int:
    """The place after the last quote that is not escaped, or 0."""
    quote = len(output)
    while (quote := output.rfind(b'"', 0, quote)) > 0 and (quote - len(output[:quote].rstrip(b"\\"))) % 2:
        pass
    return quote + 1


def _json_key(before: bytes) -> bytes:
    found = _JSON_KEY.search(before, max(0, len(before) - 90))
    return found[1] if found else b""


def _from_likely_values(source: Source, kind: Kind, value: _Value, output: bytes, most: int) -> Iterator[Guess]:
    """Those that begin as the value does."""
    written, earlier = value.written.lower(), output[: len(output) - len(value.written)]
    likely = likely_values(source, value.key, earlier, is_number=kind is Kind.NUMBER)
    fitting = (span for span in likely if source.lowered.startswith(written, span.start))
    for span in islice(fitting, _MOST_CANDIDATES):
        if (place := span.start + len(written)) <= (span.end or place):
            source.cursor = place
            yield _copy(source, kind, value, span, place, most, _respelling(source, span.start, place, output))


def _respelling(source: Source, start: int, place: int, output: bytes) -> _Respelling:
    is_quoted = source.text[max(0, start - 1) : start] == b'"'
    is_answer = place > max(source.prompt_end, len(source.text) - len(output)) and b'"' in output
    is_escaped = is_quoted or is_answer or bool(_ESCAPE_BEFORE_LINE_END.match(source.text, place, place + 200))
    return _Respelling(is_escaped, b"\\u" in output)


def _from_longest_match(source: Source, kind: Kind, value: _Value, output: bytes, most: int) -> Iterator[Guess]:
    """The source may spell the value with escapes or without, whatever the output does."""
    written = without_open_escape(value.written) if kind is Kind.STRING else value.written
    plain, with_escapes = (unescaped(written), written) if kind is Kind.STRING else (written, escaped(written))
    needle, match = plain, source.longest_match(plain[-_LONGEST_MATCH:])
    if with_escapes[-_LONGEST_MATCH:] != plain[-_LONGEST_MATCH:] and match.length < min(len(plain), _LONGEST_MATCH):
        other = source.longest_match(with_escapes[-_LONGEST_MATCH:])
        if len(unescaped(with_escapes[len(with_escapes) - other.length :])) > match.length:
            needle, match = with_escapes, other
    if not _is_telling(source, match, needle):
        return
    source.cursor = match.end
    is_all = source.lowered.endswith(needle.lower(), 0, match.end)
    start = match.end - (len(needle) if is_all else match.length)
    respelling = _respelling(source, start if is_all and value.is_whole else 0, match.end, output)
    if plain[-match.length :] != with_escapes[-match.length :]:
        respelling = respelling._replace(source_is_escaped=needle is with_escapes)
    # A value of several lines is a block, even if the match is within one.
    span = Span(start, None if b"\n" not in plain else _end_of_lines(source, match.end, most))
    text, ends = _copy(source, kind, value, span, match.end, most, respelling)
    if text.startswith(open_escape := value.written[len(written) :]):
        yield Guess(text[len(open_escape) :], ends)


def _is_telling(source: Source, match: Match, needle: bytes) -> bool:
    if match.length >= _TELLING_MATCH or (match.length and source.is_near_cursor(match.end)):
        return True
    return 0 < match.length == len(needle) and source.starts_word(match.end - match.length)


def _end_of_lines(source: Source, place: int, most: int) -> int:
    found = _BLOCK_END.search(source.text, place, place + most + 3)
    return found.start() if found else min(len(source.text), place + most + 1)


def _copy(source: Source, kind: Kind, value: _Value, span: Span, place: int, most: int, how: _Respelling) -> Guess:
    """The rest of the span from `place` on."""
    text, limit = source.text, place + most
    if how.source_is_escaped and kind is not Kind.NUMBER and (inside := _IN_STRING.match(text, place, limit + 2)):
        end = inside.end()
    else:
        end = span.end or end_of_value(source, span.start, place, value.key, limit)
    if not (ends := end < limit):
        end = limit
        while end < len(text) and text[end] & 0xC0 == 0x80:
            end += 1
    rest = bytes(text[place:end])
    if how.source_is_escaped:
        rest = rest if kind is Kind.STRING else unescaped(without_open_escape(rest))
    elif kind is Kind.STRING:
        rest = escaped(rest, is_ascii=how.output_is_ascii)
    return Guess(rest + value.closer * ends, ends)


def _most_mentioned(source: Source, blank: Blank, output: bytes) -> bytes:
    """The start of the option that the question names most often. A schema there names each once."""
    question, word = source.question, _LAST_WORD.search(output, max(0, len(output) - 40))
    asked = source.lowered[question.start : question.stop].replace(b"_", b" ")

    def rank(option: tuple[bytes, bytes]) -> tuple[int, bool, bytes]:
        start, text = option
        name = _NAME.match(((word[0] if word else b"") + text).lower())
        return asked.count(name[0].replace(b"_", b" ")) if name and len(name[0]) > 1 else 0, start == b'"', start

    return max(blank.options, key=rank)[0]
