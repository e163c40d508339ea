"""The text of a Lark grammar, loaded by `lark`."""

import re
from typing import Any, NamedTuple

from ...errors import ConstraintError, line_and_column
from .indentation import DEDENT, INDENT, LINE_BREAKS
from .productions import START, Productions, Symbol

LITERALS = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?://|#).*|/(?:[^/\\\n]|\\.)+/')
_BUNDLED = {("common",), ("unicode",), ("python",), ("lark",)}
_BRACED_ESCAPE = re.compile(r"\\x\{([0-9a-fA-F]{1,6})\}|\\.")
_KEYWORD_IN_ANY_CASE = re.compile(r"(?<!\\)\(\?i:((?:[\w |]|\\[ -/])+)\)", re.A)
# The start rule of the `python.lark` that comes with lark.
_OTHER_START = "file_input"
_NO_TEXT = r"[^\s\S]"


class LarkSyntaxError(Exception):
    def __init__(self, refusal: ConstraintError) -> None:
        self.refusal = refusal


class Loaded(NamedTuple):
    productions: Productions
    # The symbols that stand in them.
    used: set[Symbol]
    # The regex of each terminal.
    patterns: dict[str, str]
    ignored: list[str]
    # The terminals that are one string, and so keywords if a regex matches it too.
    literals: dict[str, str]
    # The terminal after which indentation counts, if it does.
    line_break: str | None
    # The other terminals from `%declare`, which only a program's own code can give.
    textless: list[str]


def load(source: str) -> Loaded:
    from lark.exceptions import LarkError
    from lark.load_grammar import GrammarBuilder

    class Builder(GrammarBuilder):
        def do_import(self, dotted_path: tuple[str, ...], base_path: Any, *rest: Any, **options: Any) -> None:
            if dotted_path not in _BUNDLED or base_path is not None:
                reason = "%import reads no files; it takes only what comes with lark, such as common and unicode"
                raise ConstraintError("unsupported", reason, place_of(source, dotted_path[0]))
            super().do_import(dotted_path, base_path, *rest, **options)

    builder = Builder()
    try:
        builder.load_grammar(LITERALS.sub(_in_lark_s_spelling, source), "<constraint>")
        defined = builder._definitions
        declared = {str(name) for name, definition in defined.items() if definition.tree is None}
        line_break = next((name for name in LINE_BREAKS if name in defined and name not in declared), None)
        blocks = {name for name in declared if name.endswith((INDENT.lstrip("_"), DEDENT.lstrip("_")))}
        if blocks and (blocks != {INDENT, DEDENT} or not line_break):
            reason = f"blocks need %declare {INDENT} {DEDENT}, beside a terminal {' or '.join(LINE_BREAKS)}"
            raise ConstraintError("unsupported", reason, place_of(source, "%declare"))
        start = _OTHER_START if blocks and START not in defined else START
        if start not in defined:
            raise ConstraintError("malformed", "there is no rule named start", "line 1, column 1")
        terminals, rules, ignored = builder.build().compile([start], set())
    except (ConstraintError, RecursionError):
        raise
    # lark reports some faults of a grammar with assertions and plain Python errors.
    except (LarkError, AssertionError, AttributeError, LookupError, TypeError, ValueError, re.error) as error:
        raise LarkSyntaxError(_refusal(str(error), source)) from None
    productions: Productions = {START: [(start,)]} if start != START else {}
    for rule in rules:
        productions.setdefault(str(rule.origin.name), []).append(tuple(str(symbol.name) for symbol in rule.expansion))
    patterns = {str(terminal.name): _in_ascii(terminal.pattern.to_regexp()) for terminal in terminals}
    literals = {str(terminal.name): terminal.pattern.value for terminal in terminals if terminal.pattern.type == "str"}
    used = {symbol for options in productions.values() for option in options for symbol in option}
    patterns |= dict.fromkeys(textless := sorted((declared - blocks) & used), _NO_TEXT)
    line_break = line_break if blocks else None
    return Loaded(productions, used, patterns, list(map(str, ignored)), literals, line_break, textless)


def _in_ascii(regex: str) -> str:
    """A keyword in any case is ASCII. Python's `re` would also take a long s, U+017F, for an `s`."""
    return _KEYWORD_IN_ANY_CASE.sub(r"(?ai:\1)", regex)


def _in_lark_s_spelling(literal: re.Match[str]) -> str:
    r"""llguidance also takes `""` and `\x{...}`."""

    def character(escape: re.Match[str]) -> str:
        if not escape[1] or (point := int(escape[1], 16)) > 0x10FFFF:
            return escape[0]
        # lark undoes these escapes before the regex is read.
        return "\\" + chr(point) if 0x20 < point < 0x7F and not chr(point).isalnum() else f"\\U{point:08x}"

    if literal[0] == '""':
        return "/()/"
    return _BRACED_ESCAPE.sub(character, literal[0]) if literal[0].startswith("/") else literal[0]


def _refusal(message: str, source: str) -> ConstraintError:
    message = message.strip().partition("\n")[0]
    at, named = re.search(r" ?(?:at )?line (\d+),? col(?:umn)? (\d+)", message), re.search(r"'(\w+)'", message)
    place = f"line {at[1]}, column {at[2]}" if at else place_of(source, named[1] if named else "")
    reason = message[: at.start()] if at else message
    if at and (line := "".join(source.split("\n")[int(at[1]) - 1 :][:1]))[int(at[2]) - 1 :][:1] in ('"', "'", "/"):
        quote = line[int(at[2]) - 1]
        reason = "a string takes double quotes" if quote == "'" else f"this {quote} is not closed on its line"
    return ConstraintError("malformed", f"invalid Lark grammar: {reason.rstrip(':, ')}", place)


def place_of(source: str, name: str) -> str:
    """Where a name is defined or, failing that, first appears."""
    found = re.search(rf"^\s*({re.escape(name)})(\.-?\d+)?\s*:", source, re.M)
    return line_and_column(source, found.start(1) if found else max(0, source.find(name)))
