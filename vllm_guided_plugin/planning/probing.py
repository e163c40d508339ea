"""Measures what a plan's masks cost in an engine, with the served vocabulary. This runs in a helper process.

A call into an engine cannot be interrupted, so its cost has to be known before the scheduler makes it. A plan is
compiled here and gives its first mask, unless it is a small one made only of parts that are known to be cheap.
What may get slower further in is also taken on a random walk.
"""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from time import process_time
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ..bitmasks import allowed_tokens
from ..engines import EXTERNAL
from ..engines.base import Engine
from ..errors import EngineError
from ..language import charset
from ..language.arena import Arena, current_arena
from ..language.automata import longest
from ..language.derivatives import after
from ..language.nodes import Alt, And, Chars, Lexeme, Node, Repeat, Seq, Text, alt, seq, walk
from ..language.reading import Passthrough
from ..recognizer.strings import takes_any_text

_TERMINAL_STEPS, _GRAMMAR_STEPS = 12, 40
_SMALL, _LARGE = 20_000, 200_000
_ROUTINE_COUNT = 300
# A class with this many characters lets thousands of tokens through, and a count this high has many states.
_WIDE, _MANY = 20, 8


class Cost(NamedTuple):
    """In CPU seconds. What is known to be cheap is not measured, and counts as 0."""

    # The slowest one found.
    mask: float = 0.0
    # The mean time to take a token whose mask was not asked for.
    token: float = 0.0


# Surrounds each mask of a walk. A helper sets it to something that ends the process if the engine does not return.
watchdog: Callable[[str], AbstractContextManager[object]] = lambda engine: nullcontext()  # noqa: E731
_terminal_costs: LRUCache[tuple[Arena, Engine, int], Cost] = LRUCache(10_000)


def cost_of(
    engine: Engine, printed: str, root: Node | Passthrough, order: list[Node], *, is_json: bool, limit: float
) -> Cost:
    """Stops at the first mask that takes over `limit`. Raises what the engine raises."""
    is_first = engine.name == next(iter(EXTERNAL))
    # In the first engine, JSON's own structure is cheap whatever the schema says.
    is_plain = is_json and is_first and len(printed) < _LARGE
    steps = 0 if is_plain or _is_finite_and_narrow(root, order) else _GRAMMAR_STEPS
    is_routine = (
        is_plain and len(printed) < _SMALL and not isinstance(root, Passthrough) and all(map(_is_routine, order))
    )
    is_intersection = isinstance(root, Node) and root.regular and root.boolean
    cost = Cost() if is_routine else _walk(engine, printed, steps, limit, times_tokens=is_intersection)
    for terminal in (
        [] if isinstance(root, Passthrough) or root.regular else _terminals_to_try(order, is_first=is_first)
    ):
        if cost.mask > limit:
            break
        alone = engine.print(terminal, list(walk(terminal)))
        if (key := (current_arena(), engine, hash(alone))) not in _terminal_costs:
            _terminal_costs[key] = _walk(engine, alone, _TERMINAL_STEPS, limit, times_tokens=terminal.boolean)
        cost = Cost(*map(max, cost, _terminal_costs[key]))
    return cost


def _walk(engine: Engine, printed: str, steps: int, limit: float, *, times_tokens: bool) -> Cost:
    new_matcher, _ = engine.compile(printed)
    if not steps:
        return Cost()
    matcher, rows = new_matcher(), np.zeros((1, engine.row_words), np.int32)
    rng, lengths, slowest = random.Random(0), engine.vocabulary.lengths, 0.0
    taken: list[int] = []
    for _ in range(steps):
        started = process_time()
        with watchdog(engine.name):
            (problem,) = engine.fill([matcher], rows)
        if problem:
            raise EngineError(problem)
        slowest = max(slowest, process_time() - started)
        tokens = allowed_tokens(rows.tobytes())
        tokens = tokens[tokens < engine.end]
        if slowest > limit or not len(tokens):
            break
        # Long tokens go deep into a terminal, and single bytes move on to the next one.
        single = tokens[lengths[tokens] == 1]
        taken.append(int(rng.choice(single if len(single) and rng.random() < 0.4 else tokens)))
        matcher.consume(taken[-1:])
    is_timed = times_tokens and taken and slowest <= limit
    return Cost(slowest, _seconds_per_token(engine, printed, taken) if is_timed else 0.0)


def _seconds_per_token(engine: Engine, printed: str, tokens: list[int]) -> float:
    # Compiled anew, since the matchers of one compilation share what they have worked out.
    matcher = engine.compile(printed)[0]()
    started = process_time()
    # An engine's allowance of work for one step can run out, which shows just what is being asked.
    with suppress(EngineError):
        matcher.consume(tokens)
    return (process_time() - started) / len(tokens)


def _is_routine(node: Node) -> bool:
    """All that can make llguidance slow to compile is a large count, or an intersection beyond a free key's."""
    if type(node) is Repeat:
        return (node.high or node.low) <= _ROUTINE_COUNT and (node.regular or (node.high or node.low) <= _MANY)
    return type(node) is not And or (node.split == 1 and takes_any_text(after(node, b'"')))


def _is_finite_and_narrow(root: Node | Passthrough, order: list[Node]) -> bool:
    """Such as a list of choices."""
    return isinstance(root, Node) and root.regular and len(order) < 1000 and not any(map(_is_wide, order))


def _terminals_to_try(order: list[Node], *, is_first: bool) -> list[Node]:
    """The terminals with many states in which most tokens are allowed. A walk from the start would seldom get there."""
    wide: set[Node] = set()
    counted: set[Node] = set()
    for node in order:
        if not node.regular:
            continue
        if _is_wide(node) or not wide.isdisjoint(node.parts):
            wide.add(node)
            is_count = type(node) is Repeat and (node.high or node.low) > _MANY
            is_product = type(node) is And and node.split > 1
            if is_count or is_product or not counted.isdisjoint(node.parts):
                counted.add(node)
    terminals = [node.parts[0] for node in order if type(node) is Lexeme and node.parts[0] in counted]
    terminals = [node for node in terminals if not (is_first and _is_counted_string(node, counted))]
    return list(dict.fromkeys(map(_without_key, terminals)))


def _without_key(terminal: Node) -> Node:
    """In markup a terminal starts with its key, which costs nothing and is all that tells most of them apart."""
    if type(terminal) is Alt:
        return alt(*map(_without_key, terminal.parts))
    first = terminal.parts[0] if type(terminal) is Seq else None
    return seq(*terminal.parts[1:]) if type(first) is Text and len(first.data) > 1 else terminal


def _is_wide(node: Node) -> bool:
    return type(node) is Chars and charset.size(node.members) >= _WIDE


def _is_counted_string(node: Node, counted: set[Node]) -> bool:
    """A count of single characters between quotes, as `maxLength` gives. llguidance has a short cut for it."""
    parts = node.parts if type(node) is Seq else ()
    if len(parts) != 3 or type(parts[0]) is not Text or type(parts[1]) is not Repeat:
        return False
    return parts[1].parts[0] not in counted and longest(parts[1].parts[0]) <= len("\\ud83d\\ude00")
