"""A custom tool's input. The model writes it as the one argument of a function, and it meets a grammar once decoded."""

from collections.abc import Iterator

from ...language import charset
from ...language.automata import complement, intersect, reachable
from ...language.charset import CharSet
from ...language.derivatives import after, heads
from ...language.lexing import EDGE, neighbours
from ...language.nodes import EMPTY, Node, lexeme, seq, text
from ...language.rules import joining_terminals, with_terminals
from ..markers import containing
from ..schema import Style
from .parameters import Parameters

# vLLM's name for that argument.
_KEY = "input"
_MOST_PAIRS = 20_000


def input_in_json(language: Node, style: Style) -> Node:
    if language.regular:
        string = style.string(language, True)
    else:
        string = joining_terminals(seq(text('"'), with_terminals(language, style.escaped), text('"')))
    return seq(style.opening("{"), lexeme(text(f'"{_KEY}"')), style.colon, string, style.closing("}"))


def input_in_markup(language: Node, parameters: Parameters, end: Node) -> Node:
    element, reading = parameters.element, parameters.compiler.reading
    if language.regular:
        language = parameters.markers.free(intersect([language, complement(parameters.compiler.style.unwanted)]))
    else:
        safe = _without(language, containing(element.starts_of_breaks()))
        if any(intersect([terminal], [kept]) is not EMPTY for terminal, kept in safe.items() if kept is not terminal):
            reading.narrow("", "no terminal takes a text that could begin this model's markup beside another one")
        language = with_terminals(language, lambda terminal: parameters.markers.free(safe.get(terminal, terminal)))
    return parameters.only_string(_KEY, language, end)


def _without(grammar: Node, unwanted: Node) -> dict[Node, Node]:
    """For each terminal, those of its texts that complete no `unwanted` one, whichever terminals come before."""
    follow = neighbours(grammar)
    # How far into `unwanted` the text before each terminal can have come.
    before: dict[Node, set[Node]] = {terminal: {unwanted} for terminal in follow.keys() - {EDGE}}
    pending = [(terminal, unwanted) for terminal in before]
    for terminal, rest in pending:
        ends = {pair[1] for pair, _ in reachable((terminal, rest), _steps, _MOST_PAIRS) if pair[0].nullable}
        for following in follow[terminal] - {EDGE}:
            pending += [(following, fresh) for fresh in ends - before[following]]
            before[following] |= ends
    return {
        terminal: intersect([terminal], [rest for rest in rests if intersect([terminal, rest]) is not EMPTY])
        for terminal, rests in before.items()
    }


def _steps(pair: tuple[Node, Node]) -> Iterator[tuple[CharSet, tuple[Node, Node]]]:
    for members in charset.partition(heads(pair[0]) | heads(pair[1])):
        terminal, rest = (after(node, chr(members[0][0]).encode()) for node in pair)
        if terminal is not EMPTY and not rest.nullable:
            yield members, (terminal, rest)
