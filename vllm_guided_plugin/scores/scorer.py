"""Scores one output that has ended."""

from typing import Any, NamedTuple

from .labels import Branch, LabelTree
from .measurements import Measurement
from .tokens import token_scores
from .transcript import STOP, Transcript
from .values import Shape, Value, values_in

# For one output. A pass is a request for one token, whose prompt the prefix cache mostly has.
MOST_PASSES = 32
# Later passes may matter more than the least of these, so not all are spent in one round.
_PASSES_AT_ONCE = 8
# From this share on, a client is told how much of `labels` is an estimate.
_NOTABLY_UNDECIDED = 0.01

# By JSON pointer, as a client gets them.
Scores = dict[str, dict[str, Any]]


class OutputScores(NamedTuple):
    content: Scores
    calls: list[Scores]


class Pass(NamedTuple):
    """A question for the model: what it would write next after other tokens than it has written."""

    tree: LabelTree
    branch: Branch
    # The constrained part of that other output. The text starts with the request's prefix, and the tokens after it.
    tokens: list[int]
    text: bytes


class Scorer:
    """Give the measurement of each of its `passes` to `answer` until it has none, then read its `scores`."""

    def __init__(self, transcript: Transcript, shape: Shape, is_whole: bool) -> None:
        self._transcript, self._passes_left = transcript, MOST_PASSES
        self._values: list[list[Value]] = [[]]
        if transcript.measurements:
            self._values = values_in(transcript.data.removesuffix(STOP), shape, is_whole, transcript.offsets[0])
        values = [value for values in self._values for value in values]
        self._trees = {value: LabelTree(value, value.labels, transcript) for value in values if value.labels}

    def passes(self) -> list[Pass]:
        """The next round of them, which can run side by side."""
        wanted = [(tree, branch) for tree in self._trees.values() for branch in tree.wanted()]
        wanted.sort(key=lambda each: -each[1].probability)
        del wanted[min(self._passes_left, _PASSES_AT_ONCE) :]
        self._passes_left -= len(wanted)
        return [self._pass(tree, branch) for tree, branch in wanted]

    def answer(self, question: Pass, measurement: Measurement) -> None:
        question.tree.follow(question.branch, measurement)

    def scores(self) -> OutputScores:
        content, *calls = ({value.pointer: self._score(value) for value in values} for values in self._values)
        return OutputScores(content, calls)

    def _pass(self, tree: LabelTree, branch: Branch) -> Pass:
        transcript = self._transcript
        tokens = [each.token for each in transcript.measurements[: branch.depth]] + list(branch.tokens)
        text = transcript.data[: transcript.offsets[branch.depth]] + b"".join(map(transcript.text_of, branch.tokens))
        return Pass(tree, branch, tokens, text)

    def _score(self, value: Value) -> dict[str, Any]:
        score: dict[str, Any] = {name: _short(n) for name, n in token_scores(value, self._transcript)._asdict().items()}
        if (tree := self._trees.get(value)) and (labels := tree.probabilities()):
            score["labels"] = {name: _short(probability) for name, probability in labels.items()}
            if (undecided := tree.undecided()) >= _NOTABLY_UNDECIDED:
                score["undecided"] = _short(undecided)
        return score


def _short(number: float) -> float:
    """With the digits that a float of 32 bits has."""
    return float(f"{number:.7g}")
