"""`guided_finish: "close"`: near the end of its budget, an output may only go where it can still end in time."""

from collections.abc import Callable
from typing import Any, Final, final

import numpy as np
import numpy.typing as npt

from ..bitmasks import Mask, allowed_tokens, from_flags, intersection, to_flags
from ..language.arena import current_arena
from ..language.nodes import Node
from ..masks.assembler import Assembly
from ..masks.destinations import NOWHERE, UNTRIED, Destinations
from ..masks.quotes import alternatives, common_start, verbatim_tokens
from ..masks.terminals import without_greatest_length
from ..memory import footprint
from ..plan import Traits
from ..recognizer.clamping import without_high_limits
from ..recognizer.detours import longest_detour
from ..recognizer.endings import Endings
from ..recognizer.parses import Parse, ParseState
from ..recognizer.recognizer import Recognizer
from ..recognizer.scopes import OpenScopes
from ..vocabulary import TokenCounter, Vocabulary

_NEVER: Final = 1 << 30
# The token being chosen, and the stop token.
_RESERVED: Final = 2


@final
class _Groups:
    """For one place: each token's group, by where it leads, with 0 for those that cannot come, and a token of each."""

    def __init__(self, numbers: npt.NDArray[np.integer], examples: list[int], untried: int | None, detour: int) -> None:
        self.numbers, self.examples = numbers, examples
        # The group of the tokens that were too many to try, and the most that one of them adds to an ending.
        self.untried, self.detour = untried, detour
        # How many more tokens an output needs after a token of each group. Where members cannot run out, that depends
        # only on whether there are any so far.
        self.needed: dict[bool, list[int]] = {}
        # The tokens that leave time enough, by which groups do.
        self.in_time: dict[tuple[bool, ...], bytes] = {}


@final
class Closer:
    """The masks of outputs that have a budget.

    Where a cheap bound does not show that there is time enough, it works out the ending after every token. That is done
    once for each place: a parse state without its scopes, and without the greatest length of a string and other high
    limits, which make no ending longer.
    """

    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary, traits: Traits, ending: list[int]) -> None:
        self.recognizer, self.vocabulary, self.ending = recognizer, vocabulary, ending
        self.endings, self._counter = Endings(recognizer, vocabulary), TokenCounter(vocabulary)
        self._can_run_out, self._is_grammar = traits.can_run_out, traits.is_grammar
        # The planner's count is exact, and shows what unique items add to the bound.
        shortest = self.endings.unguarded(recognizer.start()) or b""
        added = (traits.fewest_tokens or 0) - self._counter.count(shortest)
        detour = longest_detour(recognizer.root, self.endings.texts, vocabulary, is_grammar=traits.is_grammar)
        self._margin = detour + max(0, added) + _RESERVED
        # Only level upon level of a recursive rule takes more bytes to end.
        self._longest_usual_ending = len(shortest) + self._margin
        self._endings: dict[ParseState, bytes] = recognizer.tables.new()
        self._groups: dict[ParseState, _Groups] = {}
        self._destinations: Destinations | None = None

    def take_entries(self) -> list[dict[Any, Any]]:
        taken, self._groups, self._destinations = self._groups, {}, None
        return [taken]

    def mask(self, state: ParseState, mask: Mask, budget: int, assembly_at: Callable[[ParseState], Assembly]) -> Mask:
        """Those of the mask's tokens after which the output can end within `budget`, or the mask itself if all can.

        `budget` counts the token being chosen. One is kept for the stop token where that is possible.
        """
        place = frozenset([self._unbounded(parse, None) for parse in state])
        ending, spare = self._ending(place), budget - self._margin
        if len(ending) <= spare or (spare > 0 and self._counter.count(ending) <= spare):
            return mask
        if len(ending) > self._longest_usual_ending:
            return self._straight_out(state, mask, ending)
        groups = self._groups.get(place) or self._group(place, mask if self._is_grammar else assembly_at(place).mask)
        fits = tuple([needed + _RESERVED <= budget for needed in self._needed_by_group(groups, state, mask)])
        if all(fits):
            return mask
        if (in_time := groups.in_time.get(fits)) is None:
            in_time = Mask(from_flags(np.array([False, *fits]).take(groups.numbers)), tuple(self.ending)).dense()
            groups.in_time[fits] = in_time
            self.recognizer.tables.grown += footprint((fits, in_time))
        dense = mask.dense()
        if (closing := Mask(intersection(dense, in_time))).is_empty():
            first = (self.vocabulary.fewest_tokens(self.endings.text(state) or b"") or [])[:1]
            closing = closing.plus([token for token in first if mask.allows(token)])
        return mask if closing.is_empty() or closing.dense() == dense else closing

    def _unbounded(self, parse: Parse, scopes: OpenScopes | None) -> Parse:
        rest = parse.lexer_state
        if isinstance(rest, Node) and not self._is_grammar:
            if (wider := rest.memo.get(Closer)) is None:
                wider = rest.memo[Closer] = without_high_limits(without_greatest_length(rest))
            rest = wider
        return Parse(rest, parse.stack, parse.objects, scopes)

    def _ending(self, place: ParseState) -> bytes:
        if (ending := self._endings.get(place)) is None:
            ending = self.endings.unguarded(place) or b""
            if len(ending) <= self._longest_usual_ending:
                self._endings[place] = ending
        return ending

    def _straight_out(self, state: ParseState, mask: Mask, ending: bytes) -> Mask:
        """Only the next token of the ending. It is too long to be checked anew for every token."""
        token = self._counter.first_token(ending)
        if token is None or not mask.allows(token):
            # It would repeat a member, or run into the last terminal.
            token = self._best_byte(state, mask)
        if token is None:
            return mask
        only = Mask(bytes(len(mask.base)), (token,))
        return mask if only.dense() == mask.dense() else only

    def _best_byte(self, state: ParseState, mask: Mask) -> int | None:
        """The allowed token of one byte with the shortest ending, if possible one that spells no earlier member."""
        allowed, ranked = allowed_tokens(mask.dense()), []
        for token in set(allowed[self.vocabulary.lengths[allowed] == 1].tolist()).difference(self.ending):
            following = self.recognizer.after(state, self.vocabulary.tokens[token])
            if (ending := self.endings.unguarded(following)) is not None:
                may_repeat = any(parse.scopes is not None and parse.scopes.at_risk() for parse in following)
                ranked.append((len(ending), may_repeat, token))
        return min(ranked)[-1] if ranked else None

    def _group(self, place: ParseState, mask: Mask) -> _Groups:
        if self._destinations is None or self._destinations.is_full():
            self._destinations = Destinations(self.recognizer, self.vocabulary)
        allowed = allowed_tokens(mask.minus(self.ending).dense())
        is_quoted, quoted_bytes = self._quoted(place)
        if is_quoted is None:
            reached = self._destinations.of(place, allowed)
        else:
            reached, is_tried = np.full(len(allowed), UNTRIED, np.int16), ~is_quoted[allowed]
            reached[is_tried] = self._destinations.of(place, allowed[is_tried])
        example = np.full(int(reached.max(initial=NOWHERE)) + 1, -1, np.int64)
        example[reached] = allowed
        present = np.flatnonzero(example >= 0)
        by_destination = np.zeros(len(example), np.uint8 if len(present) < 255 else np.uint32)
        by_destination[present] = np.arange(1, len(present) + 1)
        numbers = np.zeros(len(self.vocabulary.tokens), by_destination.dtype)
        numbers[allowed] = by_destination.take(reached)
        untried = present.tolist().index(UNTRIED) if UNTRIED in present else None
        groups = self._groups[place] = _Groups(
            numbers, example[present].tolist(), untried, quoted_bytes or self._margin
        )
        self.recognizer.tables.grown += footprint(groups.examples) + numbers.nbytes
        return groups

    def _needed_by_group(self, groups: _Groups, state: ParseState, mask: Mask) -> list[int]:
        has_seen = any(parse.scopes is not None and parse.scopes.frame.has_seen for parse in state)
        if (needed := groups.needed.get(has_seen)) is not None:
            return needed
        examples = groups.examples
        if self._can_run_out and not all(mask.allows(token) for token in examples):
            is_allowed = to_flags(mask.dense(), len(groups.numbers))
            examples = [
                token if is_allowed[token] else int(np.argmax(is_allowed & (groups.numbers == number + 1)))
                for number, token in enumerate(examples)
            ]
        state = frozenset(
            [
                self._unbounded(p, p.scopes if self._can_run_out or p.scopes is None else p.scopes.emptied())
                for p in state
            ]
        )
        texts = [self.vocabulary.tokens[token] for token in examples]
        needed = [
            self._needed(self.recognizer.after(state, text), has_seen=has_seen) if text else _NEVER for text in texts
        ]
        if groups.untried is not None:
            needed[groups.untried] = self._needed(state, has_seen=has_seen) + groups.detour
        if not self._can_run_out:
            groups.needed[has_seen] = needed
        return needed

    def _quoted(self, state: ParseState) -> tuple[npt.NDArray[np.bool_] | None, int]:
        """The tokens that go on with a common excerpt, too many to try, and the most that one adds to an ending."""
        rests = [parse.lexer_state for parse in state if isinstance(parse.lexer_state, Node)]
        excerpts = [
            excerpt for rest in rests for each in alternatives(rest) if (excerpt := common_start(each)) is not None
        ]
        if not excerpts:
            return None, 0
        flags = np.logical_or.reduce([verbatim_tokens(excerpt, self.vocabulary) for excerpt in excerpts])
        return flags, max([excerpt.of.widest * max(excerpt.least, 1) for excerpt in excerpts])

    def _needed(self, state: ParseState, *, has_seen: bool) -> int:
        current_arena().deadline.check()
        ending = self.endings.text(state)
        if not ending:
            return _NEVER if ending is None else 0
        # Tokens that lead to one place are judged by one of them, and another may spell an earlier member. It takes a
        # token to differ from that, and two to put something into a member that was to be empty.
        is_writing = any(parse.scopes is not None and parse.scopes.frame.is_writing for parse in state)
        more_members = (has_seen or is_writing) and b'"' in ending[1:]
        slack = 2 if self._can_run_out else int(is_writing and has_seen) + 2 * int(more_members)
        return self._counter.count(ending) + slack
