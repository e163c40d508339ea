"""`guided_finish: "close"`: near the end of its budget, an output may only go where it can still end in time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ..assembly.quotes import alternatives, common_start, verbatim_tokens
from ..assembly.terminals import without_greatest_length
from ..bitmasks import allows, from_flags, set_bits, to_flags
from ..language.arena import current_arena
from ..language.nodes import Node
from ..plan import Traits
from ..recognizer import tokens
from ..recognizer.destinations import NOWHERE, UNTRIED, Destinations
from ..recognizer.detours import longest_detour
from ..recognizer.endings import Endings
from ..recognizer.parses import Head, Parse, ParseState
from ..recognizer.recognizer import Recognizer
from ..vocabulary import TokenCounter, Vocabulary

_NEVER = 1 << 30
# The token being chosen, and the stop token.
_RESERVED = 2
# In a grammar, tokens go in thousands of ways. This many are tried, and the rest are taken for the longest detour.
_MOST_STEPS = 600


class _Costs(NamedTuple):
    """How many more tokens an output needs after a token of each group."""

    needed: npt.NDArray[np.int64]
    # The tokens that leave time enough, by which groups do not.
    masks: dict[bytes, bytes]


class _Groups(NamedTuple):
    """For one place: each token's group, by where it leads, with 0 for those that cannot come, and a token of each."""

    numbers: npt.NDArray[np.integer]
    examples: list[int]
    # The group of the tokens that were too many to try, and the most that one of them adds to an ending.
    untried: int | None
    detour: int
    # Where members cannot run out, the costs depend only on whether there are any so far.
    costs: dict[bool, _Costs]


class Closer:
    """Where a cheap bound does not show that there is time enough, it works out the ending after every token.

    That is done once for each place: a parse state without its memories, and without the greatest length of a string,
    which makes no ending longer.
    """

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary, traits: Traits, ending: frozenset[int]) -> None:
        self.recognizer, self.vocabulary, self.ending = recognizer, vocabulary, ending
        self.endings, self._counter = Endings(recognizer, vocabulary), TokenCounter(vocabulary)
        self._can_run_out, self._is_grammar = traits.can_run_out, traits.is_grammar
        # The planner's count is exact, and shows what unique items add to the bound.
        shortest = self.endings.unguarded(recognizer.start()) or b""
        added = (traits.fewest_tokens or 0) - self._counter.count(shortest)
        detour = longest_detour(recognizer.root, self.endings.texts, vocabulary, traits.is_grammar)
        self._margin = detour + max(0, added) + _RESERVED
        # Only level upon level of a recursive rule takes more bytes to end.
        self._longest_usual_ending = len(shortest) + self._margin
        self.clear()

    def clear(self) -> None:
        self._endings: dict[ParseState, bytes] = {}
        self._groups: dict[ParseState, _Groups] = {}
        self._destinations = Destinations(self.recognizer, self.vocabulary)
        self.endings.clear()

    def mask(self, state: ParseState, mask: bytes, budget: int, mask_at: Callable[[ParseState], bytes]) -> bytes:
        """Those of the mask's tokens after which the output can end within `budget`, or the mask itself if all can.

        `budget` counts the token being chosen. One is kept for the stop token where that is possible. `mask_at` gives
        the native mask at a place.
        """
        place = frozenset([Parse(self._unbounded(head), stack, ledger, None) for head, stack, ledger, _ in state])
        ending, spare = self._ending(place), budget - self._margin
        if len(ending) <= spare or (spare > 0 and self._counter.count(ending) <= spare):
            return mask
        if len(ending) > self._longest_usual_ending:
            return self._straight_out(state, mask, ending)
        groups = self._groups.get(place) or self._group(place, mask if self._is_grammar else mask_at(place))
        costs = self._costs(groups, state, mask)
        too_far = costs.needed + _RESERVED > budget
        if not too_far[1:].any():
            return mask
        if (in_time := costs.masks.get(key := too_far.tobytes())) is None:
            set_bits(flags := from_flags(~too_far.take(groups.numbers) & (groups.numbers > 0)), self.ending, True)
            in_time = costs.masks[key] = bytes(flags)
            current_arena().other_bytes += len(mask) * (not self._can_run_out)
        closing = np.frombuffer(mask, np.uint8) & np.frombuffer(in_time, np.uint8)
        if not closing.any():
            first = (self.vocabulary.fewest_tokens(self.endings.text(state) or b"") or [])[:1]
            set_bits(closing.data, [token for token in first if allows(mask, token)], True)
        return result if closing.any() and (result := closing.tobytes()) != mask else mask

    def _unbounded(self, head: Head) -> Head:
        if self._is_grammar or not isinstance(head, Node):
            return head
        if Closer not in head.memo:
            head.memo[Closer] = without_greatest_length(head)
        found: Node = head.memo[Closer]
        return found

    def _ending(self, place: ParseState) -> bytes:
        ending = self._endings.get(place)
        if ending is None:
            ending = self.endings.unguarded(place) or b""
            if len(ending) <= self._longest_usual_ending:
                self._endings[place] = ending
                current_arena().other_bytes += 400 + len(ending)
        return ending

    def _straight_out(self, state: ParseState, mask: bytes, ending: bytes) -> bytes:
        """Only the next token of the ending. It is too long to be checked anew for every token."""
        token = self._counter.first_token(ending)
        if token is None or not allows(mask, token):
            # It would repeat a member, or run into the last terminal.
            token = self._best_byte(state, mask)
        if token is None:
            return mask
        only = bytearray(len(mask))
        set_bits(only, [token], True)
        return mask if only == mask else bytes(only)

    def _best_byte(self, state: ParseState, mask: bytes) -> int | None:
        """The allowed token of one byte with the shortest ending, if possible one that spells no earlier member."""
        allowed, ranked = tokens.allowed(mask), []
        for token in set(allowed[self.vocabulary.lengths[allowed] == 1].tolist()) - self.ending:
            following = self.recognizer.after(state, self.vocabulary.tokens[token])
            if (ending := self.endings.unguarded(following)) is not None:
                may_repeat = any([parse.memory.at_risk() for parse in following if parse.memory])
                ranked.append((len(ending), may_repeat, token))
        return min(ranked)[-1] if ranked else None

    def _group(self, place: ParseState, mask: bytes) -> _Groups:
        allowed = tokens.allowed(mask)
        allowed = allowed[~np.isin(allowed, list(self.ending))]
        is_quoted, quoted_bytes = self._quoted(place)
        reached, is_tried = np.full(len(allowed), UNTRIED, np.int32), ~is_quoted[allowed]
        reached[is_tried] = self._destinations.of(place, allowed[is_tried], _MOST_STEPS)
        example = np.zeros(reached.max(initial=NOWHERE) + 1, np.int64)
        example[reached] = allowed
        present = np.flatnonzero(np.bincount(reached))
        by_destination = np.zeros(len(example), np.uint8 if len(present) < 255 else np.uint32)
        by_destination[present] = np.arange(1, len(present) + 1)
        numbers = np.zeros(len(self.vocabulary.tokens), by_destination.dtype)
        numbers[allowed] = by_destination[reached]
        untried = int(by_destination[UNTRIED]) if UNTRIED in present else None
        self._groups[place] = _Groups(numbers, example[present].tolist(), untried, quoted_bytes or self._margin, {})
        current_arena().other_bytes += numbers.nbytes + 1000
        return self._groups[place]

    def _costs(self, groups: _Groups, state: ParseState, mask: bytes) -> _Costs:
        has_seen = any([parse.memory is not None and parse.memory.has_seen for parse in state])
        if costs := groups.costs.get(has_seen):
            return costs
        examples = groups.examples
        if self._can_run_out:
            is_allowed = to_flags(mask, len(groups.numbers))
            examples = [
                token if is_allowed[token] else int(np.argmax(is_allowed & (groups.numbers == number)))
                for number, token in enumerate(examples, 1)
            ]
        state = frozenset(
            [
                Parse(
                    self._unbounded(head), stack, ledger, memory if self._can_run_out else memory and memory.emptied()
                )
                for head, stack, ledger, memory in state
            ]
        )
        data, after = self.vocabulary.tokens, self.recognizer.after
        needed = [0, *(self._needed(after(state, data[t]), has_seen) if data[t] else _NEVER for t in examples)]
        if groups.untried is not None:
            needed[groups.untried] = self._needed(state, has_seen) + groups.detour
        costs = _Costs(np.array(needed), {})
        if not self._can_run_out:
            groups.costs[has_seen] = costs
        return costs

    def _quoted(self, state: ParseState) -> tuple[npt.NDArray[np.bool_], int]:
        """The tokens that go on with a common excerpt, too many to try, and the most that one adds to an ending."""
        flags, added = np.zeros(len(self.vocabulary.tokens), np.bool_), 0
        heads = [parse.head for parse in state if isinstance(parse.head, Node)]
        for excerpt in filter(None, [common_start(each) for head in heads for each in alternatives(head)]):
            flags |= verbatim_tokens(excerpt, self.vocabulary)
            added = max(added, excerpt.of.widest * max(excerpt.least, 1))
        return flags, added

    def _needed(self, state: ParseState, has_seen: bool) -> int:
        current_arena().deadline.check()
        ending = self.endings.text(state)
        if not ending:
            return _NEVER if ending is None else 0
        # Tokens that lead to one place are judged by one of them, and another may spell an earlier member. It takes a
        # token to differ from that, and two to put something into a member that was to be empty.
        is_writing = any([parse.memory is not None and parse.memory.is_writing for parse in state])
        more_members = (has_seen or is_writing) and b'"' in ending[1:]
        slack = 2 if self._can_run_out else (is_writing and has_seen) + 2 * more_members
        return self._counter.count(ending) + slack
