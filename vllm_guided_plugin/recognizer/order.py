"""Finds the tokens that a relaxed grammar allows but a ledger does not: a used key, an early `}`, a hopeless `,`.

For each outline of a state, the few tokens that can reach a roster's punctuation or names are stepped once, with a
ledger that only records its events. Judging them for any real ledger is then a replay of those events. A state
of many parses would have too many readings of each token, and is stepped as it is.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..bitmasks import allows
from ..language.arena import current_arena
from ..language.automata import shortest
from ..language.nodes import Lexeme, Node
from ..language.roster import Roster
from ..plan import Traits
from ..vocabulary import Vocabulary
from . import tokens
from .ledgers import DEAD, Ledger
from .names import Prefix
from .parses import BOTTOM, Head, Parse, ParseState, Stack, Stage
from .recognizer import Recognizer
from .strings import is_in_free_string, is_in_string

# Tokens that reach a comma or a closing bracket from inside a string; from outside, also a name that they open.
_FROM_STRING = rb'".*[,}\]]'
_FROM_OUTSIDE = rb'\A(?:[^"]|"[^"]*")*?(?:[,}\]]|[{\[]\s*")|\\.*".*[,}\]]'
_QUOTE, _PUNCTUATION = rb'"', rb'[",}\]]'
# Markup's members and endings start with one of these, unless the grammar allows only a few tokens anyway.
_MARKUP = rb"[<\xf4]"
# In a dialect: from inside each kind of string, and from outside any.
_MARKER, _FROM_SINGLE_QUOTES, _FROM_DOUBLE_QUOTES = rb"\xf4", rb"'.*[,)}\]]", rb'".*[,)}\]]'
_BRACKETS = rb"[,(){}\[\]]"
_FEW = 200
# Up to this many parses, a state is judged by its outline's crossings.
FEW_PARSES = 10
_NEVER = 1 << 30
PATTERNS: tuple[bytes, ...] = (_FROM_STRING, _FROM_OUTSIDE, _QUOTE, _PUNCTUATION, _MARKUP)
PATTERNS += (_MARKER, _FROM_SINGLE_QUOTES, _FROM_DOUBLE_QUOTES, _BRACKETS)

Outline = tuple[Head, Stack]


class _Trace(Ledger):
    """The events since the parse with the outline `origin`."""

    __slots__ = ("_next", "events", "origin")

    def __init__(self, origin: Outline, events: tuple[object, ...] = ()) -> None:
        self.origin, self.events = origin, events
        self._next: dict[object, _Trace] = {}

    def after(self, event: object) -> Ledger:
        return self._next.get(event) or self._next.setdefault(event, _Trace(self.origin, (*self.events, event)))


class Way(NamedTuple):
    """One reading of a token: the parse that it starts from, its events, and the entries whose name it stops in."""

    origin: Outline
    events: tuple[object, ...]
    entries: int


class Crossing(NamedTuple):
    """Tokens that are allowed if one of these ways is open."""

    ways: frozenset[Way]
    tokens: list[int]


class OrderGuard:
    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary, traits: Traits) -> None:
        self.recognizer, self.vocabulary = recognizer, vocabulary
        self.has_markup, self.has_dialect = traits.has_markup, traits.has_dialect
        self._whole_names: dict[Roster, set[int]] = {}

    def crossings(self, state: ParseState, mask: bytes) -> list[Crossing]:
        """`mask` is the relaxed grammar's. The result holds for every state with the same outline."""
        outlines = self._outlines(state)
        parses = [Parse(head, stack, _Trace((head, stack)), None) for head, stack in outlines]
        groups, in_names = self._to_try(outlines, mask)
        found: dict[frozenset[Way], list[int]] = {}
        if all([type(head) is Prefix for head, _ in outlines]):
            for token, ways in in_names.items():
                found.setdefault(frozenset(ways), []).append(token)
        else:
            groups += [[token] for token in in_names]
        deadline = current_arena().deadline
        for group in groups:
            deadline.check()
            after = self.recognizer.after(parses, self.vocabulary.tokens[group[0]], remember=False)
            found.setdefault(frozenset(map(_way, after)), []).extend(group)
        current_arena().other_bytes += sum([300 + 8 * len(group) for group in found.values()])
        return [Crossing(ways, group) for ways, group in found.items()]

    def forbidden(self, state: ParseState, mask: bytes) -> list[int]:
        """The tokens of the crossings that are `closed`, found without them."""
        groups, in_names = self._to_try(self._outlines(state), mask)
        parses = {Parse(head, stack, ledger, None) for head, stack, ledger, _ in state if ledger.is_live}
        found = []
        for group in [*groups, *([token] for token in in_names)]:
            current_arena().deadline.check()
            if not self.recognizer.takes(parses, self.vocabulary.tokens[group[0]]):
                found += group
        return found

    def closed(self, state: ParseState, crossings: list[Crossing]) -> tuple[int, ...]:
        """The numbers of the crossings that this state's ledgers leave no way through."""
        ledgers: dict[Outline, list[Ledger]] = {}
        for parse in state:
            if parse.ledger.is_live:
                ledgers.setdefault(self.recognizer.outline(parse), []).append(parse.ledger)

        def is_open(ways: frozenset[Way]) -> bool:
            for origin, events, entries in ways:
                for ledger in ledgers.get(origin, ()):
                    for event in events:
                        ledger = ledger.after(event)
                    if ledger.admits(entries) if entries else ledger.is_live:
                        return True
            return False

        return tuple([number for number, (ways, _) in enumerate(crossings) if not is_open(ways)])

    def _outlines(self, state: ParseState) -> set[Outline]:
        outline = self.recognizer.outline
        return {outline(parse) for parse in state if parse.head is not None and parse.ledger is not DEAD}

    def _to_try(self, outlines: set[Outline], mask: bytes) -> tuple[list[list[int]], dict[int, list[Way]]]:
        """Groups of tokens that a ledger may have a say in, and the tokens that stay inside a name, if it has one."""
        heads = {head for head, _ in outlines}
        rosters = {roster for head, stack in outlines for roster in _rosters_ahead(head, stack)}
        least = 0 if rosters else min([_least_before_event(head, stack) for head, stack in outlines], default=_NEVER)
        if least >= self.vocabulary.longest:
            return [], {}
        if rosters and not any([roster.takes_any_key for roster in rosters]):
            return self._suspects(heads, mask, True, least), self._inside_names(outlines)
        # A free key can start in any way, so only a token that finishes a name can go wrong there.
        finishing = [[token] for token in self._finishing_names(rosters, heads) if allows(mask, token)]
        return self._suspects(heads, mask, False, least) + finishing, {}

    def _suspects(self, heads: set[Head], mask: bytes, is_closed: bool, least: int) -> list[list[int]]:
        """Groups of tokens that have the same ways. Only one longer than `least` can matter."""
        vocabulary, least = self.vocabulary, least if least > 2 else 0
        singles: Sequence[int] = ()
        if self.has_markup:
            singles = tokens.allowed(mask).tolist()
            singles = singles if len(singles) <= _FEW else tokens.allowed_matching(vocabulary, _MARKUP, mask, least)
        if self.has_dialect:
            patterns = set(map(_dialect_s_crossings, heads))
            singles = list(
                {*singles, *(t for p in patterns for t in tokens.allowed_matching(vocabulary, p, mask, least))}
            )
            if patterns <= {_MARKER, _FROM_SINGLE_QUOTES}:
                return [[token] for token in singles]
        # All parses are inside a string or all outside. A literal does not tell which, but few tokens follow one.
        modes = {is_in_string(head) for head in heads if type(head) is not bytes}
        if len(modes) != 1:
            return [[token] for token in {*singles, *tokens.allowed_matching(vocabulary, _PUNCTUATION, mask, least)}]
        if in_string := modes.pop():
            pattern = _QUOTE if is_closed else _FROM_STRING
        else:
            pattern = _PUNCTUATION if is_closed else _FROM_OUTSIDE
        any_text = all(map(is_in_free_string, heads)) or (len(heads) == 1 and Prefix not in map(type, heads))
        return [*([token] for token in singles), *tokens.alike(vocabulary, pattern, mask, least, in_string, any_text)]

    def _inside_names(self, outlines: Iterable[Outline]) -> dict[int, list[Way]]:
        """The tokens that go on with a name and do not finish it."""
        found: dict[int, list[Way]] = {}
        for origin in outlines:
            if type(prefix := origin[0]) is Prefix and prefix.length:
                entries: dict[bytes, int] = {}
                for rest, entry in prefix.rests():
                    for piece in [rest[:end] for end in range(1, min(len(rest), self.vocabulary.longest + 1))]:
                        if piece in self.vocabulary.ids and b'"' not in piece:
                            entries[piece] = entries.get(piece, 0) | 1 << entry
                for piece, among in entries.items():
                    for token in self.vocabulary.ids[piece]:
                        found.setdefault(token, []).append(Way(origin, (), among))
        return found

    def _finishing_names(self, rosters: set[Roster], heads: set[Head]) -> set[int]:
        """The tokens that finish a name, whether or not they also begin it."""
        rests = [rest for head in heads if type(head) is Prefix and head.length for rest, _ in head.rests()]
        found = {token for rest in rests for token in tokens.finishing_key(self.vocabulary, rest)}
        starts = tokens.by_quoted_start(self.vocabulary)
        for roster in rosters:
            if roster not in self._whole_names:
                spelled = [spelling for entry in roster.entries for spelling in entry.spellings]
                holders = {t for name in spelled for text, t in starts.get(name[:2], ()) if text.startswith(name)}
                self._whole_names[roster] = holders
            found |= self._whole_names[roster]
        return found


def _dialect_s_crossings(head: Head) -> bytes:
    """A pattern for the tokens that can get from this head to the punctuation of Gemma's or Python's arguments."""
    rest = (shortest(head) if isinstance(head, Node) else head if isinstance(head, bytes) else None) or b""
    if rest.endswith((b"'", b'"')):
        return _FROM_SINGLE_QUOTES if rest.endswith(b"'") else _FROM_DOUBLE_QUOTES
    return _MARKER if rest[-4:-3] == b"\xf4" else _BRACKETS


def _rosters_ahead(head: Head, stack: Stack) -> list[Roster]:
    """The rosters in whose names the parse is, or from which only its head parts it."""
    if type(head) is Prefix:
        return [head.roster]
    if stack.node is None:
        return [roster for below in stack.below for roster in _rosters_ahead(head, below)]
    return [stack.node.roster] if type(stack.node) is Stage and stack.node.is_before_name else []


def _least_before_event(head: Head, stack: Stack) -> int:
    """A lower bound on the bytes that must come before a ledger has a say, where no names are ahead."""
    least = head.least if isinstance(head, Node) else len(head) if isinstance(head, bytes) else 0
    while (node := stack.node) is not None and (node.regular or type(node) is Lexeme):
        least, stack = least + node.least, stack.below[0]
    return _NEVER if stack is BOTTOM else least


def _way(parse: Parse) -> Way:
    assert isinstance(parse.ledger, _Trace)
    return Way(parse.ledger.origin, parse.ledger.events, parse.head.entries if type(parse.head) is Prefix else 0)
