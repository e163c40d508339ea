"""Finds the values of an output in its text: those of its content, and those of each call's arguments."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from ..calls.layout import Layout
from ..calls.reader import CallPiece, Origin, OutputReader
from ..limits import MOST_LABELS
from ..plan import ValueKinds
from ..readers.tags.styles import element_for
from .enums import Enums
from .scalars import Path, pointer_to, scalars_in
from .spellings import Spellings
from .values import Form, Value


class Shape(NamedTuple):
    """What an output holds: a constraint of some `kind`, or calls by a `layout`, or either."""

    kind: str | None
    # The constraint's schema, or its choices.
    source: Any = None
    layout: Layout | None = None
    # By the number of each tool.
    schemas: Sequence[Any] = ()
    value_kinds: Mapping[int, ValueKinds] = {}


class Found(NamedTuple):
    content: list[Value]
    # For each call that the client gets.
    calls: list[list[Value]]


def values_in(data: bytes, shape: Shape, prefix: int, *, is_whole: bool) -> Found:
    """The values of an output, without those in its first `prefix` bytes, which the client has written."""
    finder, layout = _Finder(data, shape, prefix), shape.layout
    read = OutputReader(layout, dict(shape.value_kinds)).read(finder.text, is_last=True)
    content = "".join(read.content)
    has_content = not layout or (layout.has_format and content and not read.calls)
    values = finder.in_content(content, is_whole=is_whole) if has_content else []
    if layout is None:
        return Found(values, [])
    before = OutputReader(layout, dict(shape.value_kinds))
    begun = len(before.read(data[:prefix].decode(errors="surrogateescape")).calls)
    prefilled = max(0, begun - before.is_in_call)
    return Found(values, [finder.in_call(call, layout) for call in read.calls[prefilled:]])


class _Finder:
    def __init__(self, data: bytes, shape: Shape, prefix: int) -> None:
        self._shape, self._prefix, self._labels_left = shape, prefix, MOST_LABELS
        self.text = text = data.decode(errors="surrogateescape")
        # Of each character, in bytes.
        self._offsets: Sequence[int] = range(len(text) + 1)
        if not text.isascii():
            self._offsets = list(accumulate((len(each.encode(errors="surrogateescape")) for each in text), initial=0))
        self._spellings: dict[tuple[bool, tuple[str, ...]], Spellings] = {}

    def in_content(self, content: str, *, is_whole: bool) -> list[Value]:
        shape, start = self._shape, len(self.text) - len(content)
        if shape.kind in ("json", "json_object"):
            return list(self._in_json(content, shape.source, [Origin(0, start)], is_whole=is_whole, has_elements=False))
        has_labels = shape.kind == "choice" and len(shape.source) <= MOST_LABELS
        labels = Spellings({each: [each] for each in shape.source}) if has_labels else None
        return [Value("", self._offsets[start], self._offsets[-1], Form.WHOLE, labels)]

    def in_call(self, call: CallPiece, layout: Layout) -> list[Value]:
        text, schema = "".join(call.arguments), self._shape.schemas[layout.tools[call.name or ""]]
        has_elements = element_for(layout.family.style, layout.family.suffix) is not None
        # The reader gives an element's number only once the element has ended.
        return list(self._in_json(text, schema, call.origins, is_whole=has_elements, has_elements=has_elements))

    def _in_json(
        self, text: str, schema: Any, origins: list[Origin], *, is_whole: bool, has_elements: bool
    ) -> Iterator[Value]:
        """The values of a JSON `text`, whose `origins` lead to the output. That may have XML elements for its keys."""

        def offset_of(index: int) -> int:
            origin = origins[bisect_right(origins, index, key=lambda origin: origin.in_arguments) - 1]
            return self._offsets[origin.in_output + index - origin.in_arguments]

        written: dict[Path, Any] = {}
        enums = Enums(schema, written)
        for path, value, start, end in scalars_in(text, is_whole=is_whole):
            if offset_of(end) > self._prefix:
                is_bare = has_elements and len(path) == 1
                form = Form.BARE if is_bare else Form.NUMBER if type(value) in (int, float) else Form.CLOSED
                labels = self._labels(enums, path, is_bare=is_bare)
                yield Value(pointer_to(path), offset_of(start), offset_of(end), form, labels)
            written[path] = value

    def _labels(self, enums: Enums, path: Path, *, is_bare: bool) -> Spellings | None:
        if self._labels_left <= 0 or not (labels := enums.at(path)):
            return None
        self._labels_left -= len(labels)
        if self._labels_left < 0:
            return None
        if (key := (is_bare, tuple(labels))) not in self._spellings:
            self._spellings[key] = Spellings.of_values(labels, is_bare=is_bare)
        return self._spellings[key]
