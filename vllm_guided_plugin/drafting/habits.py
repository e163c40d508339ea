"""What is remembered for all outputs of one plan: its structure as they write it, and never the text of a value."""

from ..runtime import MaskCache, Matcher
from ..runtime.positions import Position
from .prediction import WHITESPACE, Fork, Prediction, Predictor
from .spacing import Spacing, indent_of
from .spelling import Speller, Splits

_MOST_PREDICTIONS, _MOST_SCRIPTS = 1000, 2000


class Habits:
    """It refers to positions, so the plan's cache holds it. Methods that add to it need the plan's arena."""

    def __init__(self, cache: MaskCache, spacing: Spacing, speller: Speller) -> None:
        assert cache.recognizer is not None
        self.cache, self.spacing, self.speller = cache, spacing, speller
        self.splits = Splits(speller, cache.vocabulary, cache.tables)
        self._predictor = Predictor(cache.recognizer, is_grammar=cache.plan.traits.is_grammar)
        self._predictions: dict[object, tuple[Prediction, Position]] = cache.tables.new()
        # Finished scripts of structure, by position, by the output's first token, which shows its style, and its last.
        self._scripts: dict[tuple[Position, int, int], list[int]] = cache.tables.new()
        self._inside_values: set[Position] = set()

    def predict(
        self, position: Position, output: bytes, spacing: Spacing, *, is_after_value: bool
    ) -> tuple[Prediction, Position]:
        """The structure after `output`, and the position at its end."""
        key = position, (written := _end_of(output)), spacing, is_after_value
        if (found := self._predictions.get(key)) is None:
            assert position.state is not None
            prediction = self._predictor.predict(position.state, written, spacing, is_after_value=is_after_value)
            found = prediction, self.cache.after(position, prediction.text) if prediction.text else position
            if position.is_shared:
                self._predictions[key] = found
                self._empty_what_is_full()
        return found

    def recall(self, matcher: Matcher) -> list[int] | None:
        """The tokens up to the next blank, if some output has been at this place before."""
        position, tokens = matcher.position, matcher.tokens
        if position.loops or position in self._inside_values:
            return []
        return self._scripts.get((position, tokens[0], tokens[-1]))

    def keep(self, matcher: Matcher, script: list[int]) -> None:
        position, tokens = matcher.position, matcher.tokens
        if not position.is_shared:
            return
        if not script and self.cache.vocabulary.tokens[tokens[-1]][-1:].isalnum():
            self._inside_values.add(position)
        else:
            self._scripts[position, tokens[0], tokens[-1]] = script
        self._empty_what_is_full()

    def learn(self, fork: Fork, option: bytes) -> None:
        """An output has taken this option."""
        if self._predictor.learn(fork, option):
            self._predictions.clear()
            self._scripts.clear()

    def _empty_what_is_full(self) -> None:
        if len(self._predictions) > _MOST_PREDICTIONS:
            self._predictions.clear()
        if len(self._scripts) > _MOST_SCRIPTS:
            self._scripts.clear()


def _end_of(tail: bytes) -> bytes:
    """As much of an output's end as a prediction looks at, so that outputs with other values share theirs."""
    solid = tail.rstrip(WHITESPACE)
    line = solid[solid.rfind(b"\n") + 1 :]
    unclosed = line.count(b"[") + line.count(b"{") - line.count(b"]") - line.count(b"}")
    end = line[line.rfind(b"<") :] if line.rfind(b"<") > max(line.rfind(b">"), len(line) - 22) else line[-1:]
    end = b"0" if end.isdigit() else b"a" if end.islower() and len(end) == 1 else end
    brackets = b"{" * (unclosed - (end in (b"{", b"[")) + (end in (b"}", b"]")))
    return b"\n" + indent_of(solid) + brackets + end + tail[len(solid) :]
