"""A regex to the texts that it matches."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import ConstraintError, line_and_column
from ...language.automata import TooComplexError, intersect, non_empty
from ...language.counts import counted
from ...language.lexing import Surroundings
from ...language.nodes import ANYTHING, EMPTY, EPSILON, Node, alt, chars, seq, text
from ...language.reading import Reading
from .backreferences import unrolled
from .parser import Parser, refusal
from .simulation import ANY_TEXT, Simulation
from .syntax import Backreference, Choice, Class, Concat, End, Group, Look, Loop, Start, Syntax, UnsupportedError


def read_regex(source: str, reading: Reading) -> Node:
    """The texts that Python's `re.fullmatch` accepts."""
    with _refusing(source):
        return _language(_parse(source, False, reading))


def read_pattern(source: str, reading: Reading, whole: bool = False) -> Node:
    """The texts in which an ECMA-262 regex finds a match, or those that it matches `whole`."""
    with _refusing(source):
        tree = _parse(source, True, reading)
        return _language(tree if whole else Concat((ANY_TEXT, tree, ANY_TEXT)))


def read_terminal(source: str, reading: Reading, around: Surroundings | None = None) -> tuple[Node, bool]:
    """The texts that `re.match` takes whole, and whether that depends on what is around them.

    With `around`, only those that it takes in all such surroundings.
    """
    with _refusing(source):
        tree = Parser(source, False, reading.settings).parse()
        for node in tree.descendants():
            if isinstance(node, Backreference):
                _check_no_preference(tree, node)
        tree = _without_backreferences(tree, source, reading)
        asserts = _has_assertions(tree)
        if not asserts and _has_one_way_to_match(tree):
            return _plain(tree), False
        simulation = Simulation(tree, _language)
        around = around or Surroundings()
        following = alt(EPSILON, seq(chars(around.after), ANYTHING))
        contexts = simulation.contexts_after(around.before) if asserts else {simulation.start}
        preferred = intersect([simulation.preferred_texts(context, following) for context in contexts])
        # What the author wrote is smaller than what an automaton gives back.
        if not asserts and intersect([_plain(tree)], [preferred]) is EMPTY:
            return _plain(tree), False
        return preferred, asserts


@contextmanager
def _refusing(source: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise refusal("unsupported", error.reason, source, error.offset) from None
    except TooComplexError:
        raise ConstraintError("unsupported", "the regex needs too large an automaton", "line 1, column 1") from None


def _parse(source: str, ecma: bool, reading: Reading) -> Syntax:
    return _without_backreferences(Parser(source, ecma, reading.settings).parse(), source, reading)


def _without_backreferences(tree: Syntax, source: str, reading: Reading) -> Syntax:
    def narrow(offset: int) -> None:
        reading.narrow(line_and_column(source, offset), "the referenced group is limited to its shortest values")

    return unrolled(tree, _language, narrow)


def _check_no_preference(tree: Syntax, reference: Backreference) -> None:
    """Unrolling forgets which value a group prefers, which is harmless only if no value starts another."""
    for group in tree.descendants():
        if isinstance(group, Group) and group.number == reference.number:
            nested = any(isinstance(node, Backreference) for node in group.descendants())
            values = ANYTHING if nested else _language(group)
            if intersect([values, seq(values, non_empty(ANYTHING))]) is not EMPTY:
                raise UnsupportedError("in a terminal, no value of this group may start another", reference.offset)


def _has_assertions(tree: Syntax) -> bool:
    return any(isinstance(node, Look | Start | End) for node in tree.descendants())


def _has_one_way_to_match(tree: Syntax) -> bool:
    """Characters in a row, the last of which may be repeated greedily: most terminals, and all long ones."""
    *fixed, last = (tree.parts if isinstance(tree, Concat) else ()) or (tree,)
    if isinstance(last, Loop) and not last.lazy:
        last = last.parts[0]
        return all(isinstance(part, Class) for part in (*fixed, last))
    return all(not isinstance(node, Choice | Loop) for node in tree.descendants())


def _language(tree: Syntax) -> Node:
    needs_automaton = any(
        (isinstance(node, Look) and node.behind)
        or (isinstance(node, Loop) and node.high != 1 and _has_assertions(node))
        for node in tree.descendants()
    )
    if needs_automaton:
        simulation = Simulation(tree, _language)
        return simulation.whole_texts(tree, simulation.start)
    return _followed_by(tree, EPSILON, EPSILON)[0]


def _plain(tree: Syntax) -> Node:
    if isinstance(tree, Class):
        single = len(tree.members) == 1 and tree.members[0][0] == tree.members[0][1]
        return text(chr(tree.members[0][0])) if single else chars(tree.members)
    parts = [_plain(part) for part in tree.parts]
    if isinstance(tree, Loop):
        return counted(parts[0], tree.low, tree.high)
    return alt(*parts) if isinstance(tree, Choice) else seq(*parts)


def _followed_by(tree: Syntax, at_start: Node, later: Node) -> tuple[Node, Node]:
    """`tree` and then the rest of the pattern, both when it begins at the start of the text and when later.

    `at_start` and `later` are the same pair for the rest.
    """
    if not _has_assertions(tree):
        node = _plain(tree)
        if at_start is later or not node.nullable:
            return (joined := seq(node, later)), joined
        return alt(seq(non_empty(node), later), at_start), seq(node, later)
    if isinstance(tree, Start):
        return at_start, EMPTY
    if isinstance(tree, End):
        return intersect([at_start, EPSILON]), intersect([later, EPSILON])
    if isinstance(tree, Look):
        seen = _followed_by(tree.parts[0], ANYTHING, ANYTHING)
        first, second = (
            intersect([rest], [ahead]) if tree.negated else intersect([rest, ahead])
            for rest, ahead in zip((at_start, later), seen, strict=True)
        )
        return first, second
    if isinstance(tree, Choice | Loop):
        options = [_followed_by(part, at_start, later) for part in tree.parts]
        if isinstance(tree, Loop) and tree.low == 0:
            options.append((at_start, later))
        return alt(*(first for first, _ in options)), alt(*(second for _, second in options))
    for part in reversed(tree.parts):
        at_start, later = _followed_by(part, at_start, later)
    return at_start, later
