"""Tells a pattern that asks for a part of a string from one that spells out a whole value."""

from collections.abc import Callable

from ...language import charset
from ...language.automata import texts
from ...language.charset import CharSet
from ...language.nodes import Node
from .syntax import Class, Concat, End, Group, Look, Loop, Start, Syntax

_VISIBLE: CharSet = ((0x21, 0x7E),)
_PRINTABLE: CharSet = ((0x20, 0x7E),)
_MOST_WORDS = 300


def is_fragment(tree: Syntax, language: Callable[[Syntax], Node]) -> bool:
    """Whether a match of the whole string would cut an ordinary value short. `language` gives a tree's texts."""
    if any(isinstance(node, Look | Start | End) for node in tree.descendants()):
        return True
    items = _in_a_row(tree)
    if not items or (len(items) == 1 and (isinstance(items[0], Class) or _is_run_of(items[0], _VISIBLE))):
        return True
    if _is_run_of(items[0], _PRINTABLE) and _is_run_of(items[-1], _PRINTABLE):
        return True
    if not all(map(_is_fixed, tree.descendants())) or (found := texts(language(tree), _MOST_WORDS)) is None:
        return False
    is_choice = len({text.casefold() for text in found}) > 1
    return not (is_choice and all((text[0] + text[-1]).isalnum() for text in found if text))


def _in_a_row(tree: Syntax) -> list[Syntax]:
    return [item for part in tree.parts for item in _in_a_row(part)] if isinstance(tree, Concat | Group) else [tree]


def _is_run_of(item: Syntax, wanted: CharSet) -> bool:
    """Whether it takes any number of these characters, as `.*` does."""
    body = item.parts[0] if isinstance(item, Loop) and item.high is None else None
    return isinstance(body, Class) and not charset.subtract(wanted, body.members)


def _is_fixed(node: Syntax) -> bool:
    """Literal text may have an optional part, or a letter in either case."""
    return charset.size(node.members) <= 2 if isinstance(node, Class) else not isinstance(node, Loop) or node.high == 1
