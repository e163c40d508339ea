"""Reads a call's arguments in each style, and emits them as JSON while they arrive."""

import json
import math
import re
from typing import Any

from ..plan import ValueKinds
from ..readers.tags.styles import ANY_KEY, GEMMA_QUOTE, LOOKALIKES, Element
from .scanner import Emit, Reads, Scanner

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_BRACKETS = {"array": r"\[", "object": r"\{"}


def read_json(text: Scanner, emit: Emit) -> Reads[None]:
    """An object, as it is written."""
    yield from text.expect(r"\s*\{")
    text.mark(text.offset - 1)
    emit("{")
    depth = 1
    while depth:
        emit(sign := (yield from text.up_to(r'[{}"]', emit))[0])
        if sign == '"':
            yield from _rest_of_json_string(text, emit)
        else:
            depth += 1 if sign == "{" else -1


def _rest_of_json_string(text: Scanner, emit: Emit) -> Reads[None]:
    sign = ""
    while sign != '"':
        emit(sign := (yield from text.up_to(r'\\.|"', emit))[0])


def read_elements(text: Scanner, emit: Emit, element: Element, end: str, kinds: ValueKinds) -> Reads[None]:
    """An element for each argument, and then `end`. Where an element does not give its type, `kinds` decides it."""
    middle = re.escape(element.middle).replace(r"\{gap\}", r"\s*").replace(r"\{type\}", r"(?P<type>\w+)")
    start = rf"\s*(?:{re.escape(element.opening)}(?P<key>.+?){middle}|{re.escape(end)})"
    separator = "{"
    while (found := (yield from text.expect(start)))["key"] is not None:
        emit(f"{separator}{_quoted(found['key'])}: ")
        separator = ", "
        if element.types:
            is_string = found["type"] == dict(element.types)["string"]
            possible = ["string"] if is_string else [*LOOKALIKES]
        else:
            possible = kinds.get(found["key"]) or kinds.get(ANY_KEY) or ["string"]
        yield from _element_s_value(text, emit, element, possible)
    emit("{}" if separator == "{" else "}")


def _element_s_value(text: Scanner, emit: Emit, element: Element, kinds: list[str]) -> Reads[None]:
    """Text that is a value of one of the other kinds is that value. Any other is a string."""
    closing = re.escape(element.closing)
    scalars = [LOOKALIKES[kind] for kind in kinds if kind in LOOKALIKES and kind not in _BRACKETS]
    scalars += ["None"] * ("null" in kinds and "string" not in kinds)
    starts = [_BRACKETS[kind] for kind in kinds if kind in _BRACKETS]
    starts += [rf"(?:{scalar})\s*{closing}" for scalar in scalars]
    may_be_other = bool(starts) and (yield from text.peek(rf"\s*(?:{'|'.join(starts)})")) is not None
    if element.trims_line_breaks:
        yield from text.match(r"\n")
        closing = rf"\n?{closing}"
    if not may_be_other:
        text.mark(text.offset)
        closed = yield from _raw_string(text, emit, closing)
        text.mark(text.offset - len(closed))
        return
    pieces: list[str] = []
    start = text.offset
    yield from text.up_to(closing, pieces.append)
    value = (written := "".join(pieces)).strip()
    value = _PYTHON_WORDS.get(value, value)
    if "string" not in kinds or _is_json(value):
        text.mark(start + len(written) - len(written.lstrip()))
        emit(value)
    else:
        text.mark(start)
        emit(_quoted(written))
        text.mark(start + len(written))


def _is_json(text: str) -> bool:
    """With no key twice and no infinite number, which JSON's readers disagree on."""

    def distinct(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError

    def finite(number: str) -> None:
        if not math.isfinite(float(number)):
            raise ValueError

    try:
        json.loads(text, object_pairs_hook=distinct, parse_int=str, parse_float=finite, parse_constant=finite)
    except (ValueError, RecursionError):
        return False
    return True


def read_literal(text: Scanner, emit: Emit) -> Reads[None]:
    """Gemma's `{key:<|"|>text<|"|>}` or Python's `(key='text')`. Parts of either may be plain JSON."""
    quotes = f"\"|'|{re.escape(GEMMA_QUOTE)}"
    sign = rf"\s*(?:(?P<sign>[\[\]{{}}(),:])|(?P<quote>{quotes})|(?P<word>[-+.\w]+)(?=[^-+.\w]))"
    opened: list[str] = []
    while True:
        found = yield from text.expect(sign)
        if found["word"]:
            text.mark(text.offset - len(found["word"]))
            emit(_PYTHON_WORDS.get(found["word"], found["word"]))
        elif found["quote"]:
            text.mark(text.offset - len(found["quote"]))
            yield from _string(text, emit, found["quote"])
            text.mark(text.offset)
        elif (mark := found["sign"]) in "[{(":
            opened.append(mark)
            emit("[" if mark == "[" else "{")
        elif mark in "]})":
            opened.pop()
            emit("]" if mark == "]" else "}")
            if not opened:
                return
        else:
            emit(f"{mark} ")
        if found["sign"] in ("{", "(", ",") and opened[-1] != "[":
            end = "=" if opened[-1] == "(" else ":"
            if bare := (yield from text.match(rf"""\s*([^\s"'}}){end}][^{end}]*?)\s*{end}""")):
                emit(f"{_quoted(bare[1])}: ")


def _string(text: Scanner, emit: Emit, quote: str) -> Reads[None]:
    """From after its opening quote."""
    if quote == GEMMA_QUOTE:
        yield from _raw_string(text, emit, re.escape(quote))
        return
    emit('"')
    if quote == '"':
        yield from _rest_of_json_string(text, emit)
        return
    while (sign := (yield from text.up_to(r"""\\.|["']""", emit))[0]) != "'":
        emit({'"': '\\"', "\\'": "'"}.get(sign, sign))
    emit('"')


def _raw_string(text: Scanner, emit: Emit, end: str) -> Reads[str]:
    """A string with no escapes, up to the regex `end`. The result is what matched that."""
    emit('"')
    found = yield from text.up_to(end, lambda piece: emit(_quoted(piece)[1:-1]))
    emit('"')
    return str(found[0])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
