"""Scores one output that has ended."""

from itertools import chain
from typing import Any, NamedTuple

from ..limits import MOST_PASSES
from .finder import Found, Shape, values_in
from .labels import Branch, LabelTree
from .measurements import Measurement
from .tokens import token_scores
from .transcript import STOP, Transcript
from .values import Value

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

    def __init__(self, transcript: Transcript, shape: Shape, *, is_whole: bool) -> None:
        self._transcript, self._found = transcript, Found([], [])
        # A pass that gets no answer is not asked for again.
        self._asked: set[tuple[LabelTree, Branch]] = set()
        if transcript.measurements:
            text, prefix = transcript.data.removesuffix(STOP), transcript.offsets[0]
            self._found = values_in(text, shape, prefix, is_whole=is_whole)
        values = chain(self._found.content, *self._found.calls)
        self._trees = {value: LabelTree(value, value.labels, transcript) for value in values if value.labels}

    def passes(self) -> list[Pass]:
        """The next round of them, which can run side by side."""
        wanted = [(tree, branch) for tree in self._trees.values() for branch in tree.wanted()]
        wanted = sorted((each for each in wanted if each not in self._asked), key=lambda each: -each[1].probability)
        del wanted[min(MOST_PASSES - len(self._asked), _PASSES_AT_ONCE) :]
        self._asked.update(wanted)
        return [self._pass(tree, branch) for tree, branch in wanted]

    def answer(self, question: Pass, measurement: Measurement) -> None:
        question.tree.follow(question.branch, measurement)

    def scores(self) -> OutputScores:
        return OutputScores(self._scores(self._found.content), list(map(self._scores, self._found.calls)))

    def _scores(self, values: list[Value]) -> Scores:
        return {_encodable(value.pointer): self._score(value) for value in values}

    def _pass(self, tree: LabelTree, branch: Branch) -> Pass:
        transcript = self._transcript
        tokens = [each.token for each in transcript.measurements[: branch.depth]] + list(branch.tokens)
        text = transcript.data[: transcript.offsets[branch.depth]] + b"".join(map(transcript.text_of, branch.tokens))
        return Pass(tree, branch, tokens, text)

    def _score(self, value: Value) -> dict[str, Any]:
        score: dict[str, Any] = {name: _short(n) for name, n in token_scores(value, self._transcript)._asdict().items()}
        if (tree := self._trees.get(value)) and (labels := tree.probabilities()):
            score["labels"] = {_encodable(name): _short(probability) for name, probability in labels.items()}
            if (undecided := tree.undecided()) >= _NOTABLY_UNDECIDED:
                score["undecided"] = _short(undecided)
        return score


def _encodable(text: str) -> str:
    """A schema's key or label may hold a lone surrogate, which a response cannot."""
    return text.encode(errors="backslashreplace").decode()


def _short(number: float) -> float:
    """The number with no more digits than a float of 32 bits has."""
    return float(f"{number:.7g}")
