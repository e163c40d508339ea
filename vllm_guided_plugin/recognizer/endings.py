"""The nearest valid ending of an output."""

import math
from typing import NamedTuple

from ..language.arena import current_arena
from ..language.automata import shortest
from ..language.demands import entries_in
from ..language.nodes import Node, Repeat
from ..language.rules import shortest_texts
from ..vocabulary import Vocabulary
from .branches import Branch
from .grammars import GrammarRecognizer
from .ledgers import Account, Ledger
from .names import Name, Prefix
from .parses import BOTTOM, Parse, ParseState, Stack, Stage, is_complete
from .recognizer import Recognizer
from .search import search

_Point = tuple[Stack, Ledger]
_LINK_BYTES = 256
_CHECKED_AT_ONCE, _MOST_VERDICTS = 8, 500


class _Ending(NamedTuple):
    """A text as a chain of links, so that the endings of a deep stack's levels share most of it."""

    front: bytes
    rest: "_Ending | None"
    length: int

    def preceded_by(self, text: bytes) -> "_Ending":
        if len(self.front) < _LINK_BYTES:
            return _Ending(text + self.front, self.rest, len(text) + self.length)
        return _Ending(text, self, len(text) + self.length)

    def whole(self) -> bytes:
        links = [self]
        while (rest := links[-1].rest) is not None:
            links.append(rest)
        return b"".join([link.front for link in links])


_ENDED = _Ending(b"", None, 0)


class Endings:
    """Each stack's ending is that of its top and then that of the rest. Only a repeat in it calls for a search."""

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary) -> None:
        self.recognizer, self.vocabulary = recognizer, vocabulary
        self.texts = shortest_texts(recognizer.root)
        self._endings: dict[_Point, _Ending | None] = {}
        self._verdicts: dict[tuple[ParseState, bytes], bool] = {}

    def clear(self) -> None:
        self._endings, self._verdicts = {}, {}

    def unguarded(self, state: ParseState) -> bytes | None:
        """An ending that may repeat a member."""
        candidates = [text for parse in state if (text := self._of_parse(parse)) is not None]
        return min(candidates, key=lambda text: (len(text), text), default=None)

    def text(self, state: ParseState) -> bytes | None:
        best = self.unguarded(state)
        if not best or self._completes(state, best):
            return best
        if isinstance(self.recognizer, GrammarRecognizer):
            # Two of its terminals have run together.
            return None
        return search(self.recognizer, state, lambda p: p.head is None, lambda p: 2 * len(self._of_parse(p) or b""))

    def _completes(self, state: ParseState, text: bytes) -> bool:
        """Piece by piece, counted from the end: the endings after different tokens soon run together."""
        passed = []
        while text and (state, text) not in self._verdicts:
            passed.append((state, text))
            cut = len(text) % _CHECKED_AT_ONCE or _CHECKED_AT_ONCE
            state, text = self.recognizer.after(state, text[:cut]), text[cut:]
        verdict = self._verdicts[state, text] if text else is_complete(state)
        if len(self._verdicts) > _MOST_VERDICTS:
            self._verdicts = {}
        self._verdicts.update(dict.fromkeys(passed[:_MOST_VERDICTS], verdict))
        return verdict

    def _of_parse(self, parse: Parse) -> bytes | None:
        head, stack, ledger, _ = parse
        if type(head) is Prefix:
            colon, entries = self._of_node(head.roster.punctuation.colon), head.roster.entries
            rests = [Name(rest + colon + self._of_node(entries[entry].body), entry) for rest, entry in head.rests()]
            return self._through_member(rests, stack, ledger)
        rest = shortest(head) if isinstance(head, Node) else head if isinstance(head, bytes) else b""
        later = self._of_stack(stack, ledger)
        return None if rest is None or later is None else rest + later

    def _through_member(self, members: list[Name], stack: Stack, ledger: Ledger) -> bytes | None:
        """By way of one of these members: one that is owed anyway, or else the shortest."""
        assert isinstance(ledger, Account) and ledger.standing is not None
        allowed, owed = ledger.standing.allowed, set(ledger.standing.owed or ())
        choices = [member for member in members if allowed >> member.entry & 1]
        if not choices:
            return None
        text, entry = min(choices, key=lambda m: (m.entry if m.entry in owed else math.inf, len(m.spelling)))
        later = self._of_stack(stack, ledger.after(entry))
        return None if later is None else text + later

    def _of_stack(self, top: Stack, ledger: Ledger) -> bytes | None:
        # Not by recursion, since stacks can be deep.
        pending, endings = [(top, ledger)], self._endings
        while (top, ledger) not in endings:
            text, below = self._step(*pending[-1])
            if missing := [point for point in below if point not in endings]:
                pending += missing
                continue
            rests = [rest for point in below if (rest := endings[point]) is not None] if below else [_ENDED]
            nearest = min(rests, key=lambda rest: rest.length, default=None)
            found = endings[pending.pop()] = None if text is None or nearest is None else nearest.preceded_by(text)
            current_arena().other_bytes += 300 + (len(found.front) if found else 0)
        return None if (ending := endings[top, ledger]) is None else ending.whole()

    def _step(self, stack: Stack, ledger: Ledger) -> tuple[bytes | None, list[_Point]]:
        """The text that finishes the top of a stack, and where that leaves the output."""
        node = stack.node
        if type(node) is Branch:
            return b"", [(stack.below[0], ledger.after(node))]
        if stack is BOTTOM or type(node) is not Stage:
            return self._of_node(node), [(below, ledger) for below in stack.below]
        assert isinstance(ledger, Account) and ledger.standing is not None
        roster, stages, owed = node.roster, self.recognizer.stages(node.roster), ledger.standing.owed
        first = b""
        if node is stages.before_member:
            allowed = list(entries_in(ledger.standing.allowed))
            if owed is None or not allowed:
                return None, []
            entry = owed[0] if owed else min(allowed, key=lambda n: len(roster.member_text(n, self._of_node)))
            moved = ledger.after(entry)
            first = roster.member_text(entry, self._of_node)
            owed = moved.standing.owed if isinstance(moved, Account) and moved.standing else None
        if owed is None:
            return None, []
        return first + roster.rest_text(owed, node is stages.opened, self._of_node), [(stack.below[0], ledger.outer)]

    def _of_node(self, node: Node | None) -> bytes:
        """A stack also holds what is left of repeats, and nodes that were interned anew since the start."""
        if node is None:
            return b""
        if node in self.texts:
            return self.texts[node] or b""
        if type(node) is Repeat and not node.regular:
            return self._of_node(node.parts[0]) * node.low
        return (shortest(node) if node.regular else b"".join(map(self._of_node, node.parts))) or b""
