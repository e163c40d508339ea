"""Where an output's answer starts, on a server with a reasoning parser.

The engine core masks by these rules, and the front end splits the text by them.

    UNDECIDED ──opener──► REASONING ──end──► BLANK_LINE ──any other token──► ANSWER
        └──any other token──────┴──a call's trigger──────────────────────────┘
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..vocabulary import Vocabulary

# The option that holds an `Opening`.
OPENING = "_guided_opening"
# Models that reason are trained to write a blank line before their answer.
_LINE_BREAKS = 2


class Opening(NamedTuple):
    """What the plugin's front end tells the core of how an output may start. JSON cannot make one.

    Behind another front end there is none, and all is reasoning until that ends, as its parser will take it.
    """

    # Whether reasoning needs its opener, unless the prompt has that.
    must_open: bool = True
    # Whether the front end drops line breaks before the answer.
    drops_line_breaks: bool = False
    # Whether the constraint applies from the first token on, whatever the prompt ends in.
    is_answer: bool = False
    # Only for a pass of `guided_scores`, which takes one token: how many the output that it stands for would have left.
    tokens_left: int | None = None


def opening_of(params: Any) -> Opening | None:
    given = (params.extra_args or {}).get(OPENING)
    return Opening(*given) if isinstance(given, list | tuple) and len(given) == len(Opening._fields) else None


class Phase(Enum):
    # The model may open its reasoning or start its answer, and nothing else.
    UNDECIDED = auto()
    REASONING = auto()
    BLANK_LINE = auto()
    ANSWER = auto()


class Stage(NamedTuple):
    phase: Phase
    # How many more line breaks may come that are not part of the answer.
    line_breaks: int = 0


REASONING, AFTER_REASONING, ANSWER = Stage(Phase.REASONING), Stage(Phase.BLANK_LINE, _LINE_BREAKS), Stage(Phase.ANSWER)


def can_tell_the_end(reasoner: Any) -> bool:
    """Of a reasoning parser or its class. With one that cannot, a constraint applies at once."""
    return not getattr(reasoner.is_reasoning_end, "__isabstractmethod__", False)


class Gate:
    """The tokens that lead from one stage to the next. Only the reasoning parser can tell where reasoning ends."""

    def __init__(self, reasoner: Any, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._opener, self._closer = map(
            vocabulary.token_for, (reasoner.reasoning_start_str, reasoner.reasoning_end_str)
        )

    def first_stage(self, prompt: Sequence[int], opening: Opening | None) -> Stage:
        """For a prompt in which the reasoning parser sees no end of reasoning."""
        if opening is None or not opening.must_open or self._opener is None or self._closer is None:
            return REASONING
        tokens = np.asarray(prompt)
        marks = tokens[np.isin(tokens, [self._opener, self._closer, self._vocabulary.eos])]
        if len(marks) and marks[-1] == self._opener:
            return REASONING
        return Stage(Phase.UNDECIDED, _LINE_BREAKS * opening.drops_line_breaks)

    def ways_on(self, stage: Stage) -> Mapping[int, Stage]:
        """The tokens that are not the answer's first, for a stage that is undecided or in the blank line."""
        return _ways_on(self._vocabulary, self._opener, stage)


@lru_cache(maxsize=32)
def _ways_on(vocabulary: Vocabulary, opener: int | None, stage: Stage) -> Mapping[int, Stage]:
    most = stage.line_breaks
    ways = {t: Stage(stage.phase, most - n) for n in range(1, most + 1) for t in vocabulary.ids.get(b"\n" * n, ())}
    if stage.phase is Phase.UNDECIDED and opener is not None:
        ways[opener] = REASONING
    return ways
