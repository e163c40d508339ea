"""Each label's probability: that of all the ways to write it, token by token, under the masks.

The ways form a tree of tokens. A branch ends as soon as one label is left, since the masks then allow no other. The
output itself has measured one path. Any other branch that several labels share takes a pass of the model to go on from.

    "un" ── "happy" .54    written
      └──── "sure"  .06
    "ha" .38               only "happy" starts so
    "u"  .02               "unhappy" or "unsure": a pass decides
"""

from collections import defaultdict
from typing import NamedTuple

from .measurements import Measurement
from .spellings import QUOTES, Spellings
from .transcript import STOP, Transcript
from .values import Form, Value

# Branches are not followed once they hold less than this share of the probability in all.
TOLERANCE = 0.004


class Branch(NamedTuple):
    """Tokens that could have come after the first `depth` of the output."""

    depth: int
    tokens: tuple[int, ...]
    # From the root of the tree.
    text: bytes
    probability: float
    candidates: frozenset[str]


class LabelTree:
    """The tree for one value, given the text before it as that was written."""

    def __init__(self, value: Value, labels: Spellings, transcript: Transcript) -> None:
        self._value, self._labels, self._transcript = value, labels, transcript
        self._decided = dict.fromkeys(labels.names, 0.0)
        self._open: list[Branch] = []
        # The probability of tokens that were too unlikely to be measured, and of values that are not labels.
        self._unmeasured = self._unlisted = 0.0
        # For the branches that have been followed and hold only punctuation: their candidates, and any quote.
        self._punctuation: list[tuple[frozenset[str], bytes]] = []
        root = transcript.index_at(value.lead_start(transcript.data))
        self._offset = transcript.offsets[root]
        path: Branch | None = Branch(root, tokens=(), text=b"", probability=1.0, candidates=frozenset(labels.names))
        while path is not None and path.depth < len(transcript.measurements):
            path = self._grow(path, transcript.measurements[path.depth], is_written=True)
        self._open += [path] if path else []

    def wanted(self) -> list[Branch]:
        """The fewest branches whose passes could leave little enough undecided."""
        branches = sorted(filter(self._is_in_doubt, self._open), key=lambda branch: branch.probability)
        spare = TOLERANCE * self._total()
        while branches and (spare := spare - branches[0].probability) >= 0:
            del branches[0]
        return branches

    def follow(self, branch: Branch, measurement: Measurement) -> None:
        """Grow an open branch by the measurement of a pass that went on from it."""
        self._open.remove(branch)
        self._grow(branch, measurement, is_written=False)

    def probabilities(self) -> dict[str, float] | None:
        """Each label's share. None if the masks allow other values too, which the schema's keywords did not show."""
        # A choice has no other values. What its masks allow besides is the start of a tool call.
        has_others = self._value.form is not Form.WHOLE and self._unlisted > TOLERANCE * self._total()
        if has_others or not (total := self._total()):
            return None
        shares, undecided = dict(self._decided), defaultdict[frozenset[str], float](float)
        for branch in self._open:
            undecided[branch.candidates] += branch.probability
        # What is undecided goes to its candidates in proportion to what they have.
        for candidates in sorted(undecided, key=len):
            known = sum(shares[name] for name in candidates)
            for name in candidates:
                shares[name] += undecided[candidates] * (shares[name] / known if known else 1 / len(candidates))
        return {name: share / total for name, share in shares.items()}

    def undecided(self) -> float:
        """The share of the probability that has been divided by estimate."""
        doubtful = sum(branch.probability for branch in self._open if self._is_in_doubt(branch))
        return (doubtful + self._unmeasured) / (self._total() + self._unmeasured or 1)

    def _total(self) -> float:
        return sum(self._decided.values()) + sum(branch.probability for branch in self._open)

    def _grow(self, branch: Branch, measurement: Measurement, *, is_written: bool) -> Branch | None:
        """Add the branch's children. If it `is_written`, return the child that is too, unless that is decided."""
        transcript, following = self._transcript, None
        if branch.text and (quote := self._only_punctuation(branch)) is not None:
            self._punctuation.append((branch.candidates, quote))
        ranking = dict(measurement.allowed.tolist()) | {measurement.token: measurement.probability}
        self._unmeasured += branch.probability * max(0.0, 1 - sum(ranking.values()))
        for token, share in ranking.items():
            text, probability = branch.text + transcript.text_of(token), branch.probability * share
            if (part := self._value.part_in(text, transcript.data, self._offset)) is None:
                continue
            candidates = self._labels.candidates(part) if part else branch.candidates
            if not candidates or (text.endswith(STOP) and len(candidates) > 1):
                self._unlisted += probability
            elif len(candidates) == 1:
                self._decided[next(iter(candidates))] += probability
            elif is_written and token == measurement.token:
                following = Branch(branch.depth + 1, (), text, probability, candidates)
            else:
                self._open.append(Branch(branch.depth, (*branch.tokens, token), text, probability, candidates))
        return following

    def _only_punctuation(self, branch: Branch) -> bytes | None:
        """For a branch that has no more of a label than a quote: that quote, or nothing."""
        part = self._value.part_in(branch.text, self._transcript.data, self._offset)
        has_quotes = self._value.form in (Form.CLOSED, Form.NUMBER)
        return part if part == b"" or (has_quotes and part in QUOTES) else None

    def _is_in_doubt(self, branch: Branch) -> bool:
        """Not if it only spaces or splits the punctuation otherwise than a branch that has been followed."""
        if (quote := self._only_punctuation(branch)) is None:
            return True
        return not any(same == branch.candidates and len(other) >= len(quote) for same, other in self._punctuation)
