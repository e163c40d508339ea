"""The nearest valid ending of an output."""

from typing import final

from ..language.automata import shortest
from ..language.demands import entries_in
from ..language.nodes import Node, Repeat
from ..language.rules import shortest_texts
from ..vocabulary import Vocabulary
from .branches import Branch
from .grammars import GrammarRecognizer
from .names import Name, Prefix
from .objects import ObjectState
from .parses import BOTTOM, Parse, ParseState, Stack, Stage, is_complete
from .recognizer import Recognizer
from .search import search

_Point = tuple[Stack, ObjectState]
_LINK_BYTES = 256
_CHECKED_AT_ONCE, _MOST_VERDICTS = 8, 500


@final
class _Ending:
    """A text as a chain of links, so that the endings of a deep stack's levels share most of it."""

    __slots__ = ("front", "length", "rest")

    def __init__(self, front: bytes, rest: "_Ending | None", length: int) -> None:
        self.front, self.rest, self.length = front, rest, length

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
        self._endings: dict[_Point, _Ending | None] = recognizer.tables.new()
        self._verdicts: dict[tuple[ParseState, bytes], bool] = {}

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
        return search(
            self.recognizer, state, lambda p: p.lexer_state is None, lambda p: 2 * len(self._of_parse(p) or b"")
        )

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
        state = parse.lexer_state
        if isinstance(state, Prefix):
            return self._through_member(state, parse.stack, parse.objects)
        rest = shortest(state) if isinstance(state, Node) else state or b""
        later = self._of_stack(parse.stack, parse.objects)
        return None if rest is None or later is None else rest + later

    def _through_member(self, prefix: Prefix, stack: Stack, objects: ObjectState) -> bytes | None:
        """By way of one of these names: one that is owed anyway, or else the one with the shortest member."""
        group, owed = prefix.names.group, set(objects.owed() or ())
        colon, entries = self._of_node(group.punctuation.colon), group.entries
        allowed = [name for name in prefix.rests() if objects.allowed >> name.entry & 1]
        choices = [Name(rest + colon + self._of_node(entries[entry].body), entry) for rest, entry in allowed]
        if not choices:
            return None
        text, entry = min(choices, key=lambda m: (m.entry if m.entry in owed else len(entries), len(m.spelling)))
        moved = self.recognizer.objects.after(objects, entry)
        later = None if moved is None else self._of_stack(stack, moved)
        return None if later is None else text + later

    def _of_stack(self, top: Stack, objects: ObjectState) -> bytes | None:
        # Not by recursion, since stacks can be deep.
        pending, endings = [(top, objects)], self._endings
        while (top, objects) not in endings:
            text, below = self._step(pending[-1][0], pending[-1][1])
            if missing := [point for point in below if point not in endings]:
                pending += missing
                continue
            rests = [rest for point in below if (rest := endings[point]) is not None] if below else [_ENDED]
            nearest = min(rests, key=lambda rest: rest.length, default=None)
            endings[pending.pop()] = None if text is None or nearest is None else nearest.preceded_by(text)
        return None if (ending := endings[top, objects]) is None else ending.whole()

    def _step(self, stack: Stack, objects: ObjectState) -> tuple[bytes | None, list[_Point]]:
        """The text that finishes the top of a stack, and where that leaves the output."""
        node = stack.node
        if type(node) is Branch:
            return b"", [(stack.below[0], objects.branches[node.number])]
        if stack is BOTTOM or type(node) is not Stage:
            return self._of_node(node), [(below, objects) for below in stack.below]
        group, stages, owed, first = node.group, self.recognizer.stages(node.group), objects.owed(), b""
        if node is stages.before_member:
            allowed = list(entries_in(objects.allowed))
            if owed is None or not allowed:
                return None, []
            entry = owed[0] if owed else min(allowed, key=lambda n: len(group.member_text(n, self._of_node)))
            moved = self.recognizer.objects.after(objects, entry)
            first, owed = group.member_text(entry, self._of_node), None if moved is None else moved.owed()
        if owed is None or objects.outer is None:
            return None, []
        rest = group.rest_text(owed, self._of_node, is_empty=node is stages.opened)
        return first + rest, [(stack.below[0], objects.outer)]

    def _of_node(self, node: Node | None) -> bytes:
        """A stack also holds what is left of repeats, and nodes that were interned anew since the start."""
        if node is None:
            return b""
        if node in self.texts:
            return self.texts[node] or b""
        if type(node) is Repeat and not node.regular:
            return self._of_node(node.parts[0]) * node.low
        return (shortest(node) if node.regular else b"".join(map(self._of_node, node.parts))) or b""
