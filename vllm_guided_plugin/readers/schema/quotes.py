"""`x-guided-quote`: a string that is a piece of the request's source."""

from ...errors import ConstraintError
from ...language.nodes import EMPTY, Node, Quote, QuoteSpelling, walk
from ...language.reading import Reading
from ...plan import Note, QuoteDemand
from .formulas import AS_MEANT, AtLeast, Atom, Formula
from .shapes import Strings


def quote_formula(place: str) -> Formula:
    loss = Note(place, "a validator ignores this keyword, so no string is taken to fail it")
    return AtLeast(Atom(Strings(least=1, quoted_at=place)), AS_MEANT, loss)


def is_enforced_quote(shape: Strings, reading: Reading) -> bool:
    """Whether it is a quote. One that has to meet more than a length is refused."""
    if shape.quoted_at is None:
        return False
    if shape.wanted or shape.unwanted or shape.values is not None:
        refuse_quote(shape, "a quote can have a minLength and a maxLength, but no pattern, format or enum", reading)
        return False
    reading.quotes[QuoteDemand(shape.quoted_at, shape.least, shape.most)] = None
    return True


def refuse_quote(shape: Strings, reason: str, reading: Reading) -> None:
    if shape.quoted_at is not None:
        reading.cannot_enforce(ConstraintError("unsupported", reason, shape.quoted_at))


def quoted(shape: Strings, relaxed: Node, markup: Node, delimiter: bytes = b"", *, is_one_line: bool = False) -> Node:
    """`relaxed` spells any string of the shape's lengths, with its delimiters."""
    spelling = QuoteSpelling(shape.least, shape.most, delimiter, is_one_line)
    return EMPTY if relaxed is EMPTY else Quote(relaxed, markup, spelling)


def demand_different_quotes(items: Node, count: int, place: str, reading: Reading) -> bool:
    """Note that the source has to have pieces for so many unique items. Returns whether the items hold a quote."""
    spellings = {node.spelling for node in walk(items, relaxed=False) if type(node) is Quote} if reading.quotes else ()
    for spelling in spellings:
        reading.quotes[QuoteDemand(place, spelling.least, spelling.most, max(count, 1))] = None
    return bool(spellings)
