"""Patterns that were written for UTF-16, where a character past U+FFFF is a high surrogate and then a low one."""

from ...language import charset
from ...language.charset import CharSet
from .syntax import Choice, Class, Concat, Group, Loop, Syntax

_HIGH, _LOW = 0xD800, 0xDC00
_COUNT = 0x400
SURROGATES: CharSet = ((_HIGH, _LOW + _COUNT - 1),)


def with_pairs_joined(items: list[Syntax]) -> list[Syntax]:
    """The items of a sequence, with each class of high surrogates folded into the low ones that follow it."""
    joined: list[Syntax] = []
    for item in items:
        last = joined[-1] if joined else None
        if isinstance(last, Class) and not last.members and (highs := charset.window(last.surrogates, _HIGH, _COUNT)):
            joined[-1] = _after(highs, item)
        else:
            joined.append(item)
    return joined


def _after(highs: CharSet, tree: Syntax) -> Syntax:
    """What `tree` matches after one of these high surrogates, which are counted from the first."""
    if isinstance(tree, Class):
        lows = charset.window(tree.surrogates, _LOW, _COUNT)
        starts = [0x10000 + high * _COUNT for high in charset.points(highs)]
        return Class(members=charset.union([(start + low, start + end) for start in starts for low, end in lows]))
    if isinstance(tree, Choice):
        return tree.over(*(_after(highs, part) for part in tree.parts))
    if isinstance(tree, Concat | Group) and tree.parts:
        return tree.over(_after(highs, tree.parts[0]), *tree.parts[1:])
    if isinstance(tree, Loop) and tree.low <= 1 and tree.high != 0:
        # A second low surrogate would have no high one.
        return _after(highs, tree.parts[0])
    return Class()
