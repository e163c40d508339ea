"""Keeps each output's script up to date within a step's budget, and tells whether the next step should wait for that.

Async scheduling plans a step while the one before is still running. A script reaches further than one step, so it can
be sent ahead, and the worker takes from it whatever follows the tokens that have come out by then. Only an output that
has left its script, or come to its end, gains from a wait: it gets a new script one step sooner.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..log import log_if_a_bug
from ..runtime import Matcher
from .drafter import NO_SCRIPT, Drafter, Trail, shared_length
from .source import Source

# The share of a step's tokens that a wait is taken to cost. Others have measured 6 to 22% on small models.
_COST_OF_WAITING = 0.2
# A step's work on values is counted in scripts. Searching a long prompt and reading one count as more.
_SCRIPTS_A_STEP = 12
_BYTES_A_SCRIPT, _TOKENS_A_SCRIPT = 100_000, 2048
_MOST_READ = 4 * _TOKENS_A_SCRIPT
# How far a running mean moves towards each new sample.
_LEARNING_RATE = 0.25


@dataclass(slots=True)
class Output:
    """One constrained output, and how its scripts have fared."""

    matcher: Matcher
    source: Source
    trail: Trail = field(default_factory=Trail)
    # Its length at the last step, and what is left of its script from there.
    length: int = 0
    expected: list[int] = field(default_factory=list)
    # Whether the step in flight gives it a token of its answer.
    is_awaited: bool = True
    # How many of the script's tokens have been right, until that has gone into `worth`.
    right: int | None = None
    # Running means: the right tokens in a step's worth of a new script, and how often a step leaves a long one.
    worth: float = 2.0
    surprise: float = 0.7


class Batch:
    """The constrained outputs of one scheduler. `width` is the number of drafts that a step has for each."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter, self._steps = drafter, 0

    def follow(self, outputs: Sequence[Output], width: int) -> None:
        """Take note of a step's tokens, and draft anew where a script has failed or is running out."""
        deadline, work, enough = self._drafter.masker.deadline, float(_SCRIPTS_A_STEP), 2 * width + 1
        deadline.begin_step()
        # The first in a batch would otherwise get all the work.
        self._steps += 1
        first = self._steps * _SCRIPTS_A_STEP % max(1, len(outputs))
        for output in (*outputs[first:], *outputs[:first]):
            matcher = output.matcher
            if work > 0 and not output.source.has_read_prompt:
                work -= output.source.read(_MOST_READ) / _TOKENS_A_SCRIPT
            tokens = matcher.tokens[output.length :]
            if not tokens or _holds(output, tokens, width):
                continue
            output.expected, output.right = [], 0
            try:
                if work > 0 and not matcher.is_finished:
                    work -= output.source.read(_TOKENS_A_SCRIPT) / _TOKENS_A_SCRIPT
                    work -= 1 + len(output.source.text) / _BYTES_A_SCRIPT
                    self._drafter.draft(matcher, output.trail, output.source, 2 * enough)
                elif matcher.position.loops:
                    continue
                else:
                    self._drafter.draft(matcher, output.trail, None, enough)
                output.expected = output.trail.script.tokens
            except Exception as error:
                # The output goes on with the worker's drafts.
                log_if_a_bug(error)
                output.trail.script = NO_SCRIPT
        deadline.end_step()


def is_worth_waiting(outputs: Sequence[Output], width: int, tokens: float) -> bool:
    """Whether these outputs are expected to gain more than a wait costs a batch that makes `tokens` in a step."""
    gain = sum(
        [each.worth * (each.surprise if len(each.expected) > width + 1 else 1) for each in outputs if each.is_awaited]
    )
    return gain > _COST_OF_WAITING * tokens


def _holds(output: Output, tokens: list[int], width: int) -> bool:
    """Move the output on by a step's tokens. The result tells whether its script is good for the next steps."""
    expected, count = output.expected, len(tokens)
    output.length += count
    is_right = expected[:count] == tokens
    if output.right is not None:
        output.right += count if is_right else shared_length(tokens, expected)
        if output.right >= width or not is_right or count == len(expected):
            output.worth += _LEARNING_RATE * (min(output.right, width) - output.worth)
            output.right = None
    if len(expected) > width + 1:
        output.surprise += 2 * _LEARNING_RATE * ((not is_right) - output.surprise)
    output.expected = rest = expected[count:]
    return is_right and len(rest) > (2 * width if output.trail.script.is_cut else 0)
