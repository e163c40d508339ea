"""Whether a step should wait for the one before it.

Async scheduling plans a step while the one before is still running. A script reaches further than one step, so it is
sent ahead, and the worker takes from it whatever follows the tokens that have come out by then. Only an output that has
left its script, or come to its end, gains from a wait: it gets a new script one step sooner, which saves it a step if
that starts right. Every request in the batch pays for the wait.
"""

from collections.abc import Iterable
from enum import Enum

# The share of a step's time that a wait is taken to cost. Others have measured 6 to 22% on small models, and the work
# on scripts comes on top.
_COST_OF_WAITING = 0.25
# How far a chance moves towards each new outcome.
_LEARNING_RATE = 0.03


class Situation(Enum):
    """Where an output stands with its script before a step. The value is a first guess at the chance of a saving."""

    STARTING = 0.9
    # Its script has no more than the step's drafts.
    NEAR_THE_END = 0.6
    ON_A_NEW_SCRIPT = 0.4
    WITHOUT_A_SCRIPT = 0.2
    ON_A_PROVEN_SCRIPT = 0.15


class Odds:
    """For each situation, how often a wait has saved an output a step. That shows whether or not the step did wait."""

    def __init__(self) -> None:
        self._chances = {situation: situation.value for situation in Situation}

    def note(self, situation: Situation, *, is_saving: bool) -> None:
        self._chances[situation] += _LEARNING_RATE * (is_saving - self._chances[situation])

    def favour_waiting(self, situations: Iterable[Situation], requests: int) -> bool:
        """For a step of that many requests, of which some are in these situations."""
        return sum(map(self._chances.__getitem__, situations)) > _COST_OF_WAITING * requests
