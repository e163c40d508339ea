"""Steps a parse state through bytes.

This is top-down parsing of all alternatives at once, as in GLL (Scott and Johnstone, 2010), with Brzozowski
derivatives inside terminals. The grammar must not be left-recursive. Call it inside the plan's arena.
"""

from typing import Final, final

from ..errors import EngineError
from ..language.arena import current_arena
from ..language.automata import is_empty
from ..language.derivatives import BIT, after, derive, holds
from ..language.nodes import EMPTY, EPSILON, And, Member, Node, Repeat, Rule, Scope, Seq, Text
from ..language.unordered import UnorderedGroup
from ..limits import MOST_EXPANSIONS
from ..memory import Tables, footprint
from .branches import Branch
from .clamping import clamped, clamped_at_end
from .merging import Merger
from .names import Names, Prefix
from .objects import END, MORE, ObjectEvent, ObjectState, ObjectStates
from .parses import BOTTOM, LexerState, Parse, ParseState, Stack, Stage, Start, next_bytes
from .scopes import END_MEMBER, END_SCOPE, REPEAT, START_MEMBER, OpenScopes, after_events
from .sorted_texts import first_from
from .stacks import Stacks
from .strings import takes_any_text

# A state that grows past this many parses is merged.
_FEW_PARSES: Final = 8


@final
class Stages:
    """The three stages of one unordered group, and its members as the recognizer enters them."""

    def __init__(self, group: UnorderedGroup) -> None:
        self.opened, self.before_member, self.after_member = Stage(group), Stage(group), Stage(group)
        self.names = Names(group)
        self.unnamed = [number for number, entry in enumerate(group.entries) if not entry.spellings]


@final
class _Way:
    """A way to the next terminals: a `node` to enter above the stack or, without one, a stack to return to."""

    __slots__ = ("node", "object_events", "scope_events", "stack")

    def __init__(
        self, node: Node | None, stack: Stack, object_events: tuple[ObjectEvent, ...], scope_events: tuple[Node, ...]
    ) -> None:
        self.node, self.stack, self.object_events, self.scope_events = node, stack, object_events, scope_events

    def on_to(self, node: Node | None, stack: Stack) -> "_Way":
        return _Way(node, stack, self.object_events, self.scope_events)

    def with_object_event(self, event: ObjectEvent) -> "_Way":
        self.object_events += (event,)
        return self

    def with_scope_event(self, event: Node) -> "_Way":
        self.scope_events += (event,)
        return self


@final
class _Step:
    """One call of `after`: the parses that have taken all the `data`, and those still to go on from some offset."""

    __slots__ = ("data", "done", "offsets", "pending", "queued", "remember")

    def __init__(self, data: bytes, pending: list[Parse], *, remember: bool) -> None:
        self.data, self.pending, self.remember = data, pending, remember
        self.offsets = [0] * len(pending)
        self.done: list[Parse] = []
        self.queued: set[tuple[Parse, int]] | None = None

    def add(self, parse: Parse, offset: int) -> None:
        if offset == len(self.data):
            self.done.append(parse)
            return
        if len(self.pending) > _FEW_PARSES:
            current_arena().deadline.check()
            self.queued = self.queued or set()
            if (parse, offset) in self.queued:
                return
            self.queued.add((parse, offset))
        self.pending.append(parse)
        self.offsets.append(offset)


class Recognizer:
    """For one plan. What it caches is in `tables`, and states stay valid when those are emptied."""

    def __init__(self, root: Node, longest_token: int, tables: Tables) -> None:
        self.root, self.longest_token, self.tables = root, longest_token, tables
        self.stacks, self.objects = Stacks(longest_token, tables), ObjectStates(tables)
        # A memo of `search.can_finish`.
        self.ways_out: dict[ParseState, bytes] = tables.new()
        self._merger = Merger(self.stacks, self.objects, tables)
        self._prefixes: dict[object, Prefix] = tables.new()
        self._stages: dict[UnorderedGroup, Stages] = {}

    def start(self) -> ParseState:
        step = _Step(b"", [], remember=True)
        self._go_on(step, 0, self.stacks.pushed(self.root, BOTTOM), self.objects.outside, None)
        return frozenset(step.done)

    def after(self, state: ParseState, data: bytes, *, remember: bool = True) -> ParseState:
        """The state after the data, which is empty if no parse takes it. Without `remember`, repeats go unnoticed."""
        first = BIT[data[0]]
        step = _Step(data, [parse for parse in state if next_bytes(parse.lexer_state) & first], remember=remember)
        takers, index = len(step.pending), 0
        while index < len(step.pending):
            self._take(step, step.pending[index], step.offsets[index])
            index += 1
        following = frozenset(step.done)
        return frozenset(self._merger.merged(following)) if len(following) > max(_FEW_PARSES, takers) else following

    def simplified(self, parse: Parse) -> Parse:
        """The parse without its scopes, and without the counts that no token can reach."""
        lexer_state, stack = parse.lexer_state, parse.stack
        if isinstance(lexer_state, Node):
            near = clamped(lexer_state, self.longest_token)
            lexer_state = clamped_at_end(near) if stack is BOTTOM else near
        if lexer_state is parse.lexer_state and stack.clamped is None and parse.scopes is None:
            return parse
        return Parse(lexer_state, stack.clamped or stack, parse.objects, None)

    def stages(self, group: UnorderedGroup) -> Stages:
        if (stages := self._stages.get(group)) is None:
            stages = self._stages[group] = Stages(group)
            self.tables.grown += footprint(stages.names)
        return stages

    def starts(self, stack: Stack) -> list[Start]:
        """The terminals that can come next."""
        if (starts := stack.starts) is None:
            starts = stack.starts = self._starts(stack)
        return starts

    def after_name(self, group: UnorderedGroup, entry: int, stack: Stack) -> Stack:
        """What follows the entry's name, given what follows the member."""
        return self.stacks.pushed(group.punctuation.colon, self.stacks.pushed(group.entries[entry].body, stack))

    def _take(self, step: _Step, parse: Parse, start: int) -> None:
        """Take one parse to the end of the data, and go on from wherever its terminal can end."""
        data, lexer_state = step.data, parse.lexer_state
        rest: LexerState = None
        if isinstance(lexer_state, bytes):
            if data[start : start + len(lexer_state)] == lexer_state:
                self._end(step, parse, start, start + len(lexer_state))
            elif lexer_state.startswith(data[start:]):
                rest = lexer_state[len(data) - start :]
        elif isinstance(lexer_state, Prefix):
            rest = self._through_names(step, parse, lexer_state, start)
        elif lexer_state is not None:
            node = self._through_terminal(step, parse, lexer_state, start)
            rest = None if node is EMPTY else (node.data or None) if type(node) is Text else node
        if rest is not None:
            scopes = None if parse.scopes is None else parse.scopes.written(data[start:])
            step.done.append(Parse(rest, parse.stack, parse.objects, scopes))

    def _through_terminal(self, step: _Step, parse: Parse, terminal: Node, start: int) -> Node:
        # An intersection is followed by its first part, and worked out only where that could end.
        data, is_and = step.data, type(terminal) is And
        lead = terminal.parts[0] if is_and else terminal
        if type(lead) is Seq and type(last := lead.parts[-1]) is Text and last.data[-1] not in data:
            return _without_dead_end(after(terminal, data[start:]))
        for index in range(start, len(data)):
            if (lead := derive(lead, data[index])) is EMPTY:
                return EMPTY
            if lead.nullable and (not is_and or holds(terminal, data[start : index + 1])):
                self._end(step, parse, start, index + 1)
        return _without_dead_end(after(terminal, data[start:])) if is_and else lead

    def _through_names(self, step: _Step, parse: Parse, prefix: Prefix, start: int) -> Prefix | None:
        names, low, high, length = prefix.names, prefix.low, prefix.high, prefix.length
        spellings, data = names.spellings, step.data
        for index in range(start, len(data)):
            low = first_from(spellings, low, high, length, data[index])
            high, length = first_from(spellings, low, high, length, data[index] + 1), length + 1
            while low < high and len(spellings[low]) == length:
                entry, low = names.entries[low], low + 1
                if (objects := self.objects.after(parse.objects, entry)) is not None:
                    scopes = None if parse.scopes is None else parse.scopes.written(data[start : index + 1])
                    self._go_on(step, index + 1, self.after_name(names.group, entry, parse.stack), objects, scopes)
            if low == high:
                return None
        longer = self._prefix(names, low, high, length)
        return longer if longer.entries & parse.objects.allowed else None

    def _prefix(self, names: Names, low: int, high: int, length: int) -> Prefix:
        key: object = names, low, length
        if (prefix := self._prefixes.get(key)) is None:
            prefix = self._prefixes[key] = Prefix(names, low, high, length)
        return prefix

    def _end(self, step: _Step, parse: Parse, start: int, end: int) -> None:
        scopes = None if parse.scopes is None else parse.scopes.written(step.data[start:end])
        self._go_on(step, end, parse.stack, parse.objects, scopes)

    def _go_on(self, step: _Step, offset: int, stack: Stack, objects: ObjectState, scopes: OpenScopes | None) -> None:
        """Begin each terminal that can come next, but for those that plainly cannot take the next byte."""
        wanted = BIT[step.data[offset]] if offset < len(step.data) else 0
        for start in self.starts(stack):
            if wanted and not start.first_bytes & wanted:
                continue
            moved, lexer_state = self.objects.after_all(objects, start.object_events), start.lexer_state
            if moved is None or (isinstance(lexer_state, Prefix) and not moved.allowed & lexer_state.entries):
                continue
            remembered = after_events(scopes, start.scope_events) if step.remember else scopes
            if remembered is not REPEAT:
                step.add(Parse(lexer_state, start.stack, moved, remembered), offset)

    def _starts(self, top: Stack) -> list[Start]:
        starts: list[Start] = []
        pending, stacks = [_Way(None, top, (), ())], self.stacks
        visited: set[object] = set()
        while pending:
            way = pending.pop()
            node, below = way.node, way.stack
            if node is None:
                key: object = below, way.object_events, way.scope_events
                if key in visited:
                    continue
                visited.add(key)
                if len(visited) > MOST_EXPANSIONS:
                    raise EngineError("the output can go on in too many ways")
                if below is BOTTOM:
                    starts.append(Start(None, BOTTOM, way.object_events, way.scope_events))
                for stack in below.below:
                    pending.append(way.on_to(below.node, stack))
            elif node.regular:
                if node is not EPSILON and node is not EMPTY:
                    starts.append(
                        Start(node.data if type(node) is Text else node, below, way.object_events, way.scope_events)
                    )
                if node.nullable:
                    pending.append(way.on_to(None, below))
            elif type(node) is Seq:
                for index in range(len(node.parts) - 1, 0, -1):
                    below = stacks.pushed(node.parts[index], below)
                pending.append(way.on_to(node.parts[0], below))
            elif type(node) is Rule:
                pending.append(way.on_to(node.body, below))
            elif type(node) is Repeat:
                pending.append(way.on_to(node.parts[0], stacks.pushed(node.after(1), below)))
                if not node.low:
                    pending.append(way.on_to(None, below))
            elif type(node) is Scope:
                pending.append(way.on_to(node.parts[0], stacks.pushed(END_SCOPE, below)).with_scope_event(node))
            elif type(node) is Member:
                pending.append(
                    way.on_to(node.parts[0], stacks.pushed(END_MEMBER, below)).with_scope_event(START_MEMBER)
                )
            elif type(node) is UnorderedGroup:
                opened = stacks.pushed(self.stages(node).opened, below)
                pending.append(way.on_to(node.punctuation.opening, opened).with_object_event(node))
            elif type(node) is Stage:
                pending += self._from_stage(node, way, starts)
            elif type(node) is Branch:
                pending.append(way.on_to(None, below).with_object_event(node).with_scope_event(node))
            elif node.parts:
                for part in node.parts:
                    pending.append(way.on_to(part, below))
            else:
                pending.append(way.on_to(None, below).with_scope_event(node))
        return starts

    def _from_stage(self, stage: Stage, way: _Way, starts: list[Start]) -> list[_Way]:
        """What to enter next. The names are one terminal, which goes into `starts`."""
        group = stage.group
        stages, punctuation = self.stages(group), group.punctuation
        if stage is stages.before_member:
            below = self.stacks.pushed(stages.after_member, way.stack)
            if count := len(stages.names.spellings):
                starts.append(
                    Start(self._prefix(stages.names, 0, count, 0), below, way.object_events, way.scope_events)
                )
            return [way.on_to(group.entries[number].body, below).with_object_event(number) for number in stages.unnamed]
        is_first = stage is stages.opened
        lead = punctuation.lead if is_first else punctuation.comma
        more = way.on_to(lead, self.stacks.pushed(stages.before_member, way.stack))
        closing = way.on_to(punctuation.empty_closing if is_first else punctuation.closing, way.stack)
        return [closing.with_object_event(END), more if lead is EPSILON else more.with_object_event(MORE)]


def _without_dead_end(rest: Node) -> Node:
    """`EMPTY` for a free key that could only end as one of the names which it must not be."""
    excludes_names = type(rest) is And and rest.split < len(rest.parts) and rest.parts[-1].finite
    return EMPTY if excludes_names and not takes_any_text(rest) and is_empty(rest) else rest
