"""Reads a constrained output into content, reasoning and calls, by the layout that its constraint was made from."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..plan import ValueKinds
from ..readers.tags.styles import element_for
from .arguments import read_elements, read_json, read_literal
from .families import Block
from .layout import Layout
from .scanner import Emit, MisreadError, Reads, Scanner
from .templates import pattern_of

_NEVER = "(?!)"


class Origin(NamedTuple):
    """An offset in a call's arguments as JSON, with the offset in the output at which that was written.

    The two run side by side from there, at least as far as the start or the end of any scalar before the next origin.
    """

    in_arguments: int
    in_output: int


@dataclass
class CallPiece:
    """More of one call. Only its first piece has the `name`, and the `id` if the model writes one."""

    index: int
    name: str | None = None
    id: str | None = None
    arguments: list[str] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)


@dataclass
class Delta:
    """What has been read since the last one."""

    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[CallPiece] = field(default_factory=list)


class OutputReader:
    """For one output. Without a layout, all of it is content. Its methods raise `MisreadError`.

    `kinds` holds, for each tool's number, the types that the values of its keys can have. `thought` opens and closes
    reasoning that prose may start with.
    """

    def __init__(
        self, layout: Layout | None, kinds: dict[int, ValueKinds], thought: tuple[str, str] | None = None
    ) -> None:
        self._layout, self._kinds, self._thought = layout, kinds, thought
        self._text, self._delta = Scanner(self._add_origin), Delta()
        # The length of the last call's arguments so far.
        self._arguments_length = 0
        self._dropped = set(layout.family.strays if layout else ())
        self.is_in_call = False
        self.calls, self._last_number = 0, -1
        # Whitespace is held back, since that around calls is not content.
        self._space, self._has_content = "", False
        self._reading = self._read()

    def drop(self, names: list[str]) -> None:
        """Leave these special tokens out of prose from now on, but for those that are part of the family's markup."""
        if names and self._layout is not None:
            family = self._layout.family
            marks = [*(block.trigger for block in family.blocks), *(family.thought or ())]
            self._dropped.update(name for name in names if not any(name in mark for mark in marks))

    def read(self, text: str, *, is_last: bool = False, stop_token: str = "") -> Delta:
        """`stop_token` is the name of the one that ended the output. Some models end a call with that."""
        self._text.add(text)
        self._text.has_ended = is_last
        next(self._reading, None)
        if is_last and self.is_in_call and stop_token:
            self._text.add(stop_token)
            next(self._reading, None)
        delta, self._delta = self._delta, Delta()
        return delta

    def read_prefill(self, text: str) -> None:
        """Text that the client wrote itself. It is not sent back, but for a call that it leaves open."""
        calls = self.read(text).calls
        self._delta.calls, self._space = calls[-1:] * self.is_in_call, ""
        self.calls = len(self._delta.calls)
        for piece in self._delta.calls:
            piece.index = 0

    def _read(self) -> Reads[None]:
        if (layout := self._layout) is None:
            yield from self._rest_as_content()
            return
        family, text = layout.family, self._text
        if family.thinks_under_constraint and family.thought and not layout.has_prose:
            opening, closing = map(re.escape, family.thought)
            if (yield from text.match(opening, may_end=True)):
                yield from text.up_to(closing, self._reason)
        elif self._thought and layout.has_prose and not family.thought:
            yield from self._leading_thought(layout, *self._thought)
        for block in layout.blocks if layout.tools else ():
            starts: object
            if block.trigger:
                starts = not layout.has_prose and (
                    yield from text.peek(rf"\s*{re.escape(block.trigger)}", may_end=True)
                )
            else:
                is_only_choice = not (layout.has_prose or layout.has_format) and len(layout.blocks) == 1
                starts = is_only_choice or (yield from text.peek(layout.start_of(block), may_end=True))
            if starts:
                if not block.trigger:
                    yield from self._block(layout, block)
                break
        else:
            if layout.has_format:
                if layout.is_format_json:
                    yield from text.expect(r"\s*(?=\S)")
                yield from self._rest_as_content()
                return
        yield from self._prose(layout)

    def _leading_thought(self, layout: Layout, opening: str, closing: str) -> Reads[None]:
        """Up to its closing, or to the first call."""
        if not (yield from self._text.match(rf"\s*{re.escape(opening)}", may_end=True)):
            return
        blocks = {block.trigger: block for block in layout.blocks if block.trigger}
        found = yield from self._text.up_to("|".join(map(re.escape, [closing, *blocks])), self._reason)
        if found[0] in blocks:
            yield from self._block(layout, blocks[found[0]])
        else:
            yield from self._text.match(r"\n*(?=[^\n])", may_end=True)

    def _rest_as_content(self) -> Reads[None]:
        yield from self._text.up_to(_NEVER, lambda piece: self._delta.content.append(piece))

    def _prose(self, layout: Layout) -> Reads[None]:
        """With the blocks that it triggers."""
        blocks = {block.trigger: block for block in layout.blocks if block.trigger}
        opening, closing = layout.family.thought or ("", "")
        emit: Emit = self._say
        while True:
            marks = sorted(filter(None, {*blocks, opening, closing, *self._dropped}), key=lambda m: (-len(m), m))
            found = self._text.search("|".join(map(re.escape, marks)) or _NEVER, emit)
            if found is None:
                if self._text.has_ended and not self.calls:
                    self._delta.content += filter(None, [self._space])
                yield
            elif found[0] in blocks:
                emit = self._say
                yield from self._block(layout, blocks[found[0]])
            elif found[0] == opening:
                emit = self._reason
                yield from self._text.match(r"\n", may_end=True)
            elif found[0] == closing:
                emit = self._say

    def _say(self, prose: str) -> None:
        if solid := prose.rstrip():
            is_after_call = self.calls and not self._has_content
            self._delta.content.append(solid.lstrip() if is_after_call else self._space + solid)
            self._space, self._has_content = "", True
        self._space += prose[len(solid) :]

    def _reason(self, text: str) -> None:
        self._delta.reasoning.append(text)

    def _block(self, layout: Layout, block: Block) -> Reads[None]:
        """From after its trigger."""
        self.is_in_call = True
        yield from self._call(layout, block, pattern_of(block.opening))
        while block.separator is not None:
            separator = pattern_of(block.separator)
            # Without a closing, the output may end here.
            self.is_in_call = bool(block.closing)
            if not (yield from self._text.peek(separator + pattern_of(block.before), may_end=not block.closing)):
                break
            self.is_in_call = True
            yield from self._call(layout, block, separator)
        if block.closing:
            yield from self._text.expect(pattern_of(block.closing))
        self.is_in_call = False

    def _call(self, layout: Layout, block: Block, lead: str) -> Reads[None]:
        family, text = layout.family, self._text
        name, id = next(iter(layout.tools), ""), None
        if family.name_character:
            after = pattern_of(block.after) or rf"(?=\s*{re.escape(layout.opener)})"
            head = yield from text.expect(f"{lead}{pattern_of(block.before)}(?P<name>{family.name_character}+?){after}")
            name = head["name"]
            if family.id_prefix:
                # Clients tell calls apart by their ids, so the numbers have to rise.
                written = re.findall(r":(\d+)", head[0])[-1]
                self._last_number = max(int(written), self._last_number + 1)
                id = f"{family.id_prefix}{name}:{self._last_number}"
        if name not in layout.tools:
            raise MisreadError("a call is of none of the tools that may be called")
        self._delta.calls.append(CallPiece(self.calls, name, id))
        self.calls, self._arguments_length = self.calls + 1, 0
        if element := element_for(family.style, family.suffix):
            yield from read_elements(
                text, self._add_arguments, element, block.tail, self._kinds.get(layout.tools[name], {})
            )
            return
        yield from (read_json if family.style == "json" else read_literal)(text, self._add_arguments)
        if block.tail:
            yield from text.expect(pattern_of(block.tail))

    def _add_arguments(self, text: str) -> None:
        self._piece().arguments.append(text)
        self._arguments_length += len(text)

    def _add_origin(self, offset: int) -> None:
        self._piece().origins.append(Origin(self._arguments_length, offset))

    def _piece(self) -> CallPiece:
        pieces = self._delta.calls
        if not pieces:
            pieces.append(CallPiece(self.calls - 1))
        return pieces[-1]
