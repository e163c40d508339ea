"""Steps a parse state through bytes.

This is top-down parsing of all alternatives at once, as in GLL (Scott and Johnstone, 2010), with Brzozowski
derivatives inside terminals. The grammar must not be left-recursive. Call it inside the plan's arena.
"""

from collections.abc import Iterable

from ..errors import EngineError
from ..language.arena import current_arena
from ..language.automata import is_empty, is_finite
from ..language.derivatives import after, derive, holds
from ..language.nodes import EMPTY, EPSILON, Both, Member, Node, Repeat, Rule, Scope, Seq, Text
from ..language.roster import Roster
from .branches import Branch
from .horizon import near
from .ledgers import DEAD, END, MORE, Accounts, Ledger
from .memory import END_MEMBER, END_SCOPE, START_MEMBER, Memories, Memory
from .merging import Merger
from .names import Prefix
from .parses import BOTTOM, Head, Parse, ParseState, Stack, Stage, Start
from .stacks import Stacks
from .strings import takes_any_text

# A state that grows past this many parses is merged.
_FEW_PARSES = 8
_MOST_EXPANSIONS = 200_000
# An expression to enter with the stack below it or, without one, a stack to return to; then the events so far.
_Todo = tuple[Node | None, Stack, tuple[object, ...], tuple[Node, ...]]


class Stages:
    """The three stages of one roster, and its members as the recognizer enters them."""

    def __init__(self, roster: Roster) -> None:
        self.opened, self.before_member = Stage(roster, True), Stage(roster, True)
        self.after_member = Stage(roster, False)
        self.names = Prefix.root(roster)
        self.unnamed = [(number, entry.body) for number, entry in enumerate(roster.entries) if not entry.spellings]


def _may_take(head: Head, byte: int) -> bool:
    """By what is known without any work."""
    if type(head) is bytes:
        return head[0] == byte
    return head is not None and (type(head) is Prefix or head.next.get(byte) is not EMPTY)  # type: ignore[union-attr]


def _without_dead_end(head: Node) -> Node:
    """`EMPTY` for a free key that could only end as one of the names which it must not be."""
    excludes_names = type(head) is Both and head.split < len(head.parts) and is_finite(head.parts[-1])
    return EMPTY if excludes_names and not takes_any_text(head) and is_empty(head) else head


def _takers(parses: Iterable[Parse], byte: int) -> list[Parse]:
    return [parse for parse in parses if _may_take(parse.head, byte)]


class Recognizer:
    """`horizon` is the length of the longest token."""

    def __init__(self, root: Node, horizon: int) -> None:
        self.root, self.horizon = root, horizon
        self.stacks, self.accounts, self.memories = Stacks(horizon), Accounts(), Memories()
        self._merger = Merger(self.stacks, self.accounts, self.memories)
        self._stages: dict[Roster, Stages] = {}

    def clear(self) -> None:
        """Forget what has been cached. States that are still in use stay valid."""
        self.stacks.clear()
        self.accounts.clear()
        self.memories.clear()
        for roster, stages in self._stages.items():
            stages.names = Prefix.root(roster)

    def start(self) -> ParseState:
        return frozenset(self._following(self.stacks.pushed(self.root, BOTTOM), self.accounts.outside, None, True))

    def after(self, parses: Iterable[Parse], data: bytes, remember: bool = True) -> ParseState:
        """Without `remember`, repeats go unnoticed. The result is empty if no parse takes the data."""
        takers = _takers(parses, data[0])
        out = self._stepped(takers, data, remember)
        return frozenset(self._merger.merged(out) if len(out) > _FEW_PARSES and len(out) > len(takers) else out)

    def within_terminal(self, parses: Iterable[Parse], data: bytes) -> Parse | None:
        """The one parse that takes `data`, moved on, if that all goes into its terminal. It alone decides `after`."""
        takers = _takers(parses, data[0])
        if len(takers) != 1:
            return None
        head, stack, ledger, memory = takers[0]
        if not isinstance(head, Node) or head.boolean or (memory is not None and memory.is_writing):
            return None
        head = head.next.get(data[0]) or derive(head, data[0])
        for byte in data[1:]:
            if head.nullable:
                return None
            head = head.next.get(byte) or derive(head, byte)
        return Parse(head, stack, ledger, memory)

    def outline(self, parse: Parse) -> tuple[Head, Stack]:
        """Equal for parses that take the same tokens, but for their ledgers and memories."""
        head, stack, _, _ = parse
        if isinstance(head, Node):
            head = near(head, self.horizon, is_last=stack is BOTTOM)
        return head, stack.outline or stack

    def stages(self, roster: Roster) -> Stages:
        return self._stages.get(roster) or self._stages.setdefault(roster, Stages(roster))

    def starts(self, stack: Stack) -> tuple[Start, ...]:
        """The terminals that can come next."""
        if stack.starts is None:
            stack.starts = self._starts(stack)
        return stack.starts

    def after_name(self, roster: Roster, entry: int, stack: Stack) -> Stack:
        """What follows the entry's name, given what follows the member."""
        return self.stacks.pushed(roster.punctuation.colon, self.stacks.pushed(roster.entries[entry].body, stack))

    def _stepped(self, parses: list[Parse], data: bytes, remember: bool) -> list[Parse]:
        out: list[Parse] = []
        size, pending = len(data), [(parse, 0) for parse in parses]
        entered: set[tuple[Stack, Ledger, Memory | None, int]] = set()
        queued: set[tuple[Parse, int]] = set()
        for (head, stack, ledger, memory), start in pending:
            # Where the terminal can end, with the stack and the ledger there.
            ends: list[tuple[int, Stack, Ledger]] = []
            if type(head) is bytes:
                if data.startswith(head, start):
                    ends.append((start + len(head), stack, ledger))
                    head = None
                else:
                    head = head[size - start :] if head.startswith(data[start:]) else None
            elif type(head) is Prefix:
                head = self._through_names(head, stack, ledger, data, start, ends)
            elif isinstance(head, Node):
                # An intersection is followed by its first part, and worked out only where that could end.
                lead = head.parts[0] if (is_both := type(head) is Both) else head
                for index in range(start, size):
                    lead = lead.next.get(data[index]) or derive(lead, data[index])
                    if lead is EMPTY:
                        break
                    if lead.nullable and (not is_both or holds(head, data[start : index + 1])):
                        ends.append((index + 1, stack, ledger))
                head = _without_dead_end(after(head, data[start:])) if is_both and lead is not EMPTY else lead
                head = None if head is EMPTY else (head.data or None) if type(head) is Text else head
            writing = memory if memory is not None and memory.is_writing else None
            if head is not None:
                out.append(Parse(head, stack, ledger, writing.written(data[start:]) if writing else memory))
            for end, stack, ledger in ends:
                way = stack, ledger, writing.written(data[start:end]) if writing else memory, end
                if way not in entered:
                    entered.add(way)
                    if end == size:
                        out += self._following(stack, ledger, way[2], remember)
                    else:
                        fresh = [(p, end) for p in self._following(stack, ledger, way[2], remember, data[end])]
                        if len(pending) > _FEW_PARSES:
                            current_arena().deadline.check()
                            fresh = [each for each in fresh if each not in queued]
                            queued.update(fresh)
                        pending += fresh
        return out

    def _through_names(
        self, head: Prefix, stack: Stack, ledger: Ledger, data: bytes, start: int, ends: list[tuple[int, Stack, Ledger]]
    ) -> Prefix | None:
        roster = head.roster
        for index in range(start, len(data)):
            if (longer := head.after(data[index])) is None:
                return None
            head = longer
            for entry in head.whole:
                if (moved := ledger.after(entry)) is not DEAD:
                    ends.append((index + 1, self.after_name(roster, entry, stack), moved))
        return head if ledger.admits(head.entries) else None

    def _following(
        self, stack: Stack, ledger: Ledger, memory: Memory | None, remember: bool, byte: int | None = None
    ) -> list[Parse]:
        """The parses at the start of each terminal that can come next, less those that plainly cannot take `byte`."""
        parses = []
        for head, below, ledger_events, memory_events in stack.starts or self.starts(stack):
            if byte is not None and not _may_take(head, byte):
                continue
            moved, remembered = ledger, memory
            for event in ledger_events:
                moved = moved.after(event)
            if moved is DEAD or (type(head) is Prefix and not moved.admits(head.entries)):
                continue
            if memory_events and remember:
                remembered, is_repeat = self.memories.after(memory, memory_events)
                if is_repeat:
                    continue
            parses.append(Parse(head, below, moved, remembered))
        return parses

    def _starts(self, top: Stack) -> tuple[Start, ...]:
        starts: list[Start] = []
        pending: list[_Todo] = [(None, top, (), ())]
        visited = set()
        while pending:
            node, below, moves, marks = todo = pending.pop()
            if node is None:
                if todo in visited:
                    continue
                visited.add(todo)
                if len(visited) > _MOST_EXPANSIONS:
                    raise EngineError("the output can go on in too many ways")
                if below is BOTTOM:
                    starts.append(Start(None, BOTTOM, moves, marks))
                pending += [(below.node, stack, moves, marks) for stack in below.below]
            elif node.regular:
                if node is not EPSILON and node is not EMPTY:
                    starts.append(Start(node.data if type(node) is Text else node, below, moves, marks))
                if node.nullable:
                    pending.append((None, below, moves, marks))
            elif type(node) is Seq:
                for part in node.parts[:0:-1]:
                    below = self.stacks.pushed(part, below)
                pending.append((node.parts[0], below, moves, marks))
            elif type(node) is Rule:
                pending.append((node.body, below, moves, marks))
            elif type(node) is Repeat:
                pending.append((node.parts[0], self.stacks.pushed(node.after_one(), below), moves, marks))
                if not node.low:
                    pending.append((None, below, moves, marks))
            elif type(node) is Scope:
                pending.append((node.parts[0], self.stacks.pushed(END_SCOPE, below), moves, (*marks, node)))
            elif type(node) is Member:
                pending.append((node.parts[0], self.stacks.pushed(END_MEMBER, below), moves, (*marks, START_MEMBER)))
            elif type(node) is Roster:
                opened = self.stacks.pushed(self.stages(node).opened, below)
                pending.append((node.punctuation.opening, opened, (*moves, node), marks))
            elif type(node) is Stage:
                pending += self._from_stage(node, todo, starts)
            elif type(node) is Branch:
                pending.append((None, below, (*moves, node), (*marks, node)))
            elif node.parts:
                pending += [(part, below, moves, marks) for part in node.parts]
            else:
                pending.append((None, below, moves, (*marks, node)))
        current_arena().other_bytes += 50 + 100 * len(starts)
        return tuple(starts)

    def _from_stage(self, stage: Stage, todo: _Todo, starts: list[Start]) -> list[_Todo]:
        """What to enter next. The prefix tree of names is a terminal, and goes into `starts`."""
        _, below, moves, marks = todo
        stages, punctuation = self.stages(stage.roster), stage.roster.punctuation
        if stage is stages.before_member:
            below = self.stacks.pushed(stages.after_member, below)
            starts += [Start(stages.names, below, moves, marks)] if stages.names.entries else []
            return [(body, below, (*moves, number), marks) for number, body in stages.unnamed]
        is_first = stage is stages.opened
        lead = punctuation.lead if is_first else punctuation.comma
        more = moves if lead is EPSILON else (*moves, MORE)
        return [
            (punctuation.empty_closing if is_first else punctuation.closing, below, (*moves, END), marks),
            (lead, self.stacks.pushed(stages.before_member, below), more, marks),
        ]
