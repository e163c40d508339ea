"""Splits an output's text where the engine core started its constraint. The core goes by tokens, and so does this."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...vocabulary import Vocabulary
from ..gate import AFTER_REASONING, ANSWER, REASONING, Gate, Opening, Phase, can_tell_the_end

# A parser that has to look at the whole output is asked about this many tokens at a time.
_CHUNK = 64


class Parts(NamedTuple):
    """More of an output. `reasoning` is all that comes before the answer, with its opener and its closer."""

    reasoning: str
    reasoning_tokens: list[int]
    # Whether the reasoning ends with this piece of it.
    ends_reasoning: bool
    answer: str


class _End(NamedTuple):
    """Where reasoning ends in the text: at the `count`-th `mark`, which is the answer's start if it `is_implicit`."""

    mark: str
    count: int  # type: ignore[assignment]
    is_implicit: bool


class Splitter:
    """For one output, whose text must keep its special tokens. That text may lag behind its tokens."""

    def __init__(self, reasoner: Any, vocabulary: Vocabulary, prompt: Sequence[int], opening: Opening) -> None:
        self._reasoner, self._vocabulary, self._stage = reasoner, vocabulary, ANSWER
        self._tokens: list[int] = []
        if reasoner is not None and not opening.is_answer and can_tell_the_end(reasoner):
            self._tokens = list(prompt)
            if not reasoner.is_reasoning_end(self._tokens):
                self._gate = Gate(reasoner, vocabulary)
                self._stage = self._gate.first_stage(prompt, opening)
        self._prompt_length, self.starts_at_answer = len(self._tokens), self._stage is ANSWER
        # The line breaks to drop before the reasoning, and before the answer.
        self._leading = self._between = 0
        self._is_reasoning = self._stage is REASONING
        self._end: _End | None = None
        self._reasoned: list[str] = []
        self._unsplit = ""

    @property
    def reasoning_tokens(self) -> list[int]:
        return self._tokens[self._prompt_length :]

    @property
    def has_reached_answer(self) -> bool:
        return self._stage is not REASONING

    def split(self, text: str, tokens: Sequence[int], *, is_last: bool) -> Parts:
        known = len(self._tokens)
        self._follow(tokens)
        text, self._unsplit = self._unsplit + text, ""
        text, self._leading = text[self._leading :], max(0, self._leading - len(text))
        reasoning, was_reasoning = "", self._is_reasoning
        if self._is_reasoning:
            length = len(text) if self._end is None else self._length_of_reasoning(text, self._end)
            if length is None and not is_last:
                self._unsplit = text
                return Parts("", self._tokens[known:], ends_reasoning=False, answer="")
            reasoning, text = text[:length], text[len(text) if length is None else length :]
            self._reasoned.append(reasoning)
            self._is_reasoning = self._end is None and not is_last
        text, self._between = text[self._between :], max(0, self._between - len(text))
        return Parts(reasoning, self._tokens[known:], was_reasoning and not self._is_reasoning, text)

    def _follow(self, tokens: Sequence[int]) -> None:
        index = 0
        while self._stage is not ANSWER and index < len(tokens):
            if self._stage is REASONING:
                index += self._follow_reasoning(list(tokens[index : index + _CHUNK]))
                continue
            stage, self._stage = self._stage, self._gate.ways_on(self._stage).get(tokens[index], ANSWER)
            if self._stage is REASONING:
                self._is_reasoning = True
                self._tokens.append(tokens[index])
            elif self._stage is not ANSWER:
                line_breaks = stage.line_breaks - self._stage.line_breaks
                self._leading += line_breaks * (stage.phase is Phase.UNDECIDED)
                self._between += line_breaks * (stage.phase is Phase.BLANK_LINE)
            index += 1

    def _follow_reasoning(self, tokens: list[int]) -> int:
        """Returns how many of the tokens it has followed."""
        if (end := self._reasoner.find_reasoning_end(tokens)) is None:
            end = self._search_for_the_end(tokens), False
        offset, is_implicit = end
        self._tokens += tokens[: offset + (not is_implicit)]
        if offset < len(tokens):
            mark = self._vocabulary.decoded([tokens[offset]])
            count = self._vocabulary.decoded(self.reasoning_tokens).count(mark) + is_implicit
            self._end, self._stage = _End(mark, count, is_implicit), ANSWER if is_implicit else AFTER_REASONING
        return offset + 1 if offset < len(tokens) else offset

    def _search_for_the_end(self, tokens: list[int]) -> int:
        """The first of the tokens with which reasoning has ended, or their number."""

        def has_ended(count: int) -> bool:
            self._tokens += tokens[:count]
            try:
                return bool(self._reasoner.is_reasoning_end_streaming(self._tokens, tokens[:count]))
            finally:
                del self._tokens[-count:]

        if not has_ended(len(tokens)):
            return len(tokens)
        return next(offset for offset in range(len(tokens)) if has_ended(offset + 1))

    def _length_of_reasoning(self, text: str, end: _End) -> int | None:
        """How much of this new text is reasoning. None if its end has not arrived yet."""
        before = "".join(self._reasoned)
        *pieces, rest = (before + text).split(end.mark, end.count)
        if len(pieces) < end.count:
            return None
        return max(0, len(text) - len(rest) - len(end.mark) * end.is_implicit)
