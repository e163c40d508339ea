"""Where values start and end in a prompt. These are rules of thumb: a wrong one costs a forward pass."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .source import BREAK, Source

NUMBER = re.compile(rb"(?<![\w.])-?\d+(?:\.\d+)?")
_CAPITALISED = rb"[A-Z\xc3-\xd0][\w\x80-\xff]*(?:-[\w\x80-\xff]+)*"
_NO_NAME = rb"(?!(?:The|An?|I[tnf]?|This|That|We|What|How|Can|Please|JSON)\b)"
# What stands out in prose: a quotation, a path or an address, and a name.
_SPAN = re.compile(
    rb"""(?<!\w)(?:"([^"\n]{1,200})"(?!:)|['`]([^'`\n]{1,200})['`](?!\w)"""
    rb'|(?<!")(/?\w+(?:[-./@:]\w+)+|[^\W_]+_\w+|' + _NO_NAME + _CAPITALISED + rb"(?: " + _CAPITALISED + rb")*))"
)
_FENCE = b"```"
_WORD = re.compile(rb"[A-Z]?[a-z\x80-\xff]+|[A-Z]+(?![a-z])|\d+")
# Between a key's name and its value. A brace follows the name in a schema.
_AFTER_LABEL = re.compile(rb"""["'*]*(?: ?[:=]\**\s*\[?["'`]?| (?:is|of|was) ["'`]?| ["'`]|>)(?=[^\s{"\0])""")
_SENTENCE_END = rb"[.!?](?=\s|\0|\Z)"
_BEFORE_SENTENCE = re.compile(rb"(?:\A|[\n\0]|[.!?] )\Z")
# From the weakest to the strongest. A value that has run over one kind is taken to run over the weaker ones too.
_STOPS = (rb"[,;] ", _SENTENCE_END, rb"\n")
_PASSED = [re.compile(stop) for stop in _STOPS]
_ENDS = [re.compile(b"|".join([*_STOPS[passed:], rb"```|\0|\Z"])) for passed in range(len(_STOPS) + 1)]
_CLOSED = {quote: re.compile(rb"(?:[^%c\\\0]|\\.)*" % quote) for quote in b"\"'`"}
_LONG_TEXT_KEY = re.compile(rb"quot|evidence|sentence|excerpt|passage|citation|text|summary|description|message", re.I)
_CODE_KEY = re.compile(rb"(?:file_?)?contents?|file_?text|script|patch|(?:old|new)_?(?:str|string|text)", re.I)
_MOST_LABELS = 6
_LOOK_BACK, _LONGEST_BLOCK = 200, 20_000


class Span(NamedTuple):
    """A likely value in a source. Its `end` is None if only its start stands out."""

    start: int
    end: int | None


def likely_values(source: Source, key: bytes, output: bytes, *, is_number: bool) -> Iterator[Span]:
    """The likeliest first: those that the key labels, and then those after the value that `output` took last."""
    text, question = source.text, source.question
    taken = set(NUMBER.findall(output)) if is_number else output.lower()
    again: list[Span] = []
    if not is_number and names_code(key):
        yield from _last_code_block(text, question)
    for start in islice(_labelled(source, key, question), _MOST_LABELS):
        number = NUMBER.match(text, start) if is_number else None
        if is_number and not number:
            continue
        span = Span(start, number.end() if number else None)
        end = span.end or end_of_value(source, start, start, key, start + 40)
        if bytes(source.lowered[start:end]) in taken:
            again.append(span)
        else:
            yield span
    before: list[Span] = []
    after: list[Span] = []
    for start, end in source.in_question(NUMBER if is_number else _SPAN):
        if bytes(source.lowered[start:end]) in taken:
            before, after = before + after, []
            again.append(Span(start, end))
        elif not is_number and _starts_sentence(text, start) and text[start:end].isalpha():
            # Its capital says nothing.
            before.append(Span(start, None if _LONG_TEXT_KEY.search(key) else end))
        else:
            after.append(Span(start, end))
    yield from after + before + again


def end_of_value(source: Source, start: int, place: int, key: bytes, limit: int) -> int:
    """Where a value that runs from `start` to at least `place` is likely to end, or else `limit`."""
    text = source.text
    if start and (closed := _CLOSED.get(text[start - 1])) and (inside := closed.match(text, place, limit)):
        return inside.end()
    written = text[max(start, place - _LOOK_BACK) : place]
    passed = max([kind + 1 for kind, stop in enumerate(_PASSED) if stop.search(written + b"x")], default=0)
    is_sentence = _starts_sentence(text, start)
    if names_code(key) or _is_in_code_block(text, place):
        passed = len(_STOPS)
    elif is_sentence or _LONG_TEXT_KEY.search(key):
        passed = max(passed, 1)
    # One byte more shows whether a full stop at the limit ends a sentence.
    found = _ENDS[passed].search(text, place, limit + 1)
    assert found is not None
    return min(limit, found.end() if is_sentence and found[0] in (b".", b"!", b"?") else found.start())


def names_code(key: bytes) -> bool:
    """Whether the key's value is likely to be a file or a part of one."""
    return bool(_CODE_KEY.fullmatch(key))


def _is_in_code_block(text: bytearray, place: int) -> bool:
    """By the fences that come not long before, in the same message."""
    start = max(0, place - _LONGEST_BLOCK)
    return text.count(_FENCE, max(start, text.rfind(BREAK, start, place)), place) % 2 == 1


def _last_code_block(text: bytearray, question: range) -> list[Span]:
    opening = text.rfind(_FENCE, 0, max(0, text.rfind(_FENCE, 0, question.stop)))
    return [Span(text.find(b"\n", opening) + 1, None)] if opening >= 0 else []


def _labelled(source: Source, key: bytes, question: range) -> Iterator[int]:
    """The starts of what follows the key's name, or a word of it: in the question, and then backwards from there."""
    words, lowered = [word.lower() for word in _WORD.findall(key)], source.lowered
    names = [name for name in dict.fromkeys([key.lower(), b" ".join(words), *words[::-1]]) if len(name) > 1]
    for name in names:
        end = question.start
        for _ in range(_MOST_LABELS):
            if (start := lowered.find(name, end, question.stop)) < 0:
                break
            end = start + len(name)
            if source.starts_word(start) and (label := _AFTER_LABEL.match(lowered, end)):
                yield label.end()
    # Each name takes a pass over the whole prompt, so single words are not worth it.
    for name in dict.fromkeys([key.lower(), b" ".join(words)] if names else []):
        start = question.start
        for _ in range(_MOST_LABELS):
            if (start := lowered.rfind(name, 0, start)) < 0:
                break
            if source.starts_word(start) and (label := _AFTER_LABEL.match(lowered, start + len(name))):
                yield label.end()


def _starts_sentence(text: bytearray, start: int) -> bool:
    return text[start : start + 1].isupper() and bool(_BEFORE_SENTENCE.search(text[max(0, start - 2) : start]))
