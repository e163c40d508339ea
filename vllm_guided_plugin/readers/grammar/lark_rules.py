"""Lark grammars: `lark` reads them, and they mean what its Earley parser with `dynamic_complete` accepts."""

import re
from collections.abc import Callable
from typing import Any

from ...errors import ConstraintError, line_and_column
from ...language.automata import TooComplexError
from ...language.nodes import Node, Rule, lexeme, seq
from ...language.reading import Reading
from ...language.rules import as_loop
from .lark_terminals import Terminals

_BUNDLED = {("common",), ("unicode",), ("python",), ("lark",)}


class LarkSyntaxError(Exception):
    def __init__(self, refusal: ConstraintError) -> None:
        self.refusal = refusal


def read_lark(source: str, reading: Reading) -> Node:
    definitions, productions, ignored = _load(source)

    def grammar(terminal: Callable[[str], Node]) -> Node:
        rules = {production.origin.name: Rule() for production in productions}
        alternatives: dict[str, list[list[Node]]] = {name: [] for name in rules}
        for production in productions:
            parts = [terminal(symbol.name) if symbol.is_term else rules[symbol.name] for symbol in production.expansion]
            alternatives[production.origin.name].append(parts)
        for name, rule in rules.items():
            rule.body = as_loop(rule, alternatives[name])
        return rules["start"]

    try:
        patterns = {definition.name: definition.pattern.to_regexp() for definition in definitions}
        terminals = Terminals(patterns, ignored, lambda name: _place(source, name), reading)
        terminals.settle(grammar)
        return seq(grammar(terminals.with_ignored_text), lexeme(terminals.trailing()))
    except TooComplexError:
        raise ConstraintError("limit", "the terminals need too large an automaton", "line 1") from None


def _load(source: str) -> tuple[list[Any], list[Any], list[str]]:
    from lark.exceptions import LarkError
    from lark.load_grammar import GrammarBuilder

    class Builder(GrammarBuilder):
        def do_import(self, dotted_path: tuple[str, ...], base_path: Any, *rest: Any, **options: Any) -> None:
            if dotted_path not in _BUNDLED or base_path is not None:
                reason = "%import reads no files; it takes only what comes with lark, such as common and unicode"
                raise ConstraintError("unsupported", reason, _place(source, dotted_path[0]))
            super().do_import(dotted_path, base_path, *rest, **options)

    builder = Builder()
    try:
        builder.load_grammar(source, "<constraint>")
        for name, definition in builder._definitions.items():
            if definition.tree is None:
                reason = f"%declare gives {name} no text to match"
                raise ConstraintError("unsupported", reason, _place(source, "%declare"))
        if "start" not in builder._definitions:
            raise ConstraintError("malformed", "there is no rule named start", "line 1, column 1")
        return builder.build().compile(["start"], set())
    except (ConstraintError, RecursionError):
        raise
    # lark reports some faults of a grammar with assertions and plain Python errors.
    except (LarkError, AssertionError, AttributeError, LookupError, TypeError, ValueError, re.error) as error:
        message = str(error).strip().partition("\n")[0]
        at = re.search(r"line (\d+),? col(?:umn)? (\d+)", message)
        named = re.search(r"'(\w+)'", message)
        place = f"line {at[1]}, column {at[2]}" if at else _place(source, named[1] if named else "")
        raise LarkSyntaxError(ConstraintError("malformed", f"invalid Lark grammar: {message}", place)) from None


def _place(source: str, name: str) -> str:
    """Where a name is defined or, failing that, first appears."""
    found = re.search(rf"^\s*({re.escape(name)})(\.-?\d+)?\s*:", source, re.M)
    return line_and_column(source, found.start(1) if found else max(0, source.find(name)))
