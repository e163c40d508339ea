"""An unordered group: members that each come at most once, in an order too free for any small grammar.

Keys in any order take a grammar with a rule for every subset of them. So engines get the group's `body`, a relaxed
grammar with any member any number of times, and the recognizer keeps count of what is used and what is owed.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, final

from .demands import Demands, Progress
from .nodes import EMPTY, Node, alt, interned, known, lexeme, repeat, rule, seq, words


class Punctuation(NamedTuple):
    """`opening lead MEMBER (comma MEMBER)* closing`, or `opening empty_closing`. Each is a lexeme or `EPSILON`."""

    opening: Node
    lead: Node
    comma: Node
    colon: Node
    closing: Node
    empty_closing: Node


class Entry(NamedTuple):
    """One kind of member: one of the `spellings` of a name, a colon and the `body`, or else the body alone.

    The body is a rule, a lexeme or `EPSILON`. It is `EMPTY` if the member cannot be written.
    """

    spellings: tuple[bytes, ...]
    body: Node


@final
class UnorderedGroup(Node):
    """The `entries` that may stand within its `punctuation`, and the `demands` on which of them do."""

    __slots__ = ("_body", "demands", "entries", "punctuation")

    def __init__(self, punctuation: Punctuation, entries: tuple[Entry, ...], demands: Demands) -> None:
        least = punctuation.opening.least + punctuation.empty_closing.least
        Node.__init__(self, (*punctuation, *[entry.body for entry in entries]), least, regular=False)
        self.punctuation, self.entries, self.demands = punctuation, entries, demands
        self._body: Node | None = None

    @property
    def body(self) -> Node:
        """Names with the same body share one prefix tree, which is one terminal for the engine."""
        if self._body is None:
            opening, lead, comma, colon, closing, empty_closing = self.punctuation
            names: dict[Node, list[str]] = {}
            for spellings, body in self.entries:
                if spellings:
                    names.setdefault(body, []).extend(map(bytes.decode, spellings))
            named = [seq(lexeme(words(group)), colon, body) for body, group in names.items()]
            any_member = rule(alt(*named, *(body for spellings, body in self.entries if not spellings)))
            members = seq(lead, any_member, repeat(seq(comma, any_member)), closing)
            self._body = seq(opening, alt(members, empty_closing))
        return self._body

    def children(self) -> tuple[Node, ...]:
        return (self.body,)

    def rebuilt(self, parts: list[Node]) -> Node:
        split = len(self.punctuation)
        entries = [Entry(entry.spellings, body) for entry, body in zip(self.entries, parts[split:], strict=True)]
        return unordered_group(Punctuation(*parts[:split]), entries, self.demands)

    def start(self, is_usable: Callable[[Node], bool] | None = None) -> Progress:
        usable = 0
        for number, entry in enumerate(self.entries):
            if entry.body is not EMPTY and (is_usable is None or is_usable(entry.body)):
                usable |= 1 << number
        return Progress(usable)

    def first_completion(self, is_usable: Callable[[Node], bool] | None = None) -> list[int] | None:
        """Entries with usable bodies that make up a whole object."""
        start, demands = self.start(is_usable), self.demands
        lacking = demands.required & ~start.open & ~sum(key for key in demands.variants if key & start.open)
        return None if lacking else demands.completion(start)

    def short_text(self, text_of: Callable[[Node], bytes | None]) -> bytes | None:
        """A whole object, given a short text for each part that has one."""
        owed = self.first_completion(lambda body: text_of(body) is not None)
        if owed is None or None in map(text_of, self.punctuation):
            return None
        return (text_of(self.punctuation.opening) or b"") + self.rest_text(owed, text_of, is_empty=True)

    def rest_text(self, owed: list[int], text_of: Callable[[Node], bytes | None], *, is_empty: bool) -> bytes:
        """These members and the closing, for an object that `is_empty` so far or not."""
        _, lead, comma, _, closing, empty_closing = (text_of(part) or b"" for part in self.punctuation)
        if not owed:
            return empty_closing if is_empty else closing
        return (lead if is_empty else comma) + comma.join([self.member_text(n, text_of) for n in owed]) + closing

    def member_text(self, number: int, text_of: Callable[[Node], bytes | None]) -> bytes:
        spellings, body = self.entries[number]
        name = spellings[0] + (text_of(self.punctuation.colon) or b"") if spellings else b""
        return name + (text_of(body) or b"")


def unordered_group(punctuation: Punctuation, entries: Iterable[Entry], demands: Demands) -> Node:
    """`EMPTY` if the demands cannot be met. Raises `TooComplexError` if that is unknown."""
    key = UnorderedGroup, punctuation, (listed := tuple(entries)), demands.key
    node = known(key) or interned(key, UnorderedGroup(punctuation, listed, demands))
    assert isinstance(node, UnorderedGroup)
    if EMPTY in punctuation or node.first_completion() is None:
        return EMPTY
    return node if node.demands.allowed(node.start()) else seq(punctuation.opening, punctuation.empty_closing)
