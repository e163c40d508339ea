"""The nearest valid ending of an output, in tokens."""

from ..language.automata import shortest
from ..language.nodes import Node, Repeat, walk
from ..language.rules import shortest_texts
from ..vocabulary import Vocabulary
from .memory import REPEATED
from .search import search
from .threads import BOTTOM, Cursor, Frame, Thread, Threads, is_complete


class Endings:
    def __init__(self, cursor: Cursor, vocabulary: Vocabulary) -> None:
        self.cursor, self.vocabulary = cursor, vocabulary
        self._texts = shortest_texts(cursor.root)
        self._frames: dict[Frame, bytes] = {BOTTOM: b""}
        self._tokens: dict[bytes, list[int] | None] = {}
        longest = max(len(self._texts.get(node) or b"") + node.least for node in walk(cursor.root))
        # One token can move the ending away by no more: it opens a few values at most, each with a shortest text.
        self.reach = 8 * longest + 64

    def forget(self) -> None:
        self._frames, self._tokens = {BOTTOM: b""}, {}

    def text(self, threads: Threads) -> bytes | None:
        candidates = [text for thread in threads if (text := self._unguarded(thread)) is not None]
        best = min(candidates, key=lambda text: (len(text), text), default=None)
        if not best or is_complete(self.cursor.after(threads, best)):
            return best
        return search(self.cursor, threads, lambda t: t[0] is None, lambda t: 2 * len(self._unguarded(t) or b""))

    def tokens(self, threads: Threads) -> list[int] | None:
        if (text := self.text(threads)) is None:
            return None
        if text not in self._tokens:
            self._tokens[text] = self.vocabulary.fewest_tokens(text)
            self.cursor.tally.bytes += 200 + 10 * len(text)
        return self._tokens[text]

    def _unguarded(self, thread: Thread) -> bytes | None:
        head, frame, memory = thread
        rest = shortest(head) if isinstance(head, Node) else head or b""
        return None if rest is None or memory is REPEATED else rest + self._of_frame(frame)

    def _of_frame(self, top: Frame) -> bytes:
        pending = [top]
        while top not in self._frames:
            frame = pending[-1]
            if missing := [below for below in frame.below if below not in self._frames]:
                pending += missing
            else:
                rest = min((self._frames[below] for below in pending.pop().below), key=len)
                self._frames[frame] = self._of_node(frame.node) + rest
                self.cursor.tally.bytes += 150 + len(self._frames[frame])
        return self._frames[top]

    def _of_node(self, node: Node | None) -> bytes:
        """A stack also holds what is left of repeats, and nodes that were interned anew since the start."""
        if node is None:
            return b""
        if node in self._texts:
            return self._texts[node] or b""
        if type(node) is Repeat and not node.regular:
            return self._of_node(node.parts[0]) * node.low
        return (shortest(node) if node.regular else b"".join(map(self._of_node, node.parts))) or b""
