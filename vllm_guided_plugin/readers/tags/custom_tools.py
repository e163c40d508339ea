"""A custom tool's input. The model writes it as the one argument of a function, and it meets a grammar once decoded."""

from collections.abc import Callable, Iterator

from ...language import charset
from ...language.automata import complement, intersect, reachable
from ...language.charset import CharSet
from ...language.derivatives import after, heads
from ...language.lexing import EDGE, neighbours
from ...language.nodes import EMPTY, Node, lexeme, seq, text
from ...language.reading import Reading
from ...language.rules import joining_terminals, with_terminals
from ..markers import Markers, containing
from ..schema import Style
from .parameters import Parameters

# vLLM's name for that argument.
INPUT_KEY = "input"
_MOST_PAIRS = 20_000


def input_in_json(language: Node, style: Style) -> Node:
    string = style.string(language) if language.regular else escaped_input(language, '"', style.escaped)
    braces = style.braces
    return seq(braces.opening, lexeme(text(f'"{INPUT_KEY}"')), braces.colon, string, braces.closing)


def input_in_markup(language: Node, parameters: Parameters, end: Node) -> Node:
    compiler, starts = parameters.compiler, containing(parameters.element.starts_of_breaks())
    language = raw_input(language, compiler.style.unwanted, starts, parameters.markers, compiler.reading)
    return parameters.only_string(INPUT_KEY, language, end)


def escaped_input(language: Node, quote: str, escaped: Callable[[Node], Node]) -> Node:
    return joining_terminals(seq(text(quote), with_terminals(language, escaped), text(quote)))


def raw_input(language: Node, unwanted: Node, unwanted_in_grammar: Node, markers: Markers, reading: Reading) -> Node:
    """The language without the texts that hold markup, for a style that has no escapes."""
    if language.regular:
        return markers.free(intersect([language, complement(unwanted)]))
    safe = _without(language, unwanted_in_grammar)
    if any(intersect([terminal], [kept]) is not EMPTY for terminal, kept in safe.items() if kept is not terminal):
        reading.narrow("", "no terminal takes a text that could begin this model's markup beside another one")
    return with_terminals(language, lambda terminal: markers.free(safe.get(terminal, terminal)))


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
