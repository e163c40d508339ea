"""A regex to the texts that it matches."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from ...errors import ConstraintError, line_and_column, refusal_at
from ...language import charset
from ...language.automata import TooComplexError, ending_in, intersect, non_empty
from ...language.charset import CharSet
from ...language.counts import counted, item_first
from ...language.lexing import Surroundings
from ...language.nodes import ANY_CHAR, ANYTHING, EMPTY, EPSILON, Node, alt, chars, seq, text
from ...language.reading import Reading
from ...limits import MOST_REFERENCED_VALUES, MOST_REFERENCED_VALUES_IN_TERMINAL
from .backreferences import unrolled
from .fragments import is_fragment
from .parser import Parser
from .simulation import ANY_TEXT, Simulation
from .syntax import Backreference, Choice, Class, Concat, End, Group, Look, Loop, Start, Syntax, UnsupportedError


def read_regex(source: str, reading: Reading) -> Node:
    """The texts that Python's `re.fullmatch` accepts."""
    with _refusing(source):
        return _language(_parse(source, ecma=False, reading=reading))


def read_pattern(source: str, reading: Reading, *, whole: bool = False) -> Node:
    """The texts in which an ECMA-262 regex finds a match, or those that it matches `whole`."""
    with _refusing(source):
        tree = _parse(source, ecma=True, reading=reading)
        return item_first(_language(tree if whole else Concat((ANY_TEXT, tree, ANY_TEXT))))


def spells_whole_value(source: str, reading: Reading) -> bool:
    """Whether an ECMA-262 pattern describes all of a string, though it has no anchors to say so."""
    with _refusing(source):
        return not is_fragment(_parse(source, ecma=True, reading=reading), _language)


def read_terminal(source: str, reading: Reading, around: Surroundings | None = None) -> tuple[Node, bool]:
    """The texts that `re.match` takes whole somewhere, and whether that depends on what is around them.

    With `around`, only those that it takes in all such surroundings.
    """
    with _refusing(source):
        tree = Parser(source, ecma=False, settings=reading.settings).parse()
        if not (references := [node for node in tree.descendants() if isinstance(node, Backreference)]):
            return _preferred(tree, around)
        try:
            for reference in references:
                _check_no_preference(tree, reference)
            tree = _without_backreferences(tree, source, reading, MOST_REFERENCED_VALUES_IN_TERMINAL)
            return _preferred(tree, around)
        except (UnsupportedError, TooComplexError):
            # The grammar may well do without this terminal.
            reading.narrow(line_and_column(source, references[0].offset), "a backreference leaves it no text to write")
            return EMPTY, False


def _preferred(tree: Syntax, around: Surroundings | None) -> tuple[Node, bool]:
    if not _has_assertions(tree):
        return _preferred_anywhere(tree), False
    simulation = Simulation(tree, _language)
    if around is not None:
        contexts = simulation.contexts_after(around.before)
        return intersect([simulation.preferred_texts(context, around.following) for context in contexts]), True
    alone = simulation.preferred_texts(simulation.start, EPSILON)
    others = [simulation.possible_texts(context) for context in simulation.contexts_after(charset.ALL)]
    return alt(alone, *(non_empty(texts) for texts in others if intersect([texts], [alone]) is not EMPTY)), True


def _preferred_anywhere(tree: Syntax) -> Node:
    if _has_one_way_to_match(tree):
        return _plain(tree)
    simulation = Simulation(tree, _language)
    preferred = simulation.preferred_texts(simulation.start, EPSILON)
    # What the author wrote is smaller than what an automaton gives back.
    return _plain(tree) if intersect([_plain(tree)], [preferred]) is EMPTY else preferred


@contextmanager
def _refusing(source: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise refusal_at("unsupported", error.reason, source, error.offset) from None
    except TooComplexError:
        raise ConstraintError("unsupported", "the regex needs too large an automaton", "line 1, column 1") from None


def _parse(source: str, *, ecma: bool, reading: Reading) -> Syntax:
    return _without_backreferences(Parser(source, ecma=ecma, settings=reading.settings).parse(), source, reading)


def _without_backreferences(
    tree: Syntax, source: str, reading: Reading, most_kept: int = MOST_REFERENCED_VALUES
) -> Syntax:
    def narrow(offset: int) -> None:
        reading.narrow(line_and_column(source, offset), "the referenced group is limited to its shortest values")

    return unrolled(tree, _language, narrow, most_kept)


def _check_no_preference(tree: Syntax, reference: Backreference) -> None:
    """Unrolling forgets which value a group prefers, which is harmless only if the text shows where its value ends."""
    rows = [node.parts for node in tree.descendants() if isinstance(node, Concat)]
    following = {id(part): after for row in rows for part, after in pairwise(row)}
    for group in tree.descendants():
        if isinstance(group, Group) and group.number == reference.number:
            nested = any(isinstance(node, Backreference) for node in group.descendants())
            values, after = ANYTHING if nested else _language(group), following.get(id(group))
            ending = chars(after.members) if isinstance(after, Class) else ANY_CHAR
            if intersect([values, seq(values, ending, ANYTHING)]) is not EMPTY:
                raise UnsupportedError("no value of this group may start another", reference.offset)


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
    behinds = {look.parts[0] for look in tree.descendants() if isinstance(look, Look) and look.behind}
    classes = {body.members if isinstance(body, Class) else None for body in behinds}
    in_loop = any(isinstance(node, Loop) and node.high != 1 and _has_assertions(node) for node in tree.descendants())
    if in_loop or None in classes or len(classes) > 1:
        simulation = Simulation(tree, _language)
        return simulation.whole_texts(tree, simulation.start)
    return _followed_by(tree, _Rest(EPSILON, EPSILON, EPSILON), next(filter(None, classes), ())).at_start


def _plain(tree: Syntax) -> Node:
    if isinstance(tree, Class):
        single = len(tree.members) == 1 and tree.members[0][0] == tree.members[0][1]
        return text(chr(tree.members[0][0])) if single else chars(tree.members)
    parts = [_plain(part) for part in tree.parts]
    if isinstance(tree, Loop):
        return counted(parts[0], tree.low, tree.high)
    return alt(*parts) if isinstance(tree, Choice) else seq(*parts)


class _Rest(NamedTuple):
    """The rest of a pattern: at the start of the text, after a character that look-behinds ask about, and otherwise."""

    at_start: Node
    after_member: Node
    after_other: Node


def _followed_by(tree: Syntax, rest: _Rest, asked: CharSet) -> _Rest:
    """`tree` and then the `rest`. Every look-behind asks whether the last character is one of `asked`."""
    if not _has_assertions(tree):
        node = _plain(tree)
        if rest.after_member is rest.after_other:
            if rest.at_start is rest.after_other or not node.nullable:
                return _Rest(*[seq(node, rest.after_other)] * 3)
            return _Rest(alt(seq(non_empty(node), rest.after_other), rest.at_start), *[seq(node, rest.after_other)] * 2)
        ends = ending_in(node, asked), ending_in(node, charset.negate(asked))
        written = alt(seq(ends[0], rest.after_member), seq(ends[1], rest.after_other))
        return _Rest(*(alt(written, each) if node.nullable else written for each in rest))
    if isinstance(tree, Start):
        return _Rest(rest.at_start, EMPTY, EMPTY)
    if isinstance(tree, End):
        return _Rest(*(intersect([each, EPSILON]) for each in rest))
    if isinstance(tree, Look) and tree.behind:
        is_member = False, bool(tree.parts[0].members), False  # type: ignore[attr-defined]
        return _Rest(*(each if held != tree.negated else EMPTY for each, held in zip(rest, is_member, strict=True)))
    if isinstance(tree, Look):
        pairs = zip(rest, _followed_by(tree.parts[0], _Rest(ANYTHING, ANYTHING, ANYTHING), asked), strict=True)
        return _Rest(*(intersect([each], [seen]) if tree.negated else intersect([each, seen]) for each, seen in pairs))
    if isinstance(tree, Choice | Loop):
        options = [_followed_by(part, rest, asked) for part in tree.parts]
        options += [rest] * (isinstance(tree, Loop) and tree.low == 0)
        return _Rest(*(alt(*(option[index] for option in options)) for index in range(3)))
    for part in reversed(tree.parts):
        rest = _followed_by(part, rest, asked)
    return rest
