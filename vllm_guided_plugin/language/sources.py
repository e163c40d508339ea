"""A request's source: the texts that its quotes are pieces of."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ..constraint import SOURCE_OPTION
from ..errors import ConstraintError
from ..limits import LONGEST_SOURCE
from ..plan import QuoteDemand
from ..vocabulary import FIRST_MARKER
from .automata import first_chars
from .derivatives import after
from .excerpts import Excerpts
from .nodes import EMPTY, Node, Quote, QuoteSpelling, seq, text
from .suffixes import SuffixArray

Source = tuple[str, ...]

# No output can hold a lone surrogate, and the other characters stand for special tokens.
_UNWRITABLE = re.compile(f"[\ud800-\udfff{chr(FIRST_MARKER)}-\U0010ffff]")
_PLACES_TRIED = 20_000


def source_for(demands: Iterable[QuoteDemand], options: Mapping[str, Any] | None) -> Source:
    """The source in a request's options, or none for a plan without quotes. Refuses one that will not do."""
    if not (demands := tuple(demands)):
        return ()
    given = (options or {}).get(SOURCE_OPTION)
    texts = [given] if isinstance(given, str) else list(given or ())
    if (size := sum(map(len, texts)) + len(texts) - 1) > LONGEST_SOURCE:
        reason = f"the source has {size} characters, and a quote can be taken from {LONGEST_SOURCE} at most"
        raise ConstraintError("limit", reason, SOURCE_OPTION)
    source = tuple(dict.fromkeys(piece for each in texts for piece in _UNWRITABLE.split(each) if piece))
    for place, least, most, count in demands:
        if not source:
            raise ConstraintError("option", f"there is no text to quote; give it as {SOURCE_OPTION}", place)
        if not _has_pieces(source, least, most, count):
            pieces = "no piece" if count == 1 else f"fewer than {count} different pieces"
            raise ConstraintError("unsatisfiable", f"the source has {pieces} of the length that this asks for", place)
    return source


def _has_pieces(source: Source, least: int, most: int | None, count: int) -> bool:
    longest = max(map(len, source))
    lengths = range(least, min(longest, most or longest) + 1)
    if len(lengths) >= count:
        return True
    pieces = (each[start : start + n] for n in lengths for each in source for start in range(len(each) - n + 1))
    return len(set(map(hash, islice(pieces, _PLACES_TRIED * 100 // max(100, least))))) >= count


class Binder:
    """Turns each `Quote` of a plan into the excerpts of one source. Call it inside the plan's arena."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._indexes: dict[Source, SuffixArray] = {}
        self._bound: dict[tuple[Node, QuoteSpelling], Node] = {}
        # Each quote's excerpts, before their first byte.
        self.excerpts: list[Node] = []

    @property
    def size(self) -> int:
        return sum([index.size for index in self._indexes.values()])

    def bound(self, quote: Quote) -> Node:
        if (key := (quote.markup, quote.spelling)) not in self._bound:
            texts = tuple(piece for each in self._source for piece in _around(each, quote.markup))
            index = self._indexes.get(texts) or self._indexes.setdefault(texts, SuffixArray(texts))
            whole = Excerpts(index, quote.spelling).whole()
            if whole is EMPTY and not quote.spelling.is_one_line:
                raise ConstraintError(
                    "unsatisfiable", "no piece of it that is long enough can be written", SOURCE_OPTION
                )
            self.excerpts.append(whole)
            self._bound[key] = seq(delimiter := text(quote.spelling.delimiter), whole, delimiter)
        return self._bound[key]


def _around(whole: str, markup: Node) -> Iterator[str]:
    """The longest pieces of the text that hold no markup. They overlap, since a part of some markup is harmless."""
    start = 0
    for end, begin in sorted(_occurrences(whole, markup)):
        if begin >= start:
            yield whole[start : end - 1]
            start = begin + 1
    yield whole[start:]


def _occurrences(whole: str, markup: Node) -> Iterator[tuple[int, int]]:
    """The end and the beginning of the shortest match at each place."""
    if markup is EMPTY:
        return
    firsts = "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in first_chars(markup))
    for found in re.finditer(f"[{firsts}]", whole):
        rest, end = markup, found.start()
        while end < len(whole) and rest is not EMPTY and not rest.nullable:
            rest, end = after(rest, whole[end].encode()), end + 1
        if rest.nullable:
            yield end, found.start()
