"""Puts a mask together by following the remainders of all tokens from terminal to terminal."""

from typing import Final, final

from ..bitmasks import Mask
from ..language.arena import current_arena
from ..language.derivatives import BIT, first_bytes
from ..language.nodes import Node, text
from ..memory import Cached
from ..plan import Traits
from ..recognizer.clamping import clamped
from ..recognizer.names import Prefix
from ..recognizer.objects import ObjectState
from ..recognizer.parses import LexerState, ParseState, Stack, Start
from ..recognizer.recognizer import Recognizer
from ..recognizer.scarcity import has_many_values, is_scarce
from ..recognizer.scopes import END_MEMBER, START_MEMBER
from .literals import spell
from .splits import Remainders, Split, SplitTable, TokenSet, token_set
from .tables import TokenTables, united
from .terminals import has_text, is_free_key, is_light, literals

# How a token may depend on what an output has seen, from the least to the most involved. It may end, or leave scarce:
# a member that was being written before it; one that it begins; or one that it begins after ending another or has only
# committed the output to.
NO_RISK: Final = 0
OPEN_MEMBER: Final = 1
NEW_MEMBER: Final = 2
LATER_MEMBER: Final = 3
ANY_RISK: Final = 4
# How far a token has come past the end of a member.
_ENDED_NONE: Final = 0
_ENDED_ONE: Final = 1
_PAST_COMMA: Final = 2

_QUOTE: Final = BIT[ord('"')]
_COMMA: Final = BIT[ord(",")]
# Past this many nodes of the trie, a literal is walked as any other terminal is, and the result is shared.
_MANY_NODES: Final = 2000
# Up to this many names, it is quicker to spell them again than to keep the result.
_FEW_NAMES: Final = 8
# More tokens than this are written into a base of their own.
_MOST_ADDED: Final = 48
# Up to this many exits from terminals, to take one twice costs less than to look for that.
_FEW_EXITS: Final = 24
_NOT_SHARED: Final = SplitTable()


@final
class Assembly(Cached):
    """The `mask` of a simplified parse state, before the repeat guard and without the stop tokens."""

    __slots__ = ("has_two_members", "mask", "state", "suspects")

    def __init__(self, state: ParseState, mask: Mask, *, has_two_members: bool = False) -> None:
        self.state, self.mask = state, mask
        # Whether a token may repeat a member though nothing has been seen before it.
        self.has_two_members = has_two_members
        # A memo of the repeat guard.
        self.suspects: object = None


@final
class _Passage:
    """How tokens go through some names: those inside, each with the set of its entries, and those that leave."""

    __slots__ = ("beyond", "entry_sets", "left_entries", "tokens")

    def __init__(self, tokens: list[int], entry_sets: list[int]) -> None:
        self.tokens, self.entry_sets = tokens, entry_sets
        self.beyond: list[Remainders] = []
        self.left_entries: list[int] = []


@final
class MaskUnion:
    """A mask in the making, of the tokens that have a way through with a risk below `limit`."""

    __slots__ = ("added", "exits", "has_two_members", "left", "limit", "own", "shared")

    def __init__(self, limit: int = ANY_RISK) -> None:
        self.limit = limit
        self.shared: list[TokenSet] = []
        self.own: list[TokenSet] = []
        self.added: list[int] = []
        # How often tokens have left a terminal and, once that is often, in which ways.
        self.exits = 0
        self.left: set[object] = set()
        self.has_two_members = False

    def add(self, tokens: TokenSet) -> None:
        if tokens.is_shared:
            if tokens.mask or tokens.tokens:
                self.shared.append(tokens)
        elif tokens.mask:
            self.own.append(tokens)
        else:
            self.added += tokens.tokens

    def token_set(self, tables: TokenTables) -> TokenSet:
        sets = list({*self.shared, *self.own})
        if len(sets) == 1 and not self.added:
            return sets[0]
        if any(each.mask for each in sets):
            return TokenSet([], united(tables.nothing, [*sets, TokenSet(self.added)]))
        return token_set(list({token for each in sets for token in each.tokens}.union(self.added)), tables.trie)

    def mask(self, tables: TokenTables) -> Mask:
        base = tables.union(self.shared)
        if self.own or len(self.added) > _MOST_ADDED:
            return Mask(united(base, [*self.own, TokenSet(self.added)]))
        return Mask(base, tuple(self.added))


class Assembler:
    """For one plan. Call it inside the plan's arena, with simplified states."""

    def __init__(self, recognizer: Recognizer, tables: TokenTables, traits: Traits) -> None:
        self.recognizer, self.tables, self._can_run_out = recognizer, tables, traits.can_run_out
        self._shared: dict[Node, SplitTable] = recognizer.tables.new(owns_values=False)
        self._own: dict[object, list[Split]] = recognizer.tables.new()
        self._passages: dict[object, _Passage] = recognizer.tables.new()

    def assembled(self, state: ParseState) -> Assembly:
        """The tokens that one of the parses takes."""
        union = self._union(state, ANY_RISK)
        return Assembly(state, union.mask(self.tables), has_two_members=union.has_two_members)

    def safer_than(self, state: ParseState, risk: int) -> Mask:
        """Those that one of the parses takes without running this risk, or a more involved one."""
        return self._union(state, risk).mask(self.tables)

    def _union(self, state: ParseState, limit: int) -> MaskUnion:
        union = MaskUnion(limit)
        for parse in state:
            self._enter(union, parse.lexer_state, parse.stack, parse.objects, self.tables.whole, 0, _ENDED_NONE)
        return union

    def _enter(
        self,
        union: MaskUnion,
        state: LexerState,
        stack: Stack,
        objects: ObjectState,
        tokens: Remainders,
        begun: int,
        ended: int,
    ) -> None:
        """Take the tokens through one terminal and on. They have `begun` that many members which are still open."""
        if state is None:
            return
        is_safe = union.limit == ANY_RISK or self._risk_inside(stack, objects, begun, ended) < union.limit
        if isinstance(state, Prefix):
            passage = self._through_names(state, tokens)
            for index, token in enumerate(passage.tokens):
                if is_safe and objects.allowed & passage.entry_sets[index]:
                    union.added.append(token)
            for index, entry in enumerate(passage.left_entries):
                if (moved := self.recognizer.objects.after(objects, entry)) is not None:
                    below = self.recognizer.after_name(state.names.group, entry, stack)
                    self._leave(union, below, moved, passage.beyond[index], begun, ended)
        elif isinstance(state, bytes) and tokens.count <= _MANY_NODES:
            spelled = spell([state], 0, 1, 0, tokens)
            if is_safe:
                union.added += spelled.tokens
            if spelled.ends and (beyond := self.tables.remainders(tokens.trie, spelled.ends[0])) is not None:
                self._leave(union, stack, objects, beyond, begun, ended)
        else:
            terminal = text(state) if isinstance(state, bytes) else state
            for split in self.splits(terminal, tokens):
                union.add(split.inside if is_safe else self.tables.plentiful(split, self._clamped(terminal), tokens))
                if split.beyond is not None:
                    self._leave(union, stack, objects, split.beyond, begun, ended)

    def _leave(
        self, union: MaskUnion, stack: Stack, objects: ObjectState, tokens: Remainders, begun: int, ended: int
    ) -> None:
        """Hand what is left of the tokens at a terminal's end to each terminal that can come next."""
        if takes_all := union.limit == ANY_RISK:
            union.add(tokens.ended)
            if not tokens.next_bytes:
                return
        union.exits += 1
        if union.exits > _FEW_EXITS:
            if (key := (stack, objects, tokens, begun, ended)) in union.left:
                return
            union.left.add(key)
            if not len(union.left) % 64:
                current_arena().deadline.check()
        for start in self.recognizer.starts(stack):
            goes_on = start.first_bytes & tokens.next_bytes != 0
            if (takes_all and not goes_on) or (
                moved := self.recognizer.objects.after_all(objects, start.object_events)
            ) is None:
                continue
            now_begun, now_ended, risk = begun, ended, NO_RISK
            for event in start.scope_events:
                if event is START_MEMBER:
                    now_begun += 1
                    union.has_two_members = union.has_two_members or now_ended == _PAST_COMMA
                elif event is END_MEMBER:
                    risk = max(risk, _risk(now_begun, now_ended))
                    now_begun, now_ended = max(0, now_begun - 1), max(now_ended, _ENDED_ONE)
            if risk >= union.limit:
                continue
            if not takes_all and _risk_before(start, moved, now_begun, now_ended) < union.limit:
                union.add(tokens.ended)
            if goes_on:
                if now_ended and start.first_bytes & _COMMA:
                    now_ended, union.has_two_members = _PAST_COMMA, union.has_two_members or self._can_run_out
                self._enter(union, start.lexer_state, start.stack, moved, tokens, now_begun, now_ended)

    def _risk_inside(self, stack: Stack, objects: ObjectState, begun: int, ended: int) -> int:
        """That of a token which stops inside the terminal above the stack, with few values left in it."""
        for start in self.recognizer.starts(stack):
            moved = self.recognizer.objects.after_all(objects, start.object_events)
            if moved is None or (isinstance(names := start.lexer_state, Prefix) and not moved.allowed & names.entries):
                continue
            if START_MEMBER not in start.scope_events or not _risk_before(start, moved, 0, _ENDED_NONE):
                return _risk(begun, ended) if is_scarce(stack, objects) else NO_RISK
        return LATER_MEMBER

    def splits(self, terminal: Node, tokens: Remainders) -> list[Split]:
        if (
            terminal.boolean
            and first_bytes(terminal) != _QUOTE
            and tokens.count <= _MANY_NODES
            and is_free_key(terminal)
        ):
            # The rest of a key is seldom met twice.
            return [self._through_free_key(terminal, tokens)]
        if (table := self._shared.get(terminal)) is None:
            is_own = is_free_key(terminal) or literals(terminal) is not None or not is_light(self._clamped(terminal))
            table = self._shared[terminal] = _NOT_SHARED if is_own else self.tables.table_of(self._clamped(terminal))
        if table is not _NOT_SHARED:
            return table.splits.get(tokens) or self.tables.shared_splits(table, self._clamped(terminal), tokens)
        key: object = terminal, tokens
        if (splits := self._own.get(key)) is None:
            splits = self._own[key] = self._own_splits(terminal, tokens)
        return splits

    def _clamped(self, terminal: Node) -> Node:
        return clamped(terminal, self.recognizer.longest_token)

    def _own_splits(self, terminal: Node, tokens: Remainders) -> list[Split]:
        if tokens.count <= _MANY_NODES and is_free_key(terminal):
            return [self._through_free_key(terminal, tokens)]
        if tokens.count <= _MANY_NODES and (texts := literals(terminal)) is not None:
            spelled = spell(texts, 0, len(texts), 0, tokens)
            ends = [node for nodes in spelled.ends.values() for node in nodes]
            return [Split(token_set(spelled.tokens, tokens.trie), self.tables.remainders(tokens.trie, ends))]
        return self.tables.splits(self._clamped(terminal), tokens)

    def _through_names(self, prefix: Prefix, tokens: Remainders) -> _Passage:
        is_kept, names = prefix.high - prefix.low > _FEW_NAMES, prefix.names
        if is_kept and (known := self._passages.get((prefix, tokens))) is not None:
            return known
        spelled = spell(names.spellings, prefix.low, prefix.high, prefix.length, tokens)
        passage = _Passage(
            spelled.tokens, [names.entry_set(low, spelled.highs[n]) for n, low in enumerate(spelled.lows)]
        )
        for index, nodes in spelled.ends.items():
            if (beyond := self.tables.remainders(tokens.trie, nodes)) is not None:
                passage.beyond.append(beyond)
                passage.left_entries.append(names.entries[index])
        if is_kept:
            self._passages[prefix, tokens] = passage
        return passage

    def _through_free_key(self, key: Node, tokens: Remainders) -> Split:
        """A key that is unfinished can always become a new one, so only its endings have to be checked."""
        split, found = self.splits(key.parts[0], tokens)[0], list[bytes]()
        assert split.endings is not None
        by_first_byte, without = split.endings.by_first_byte, split.endings.without
        for names in key.parts[1:]:
            wanted = first_bytes(names)
            while wanted:
                byte = wanted.bit_length() - 1
                wanted ^= BIT[byte]
                if (endings := by_first_byte.get(byte)) is not None:
                    found += [ending for ending in endings if has_text(names, ending)]
        if not found:
            return split
        if (named := tuple(found)) not in without:
            others = [
                nodes for endings in by_first_byte.values() for text, nodes in endings.items() if text not in named
            ]
            without[named] = Split(
                split.inside, self.tables.remainders(tokens.trie, [n for each in others for n in each])
            )
        return without[named]


def _risk(begun: int, ended: int) -> int:
    """That of a token which ends its innermost open member, or leaves it scarce."""
    return OPEN_MEMBER if not begun else LATER_MEMBER if ended else NEW_MEMBER


def _risk_before(start: Start, objects: ObjectState, begun: int, ended: int) -> int:
    """That of a token which stops just before this terminal."""
    if not start.stack.is_in_member or has_many_values(start.lexer_state) or not is_scarce(start.stack, objects):
        return NO_RISK
    return LATER_MEMBER if START_MEMBER in start.scope_events else _risk(begun, ended)
