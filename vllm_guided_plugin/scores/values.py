"""The values of an output, each with its place in the text."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import Any, NamedTuple

from ..calls.layout import Layout
from ..calls.reader import Origin, OutputReader
from ..plan import ValueKinds
from ..readers.tags.styles import element_for
from .enums import Enums
from .scalars import Path, pointer_to, scalars_in
from .spellings import Spellings

_WHITESPACE = b" \t\n\r"


class Form(Enum):
    """How a value is told from the text around it."""

    # A quoted string, a boolean or null, which ends with its own last byte.
    CLOSED = auto()
    NUMBER = auto()
    # The text of an XML element.
    BARE = auto()
    # All of the output, under a choice, a regex or a grammar.
    WHOLE = auto()


class Value(NamedTuple):
    pointer: str
    # In bytes of the output.
    start: int
    end: int
    form: Form
    labels: Spellings | None

    def lead_start(self, data: bytes) -> int:
        """The offset of the colon, comma or bracket before it. The token that writes this may start the value too."""
        offset = self.start - 1
        while offset > 0 and data[offset] in _WHITESPACE:
            offset -= 1
        return max(0, offset)

    def part_in(self, text: bytes, data: bytes, offset: int) -> bytes | None:
        """What another text has from the value's start on, if it is written at `offset` of the output `data`.

        It is empty if the text ends before that, and None if it puts no value in this place. Spacing may differ.
        """
        if offset > self.start or self.form is Form.WHOLE:
            return data[self.start : offset] + text
        for byte in data[offset : self.start].translate(None, _WHITESPACE):
            if not (text := text.lstrip(_WHITESPACE)):
                return b""
            if text[0] != byte:
                return None
            text = text[1:]
        text = text.lstrip(_WHITESPACE)
        return None if text.startswith(b"]") and self.form is not Form.BARE else text


class Shape(NamedTuple):
    """What an output holds: a constraint of some `kind`, or calls by a `layout`, or either."""

    kind: str | None
    # The constraint's schema, or its choices.
    source: Any = None
    layout: Layout | None = None
    # By the number of each tool.
    schemas: Sequence[Any] = ()
    value_kinds: Mapping[int, ValueKinds] = {}


def values_in(data: bytes, shape: Shape, is_whole: bool, prefix: int) -> list[list[Value]]:
    """Those of the content, then those of each call that the client gets. It has written the first `prefix` bytes."""
    text, layout = data.decode(errors="surrogateescape"), shape.layout
    offsets: Sequence[int] = range(len(text) + 1)
    if not text.isascii():
        offsets = list(accumulate((len(each.encode(errors="surrogateescape")) for each in text), initial=0))
    read = OutputReader(layout, dict(shape.value_kinds)).read(text, is_last=True)
    content, found = "".join(read.content), []
    if layout and not (layout.has_format and content and not read.calls):
        found.append([])
    elif shape.kind in ("json", "json_object"):
        origins = [Origin(0, len(text) - len(content))]
        found.append(list(_of_document(content, shape.source, origins, offsets, is_whole, False)))
    else:
        labels = Spellings({each: [each] for each in shape.source}) if shape.kind == "choice" else None
        found.append([Value("", offsets[len(text) - len(content)], len(data), Form.WHOLE, labels)])
    if layout:
        before = OutputReader(layout, dict(shape.value_kinds))
        prefilled = len(before.read(data[:prefix].decode(errors="surrogateescape")).calls) - before.is_in_call
        has_elements = element_for(layout.family.style, layout.family.suffix) is not None
        for call in read.calls[max(0, prefilled) :]:
            schema = shape.schemas[layout.tools[call.name or ""]]
            # The reader gives an element's number only once the element has ended.
            values = _of_document("".join(call.arguments), schema, call.origins, offsets, has_elements, has_elements)
            found.append(list(values))
    return [[value for value in values if value.end > prefix or value.form is Form.WHOLE] for values in found]


def _of_document(
    text: str, schema: Any, origins: list[Origin], offsets: Sequence[int], is_whole: bool, has_elements: bool
) -> Iterator[Value]:
    """`origins` lead from the JSON `text` to characters of the output, and `offsets` from those to bytes."""

    def offset_of(index: int) -> int:
        origin = origins[bisect_right(origins, index, key=lambda origin: origin.in_arguments) - 1]
        return offsets[origin.in_output + index - origin.in_arguments]

    written: dict[Path, Any] = {}
    enums, known = Enums(schema, written), dict[tuple[bool, tuple[str, ...]], Spellings]()
    for path, value, start, end in scalars_in(text, is_whole):
        is_bare, spellings = has_elements and len(path) == 1, None
        if labels := enums.at(path):
            key = is_bare, tuple(labels)
            spellings = known.get(key) or known.setdefault(key, Spellings.of_values(labels, is_bare))
        form = Form.BARE if is_bare else Form.NUMBER if type(value) in (int, float) else Form.CLOSED
        yield Value(pointer_to(path), offset_of(start), offset_of(end), form, spellings)
        written[path] = value
