"""Lark grammars mean what lark's Earley parser accepts with `dynamic_complete`, but for words that run together."""

from collections.abc import Callable
from functools import cache, partial

from ...errors import ConstraintError
from ...language.automata import TooComplexError
from ...language.nodes import Node, Rule, lexeme, seq
from ...language.reading import Language, Reading
from ...language.rules import as_loop
from .lark_source import load, place_of
from .lark_terminals import Terminals
from .lark_tokens import Tokens
from .productions import START, Productions


def read_lark(source: str, reading: Reading) -> Language:
    loaded, place = load(source), partial(place_of, source)
    for name in loaded.textless:
        reading.narrow(place("%declare"), f"%declare gives {name} no text, so the alternatives with it are left out")
    try:
        terminals = Terminals(loaded.patterns, loaded.ignored, place, reading)
        tokens = Tokens(loaded, terminals)
        if loaded.line_break or tokens.have_separators():
            return tokens.language()
        terminals.settle(grammar := partial(_grammar, loaded.productions))
        if loaded.ignored and loaded.used.isdisjoint(loaded.ignored) and terminals.can_follow_any_ignored_text():
            return Language(seq(lexeme(terminals.trailing()), grammar(cache(terminals.before_ignored_text))))
        return Language(seq(grammar(terminals.with_ignored_text), lexeme(terminals.trailing())))
    except TooComplexError:
        raise ConstraintError("limit", "the terminals need too large an automaton", "line 1") from None
    except ConstraintError as error:
        raise error if error.place else error.within(place("%declare")) from None


def _grammar(productions: Productions, terminal: Callable[[str], Node]) -> Node:
    rules = {name: Rule() for name in productions}
    for name, rule in rules.items():
        rule.body = as_loop(rule, [[rules.get(s) or terminal(str(s)) for s in option] for option in productions[name]])
    return rules[START]
