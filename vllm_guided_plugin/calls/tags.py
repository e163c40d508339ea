"""The structural tag for a layout."""

import re

from ..readers.tags.formats import Format
from ..request.tools import arguments_of
from .families import Block
from .layout import Layout
from .templates import pattern_of

_SPACE = pattern_of("~")


def tag_format(layout: Layout, answer: Format | None = None) -> Format:
    """`answer` is the response format, which the model may write in place of calls."""
    if layout.has_prose:
        return _prose_and_calls(layout)
    options = [_only_calls(layout)] if layout.tools else []
    thought = layout.family.thought if layout.family.thinks_under_constraint else None
    if answer is not None and layout.tools and answer["type"] in ("regex", "grammar"):
        # The reader would take such an answer for a call.
        starts = [rf"\s*{re.escape(b.trigger)}" if b.trigger else layout.start_of(b) for b in layout.blocks]
        answer = answer | {"not_at_start": "|".join(starts)}
    if answer is not None:
        options.append(_sequence(_regex(_SPACE), answer) if layout.is_format_json else answer)
    if thought is None:
        return _either(options)
    reasoning = {"type": "tag", "begin": thought[0], "content": {"type": "any_text"}, "end": thought[1]}
    return _sequence({"type": "optional", "content": reasoning}, _either(options))


def _prose_and_calls(layout: Layout) -> Format:
    family = layout.family
    triggered = [block for block in layout.blocks if block.trigger]
    at_start = [block for block in layout.blocks if not block.trigger]
    goes_on = not (family.ends_turn or layout.is_single)
    prose = {
        "type": "prose",
        "rules": [
            [block.trigger, _block(layout, block, "", is_last=not goes_on)] for block in triggered if layout.tools
        ],
        "loop": goes_on,
        "excludes": [block.trigger for block in triggered],
        "special_tokens": True if family.has_special_tokens_in_prose else list(family.thought or ()),
    } | ({"not_at_start": "|".join(map(layout.start_of, at_start))} if at_start else {})
    return _either([prose, *(_block(layout, block, "", is_last=True) for block in at_start if layout.tools)])


def _only_calls(layout: Layout) -> Format:
    def blocks(*, is_last: bool) -> Format:
        leads = [(block, _SPACE + re.escape(block.trigger) if block.trigger else "") for block in layout.blocks]
        return _either([_block(layout, block, lead, is_last=is_last) for block, lead in leads])

    if layout.family.ends_turn or layout.is_single:
        return blocks(is_last=True)
    return _sequence({"type": "plus", "content": blocks(is_last=False)}, _regex(_SPACE))


def _block(layout: Layout, block: Block, lead: str, *, is_last: bool) -> Format:
    """A block after its trigger, and after `lead`, which is a regex. Whitespace may follow the last one."""
    opening, closing = lead + pattern_of(block.opening), pattern_of(block.closing) + _SPACE * is_last
    parts = [_call(layout, block, opening)]
    if block.separator is not None and not layout.is_single:
        if (separator := pattern_of(block.separator)) == opening:
            parts = [{"type": "plus", "content": parts[0]}]
        else:
            parts.append({"type": "star", "content": _call(layout, block, separator)})
    return _sequence(*parts, _regex(closing))


def _call(layout: Layout, block: Block, lead: str) -> Format:
    """A call of any of the tools. All up to its arguments is one terminal, so that no prose can run over it."""
    family, is_markup = layout.family, layout.opener == "<"
    before = _regex(lead + pattern_of(block.before))
    after = _regex(pattern_of(block.after) + _SPACE * (family.style == "json"))
    tail = _literal(block.tail) if is_markup else _regex(pattern_of(block.tail))
    style = {"style": family.style, "verbatim": True} | ({} if family.suffix is None else {"suffix": family.suffix})
    return _either(
        [
            _sequence(before, _literal(name * bool(family.name_character)), after, arguments_of(number) | style, tail)
            for name, number in layout.tools.items()
        ]
    )


def _regex(pattern: str) -> Format:
    return {"type": "regex", "pattern": pattern} if pattern else _literal("")


def _literal(text: str) -> Format:
    return {"type": "const_string", "value": text}


def _sequence(*elements: Format) -> Format:
    return {"type": "sequence", "elements": [element for element in elements if element != _literal("")]}


def _either(options: list[Format]) -> Format:
    return options[0] if len(options) == 1 else {"type": "or", "elements": options}
