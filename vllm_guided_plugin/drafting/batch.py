"""Keeps the scripts of a batch up to date, with less work for each output the more of them there are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..log import log_if_a_bug
from ..runtime import Matcher
from .drafter import Drafter, Trail
from .habits import Habits
from .source import Source
from .waiting import Odds, Situation

# Only a small batch waits for a step. A larger one has too few new scripts in a step to pay for that.
_SMALL_BATCH, _FULL_BATCH = 16, 128
# A script with values costs as much as a hundred masks, so a step makes few: this many in a small batch, fewer in a
# larger one, and none in a full one. A search through this much of a prompt counts as one more.
_MOST_WITH_VALUES, _BYTES_A_SCRIPT = 8, 200_000
# The other outputs get structure alone. A step works out this many such scripts that no output has had before.
_MOST_NEW_STRUCTURE = 2
# The tokens of prompts that a step reads ahead, and those that are read for a script in any case.
_READ_AHEAD, _READ_FOR_A_SCRIPT = 8192, 1024
# How many steps' drafts a script has at most.
_STEPS_A_SCRIPT = 4


@dataclass(slots=True)
class Output:
    """One constrained output, and its place in its script."""

    matcher: Matcher
    source: Source
    trail: Trail = field(default_factory=Trail)
    # What is left of its script, and the output's length at which that starts.
    expected: list[int] = field(default_factory=list)
    length: int = 0
    # Whether there would have been more of the script.
    is_cut: bool = False
    situation: Situation = Situation.STARTING
    # The situation from which it came to need its script, until that has been tried.
    needed_from: Situation | None = None


class Batch:
    """The constrained outputs of one scheduler. `width` is the number of drafts that a step has for each."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter, self._odds, self._first = drafter, Odds(), 0

    def follow(self, outputs: Sequence[Output], width: int) -> None:
        """Take note of a step's tokens, and draft anew where a script has failed or is running out."""
        count, deadline, new_structure = len(outputs), self._drafter.masker.deadline, _MOST_NEW_STRUCTURE
        work = _MOST_WITH_VALUES * min(1, _SMALL_BATCH / count) * (count <= _FULL_BATCH)
        is_small, to_read = count <= _SMALL_BATCH, _READ_AHEAD if work else 0
        # The first in a batch would otherwise get all the work.
        first = self._first = (self._first + _MOST_WITH_VALUES + 1) % count
        deadline.begin_step()
        for output in (*outputs[first:], *outputs[:first]):
            matcher, expected, start = output.matcher, output.expected, output.length
            if to_read and not output.source.has_read_prompt:
                to_read -= output.source.read(to_read)
            output.length = length = len(matcher.tokens)
            if length == start:
                continue
            holds = len(expected) > length - start and expected[: length - start] == matcher.tokens[start:]
            if holds and not (output.is_cut and work > 0 and len(expected) - (length - start) <= 2 * width):
                output.expected = expected[length - start :]
            elif work > 0:
                output.source.read(_READ_FOR_A_SCRIPT)
                work -= 1 + len(output.source.text) / _BYTES_A_SCRIPT
                self._draft(output, output.source, width)
            elif type(habits := matcher.cache.learnt) is Habits and (known := habits.recall(matcher)) is not None:
                output.expected = known
            elif new_structure and (output.trail.script.forks or not matcher.is_finished):
                new_structure -= 1
                self._draft(output, None, width)
            else:
                output.expected = []
            if is_small:
                self._keep_score(output, width, holds=holds, starts_right=expected[:1] == [matcher.tokens[start]])
        deadline.end_step()

    def is_worth_waiting(self, outputs: Iterable[Output], requests: int) -> bool:
        """For a step of that many requests, in which these outputs get a token."""
        return requests <= _SMALL_BATCH and self._odds.favour_waiting([each.situation for each in outputs], requests)

    def _draft(self, output: Output, source: Source | None, width: int) -> None:
        try:
            script = self._drafter.draft(output.matcher, output.trail, source, _STEPS_A_SCRIPT * width)
            output.expected, output.is_cut = script.tokens, script.is_cut
        except Exception as error:
            # The output goes on with the worker's drafts.
            log_if_a_bug(error)
            output.expected = []

    def _keep_score(self, output: Output, width: int, *, holds: bool, starts_right: bool) -> None:
        """Tell the odds what the output's last script has shown, and put it in its next situation."""
        if output.needed_from is not None:
            self._odds.note(output.needed_from, is_saving=starts_right)
        output.needed_from = None if holds or not output.expected else output.situation
        if output.needed_from is None:
            self._odds.note(output.situation, is_saving=False)
        if len(output.expected) > width + 1:
            output.situation = Situation.ON_A_PROVEN_SCRIPT if holds else Situation.ON_A_NEW_SCRIPT
        else:
            output.situation = Situation.NEAR_THE_END if output.expected else Situation.WITHOUT_A_SCRIPT
