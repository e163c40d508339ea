"""A regex as an automaton, for what algebra cannot do: look-behind, assertions in loops, order of preference.

A state is the threads that a backtracking matcher would try, in its order. Each owes the rest of the text to the
look-aheads that it has passed. The `context` tracks every look-behind over the text so far.
"""

from collections.abc import Callable, Iterator

from ...language import charset
from ...language.automata import Automaton, TooComplexError, intersect, is_empty, reachable
from ...language.charset import CharSet
from ...language.derivatives import after, heads
from ...language.nodes import ANYTHING, EMPTY, EPSILON, Node, and_, chars, seq
from ...limits import MOST_LOOK_AROUND_STATES, MOST_LOOK_BEHIND_CONTEXTS
from .syntax import Choice, Class, Concat, End, Look, Loop, Start, Syntax, UnsupportedError

Context = tuple[Node, ...]
# What is left to match, as a linked list of (syntax, repetitions done, the rest). None when the match is over.
Todo = tuple[Syntax, int, "Todo"] | None
Thread = tuple[Todo, Node]
State = tuple[tuple[Thread, ...], Context]

ANY_TEXT = Loop((Class(members=charset.ALL),))
_ENDED_EARLIER: Todo = (Concat(), 0, None)


class Simulation:
    def __init__(self, tree: Syntax, language: Callable[[Syntax], Node]) -> None:
        self.tree = tree
        self.behinds = [node for node in tree.descendants() if isinstance(node, Look) and node.behind]
        for look in self.behinds:
            if any(isinstance(n, End) or (isinstance(n, Look) and not n.behind) for n in look.descendants()):
                raise UnsupportedError("a look-ahead or \\b inside a look-behind is not supported", look.offset)
        trackers = [language(Concat((ANY_TEXT, *look.parts))) for look in self.behinds]
        self.start: Context = (*dict.fromkeys(trackers), EPSILON)
        self.slot = {look: self.start.index(tracker) for look, tracker in zip(self.behinds, trackers, strict=True)}
        self.aheads: dict[tuple[Syntax, Context], Node] = {}

    def whole_texts(self, tree: Syntax, context: Context) -> Node:
        """The texts that some path through `tree` matches."""

        def unordered(state: State) -> tuple[frozenset[Thread], Context]:
            return frozenset(thread for thread in state[0] if thread[0] is not _ENDED_EARLIER), state[1]

        return Automaton.explore(
            unordered(self._closed([((tree, 0, None), ANYTHING)], context, ordered=False)),
            lambda state: [(m, unordered(s)) for m, s in self._steps((tuple(state[0]), state[1]), ordered=False)],
            lambda state: any(todo is None and owed.nullable for todo, owed in state[0]),
            MOST_LOOK_AROUND_STATES,
        ).expression()

    def preferred_texts(self, context: Context, following: Node) -> Node:
        """The texts that `re.match` takes whole with any of `following` after them."""

        def is_final(state: State) -> bool:
            unsettled = following
            for todo, owed in state[0]:
                if todo is _ENDED_EARLIER and not is_empty(and_([unsettled, owed])):
                    return False
                if todo is None:
                    unsettled = intersect([unsettled], [owed])
            return unsettled is EMPTY

        return self._texts_by_preference(context, is_final)

    def possible_texts(self, context: Context) -> Node:
        """The texts that `re.match` takes whole with some text after them."""

        def is_final(state: State) -> bool:
            earlier = [owed for todo, owed in state[0] if todo is _ENDED_EARLIER]
            return any(todo is None and not is_empty(and_([owed], earlier)) for todo, owed in state[0])

        return self._texts_by_preference(context, is_final)

    def _texts_by_preference(self, context: Context, is_final: Callable[[State], bool]) -> Node:
        start = self._closed([((self.tree, 0, None), ANYTHING)], context, ordered=True)
        return Automaton.explore(
            start, lambda state: self._steps(state, ordered=True), is_final, MOST_LOOK_AROUND_STATES
        ).expression()

    def contexts_after(self, previous: CharSet) -> set[Context]:
        """Every context at the start of the text, or after a text that ends in one of `previous`."""

        def steps(context: Context) -> Iterator[tuple[int, Context]]:
            for members in charset.partition(frozenset([charset.ALL, previous]).union(*map(heads, context))):
                point = members[0][0]
                yield point, tuple(after(tracker, chr(point).encode()) for tracker in context)

        moves = [move for _, row in reachable(self.start, steps, MOST_LOOK_BEHIND_CONTEXTS) for move in row]
        return {self.start, *(context for point, context in moves if charset.contains(previous, point))}

    def _steps(self, state: State, *, ordered: bool) -> Iterator[tuple[CharSet, State]]:
        threads, context = state
        wanted = {todo[0].members for todo, _ in threads if todo and isinstance(todo[0], Class)}
        splits = frozenset(wanted).union(*map(heads, context), *(heads(owed) for _, owed in threads))
        for members in charset.partition(splits):
            point = members[0][0]
            data, moved = chr(point).encode(), []
            for todo, owed in threads:
                if todo is None or todo is _ENDED_EARLIER:
                    moved.append((_ENDED_EARLIER, after(owed, data)))
                elif isinstance(todo[0], Class) and charset.contains(todo[0].members, point):
                    moved.append((todo[2], after(owed, data)))
            following = self._closed(moved, tuple(after(tracker, data) for tracker in context), ordered=ordered)
            if following[0]:
                yield members, following

    def _closed(self, threads: list[Thread], context: Context, *, ordered: bool) -> State:
        """Run each thread, in order, up to its next character."""
        waiting: list[Thread] = []
        seen: set[Thread] = set()
        pending = threads[::-1]
        while pending:
            todo, owed = thread = pending.pop()
            if owed is EMPTY or thread in seen:
                continue
            seen.add(thread)
            if len(seen) > 20 * MOST_LOOK_AROUND_STATES:
                raise TooComplexError
            if todo is None or todo is _ENDED_EARLIER or isinstance(todo[0], Class):
                waiting.append(thread)
                if ordered and owed is ANYTHING and (todo is None or todo is _ENDED_EARLIER):
                    break
            else:
                pending += self._options(todo, owed, context)[::-1]
        while waiting and waiting[-1][0] is _ENDED_EARLIER:
            waiting.pop()
        return tuple(waiting), context

    def _options(self, todo: tuple[Syntax, int, Todo], owed: Node, context: Context) -> list[Thread]:
        node, done, rest = todo
        if isinstance(node, Choice):
            return [((part, 0, rest), owed) for part in node.parts]
        if isinstance(node, Loop):
            counted = done + 1 if node.high is not None else min(done + 1, node.low)
            again: list[Thread] = [] if done == node.high else [((node.parts[0], 0, (node, counted, rest)), owed)]
            leave: list[Thread] = [(rest, owed)] if done >= node.low else []
            return leave + again if node.lazy else again + leave
        if isinstance(node, Start):
            return [(rest, owed)] if context[-1].nullable else []
        if isinstance(node, End):
            return [(rest, and_([owed, EPSILON]))]
        if isinstance(node, Look):
            if node.behind:
                return [(rest, owed)] if context[self.slot[node]].nullable != node.negated else []
            ahead = self._ahead(node, context)
            return [(rest, and_([owed], [ahead]) if node.negated else and_([owed, ahead]))]
        if done == len(node.parts):
            return [(rest, owed)]
        return [((node.parts[done], 0, (node, done + 1, rest)), owed)]

    def _ahead(self, look: Look, context: Context) -> Node:
        body = look.parts[0]
        if isinstance(body, Class):
            return seq(chars(body.members), ANYTHING)
        if (look, context) not in self.aheads:
            self.aheads[look, context] = self.whole_texts(Concat((body, ANY_TEXT)), context)
        return self.aheads[look, context]
