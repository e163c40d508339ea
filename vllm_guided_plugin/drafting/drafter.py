"""Follows each output's text, and turns what is predicted for it into tokens."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from cachetools import LRUCache

from ..runtime import MaskCache, Masker, Matcher
from ..vocabulary import Vocabulary
from .prediction import WHITESPACE, Fork, Prediction, Predictor
from .spacing import Spacing, indent_of

_TAIL_BYTES, _BYTES_PER_TOKEN = 300, 7
# A string that has grown past this is not taken to end at each next token.
_SHORT_VALUE = 24
_MOST_REMEMBERED = 500
_SHOWS_SPACING = re.compile(rb"[{\[:,}>]")
_MARKER = re.compile(rb"(\xf4...)", re.S)


@dataclass(slots=True)
class Trail:
    """What a drafter knows of one output."""

    # How many of its tokens have been read, how many bytes they make, and the last of those.
    tokens: int = 0
    length: int = 0
    tail: bytes = b""
    spacing: Spacing = field(default_factory=Spacing)
    # Its last prediction, and the length at which that was made.
    predicted: Prediction | None = None
    predicted_at: int = 0


class _Habits:
    """What has been learnt from a plan's outputs: structure, and never the text of a value."""

    def __init__(self, cache: MaskCache, spacing: Spacing) -> None:
        assert cache.recognizer is not None
        self.predictor, self.spacing = Predictor(cache.recognizer, cache.plan.traits.is_grammar), spacing
        self.predictions: LRUCache[object, Prediction] = LRUCache(_MOST_REMEMBERED)


class Drafter:
    """`encode` is the tokenizer, whose spelling of a text is the one that the model knows."""

    def __init__(self, masker: Masker, encode: Callable[[str], list[int]], most: int) -> None:
        self.masker, self.encode, self.most = masker, encode, most
        # For each `cache_salt`, the model's last spacing under any plan, for a plan that is new.
        self._spacings: LRUCache[str | None, Spacing] = LRUCache(_MOST_REMEMBERED)
        self._spelled = lru_cache(10_000)(self._spell)

    def draft(self, matcher: Matcher, trail: Trail, guesses: bool = True) -> list[int]:
        """Up to `most` tokens. `guesses` are long shots, which are worth it while a batch has room to spare."""
        cache, position = matcher.cache, matcher.position
        if cache.recognizer is None or (position.state is None and not matcher.is_finished):
            return []
        if not isinstance(habits := cache.learnt, _Habits):
            habits = cache.learnt = _Habits(cache, self._spacings.get(cache.key.salt, Spacing()))
        with self.masker.working_on(cache):
            self._follow(matcher, trail, habits)
            tail = trail.tail
            is_long = position.loops and len(tail) - tail.rfind(b'"') > _SHORT_VALUE
            if position.state is None or is_long or (position.loops and not guesses):
                return []
            spacing, written = trail.spacing.filled_from(habits.spacing), _outline(tail)
            key = position, written, spacing, guesses
            if (prediction := habits.predictions.get(key)) is None:
                most = _BYTES_PER_TOKEN * self.most
                prediction = habits.predictor.predict(position.state, written, spacing, most, guesses)
                if position.is_shared:
                    habits.predictions[key] = prediction
                    cache.arena.other_bytes += 600 * (len(habits.predictions) < _MOST_REMEMBERED)
        trail.predicted, trail.predicted_at = prediction, trail.length
        last = cache.vocabulary.tokens[matcher.tokens[-1]] if matcher.tokens else b""
        before = last if last.isascii() and not any(map(str.isalnum, last.decode())) else b"a"
        return list(self._spelled(cache.vocabulary, before, prediction.text)[: self.most])

    def _follow(self, matcher: Matcher, trail: Trail, habits: _Habits) -> None:
        """Read the tokens that are new, and learn from them."""
        data = matcher.cache.vocabulary.tokens
        fresh = b"".join([data[token] for token in matcher.tokens[trail.tokens :]])
        recent = trail.tail[-8:] + fresh
        trail.tokens, trail.length = len(matcher.tokens), trail.length + len(fresh)
        trail.tail = (trail.tail + fresh)[-_TAIL_BYTES:]
        if _SHOWS_SPACING.search(recent):
            trail.spacing = trail.spacing.seeing(trail.tail[-len(fresh) - 80 :])
        if matcher.is_finished and trail.spacing != Spacing():
            habits.spacing = self._spacings[matcher.cache.key.salt] = trail.spacing.filled_from(habits.spacing)
        predicted, trail.predicted = trail.predicted, None
        for fork in predicted.forks if predicted else ():
            assert predicted is not None
            if (option := _taken(fork, predicted.text, fresh)) and habits.predictor.learn(fork, option):
                habits.predictions.clear()

    def _spell(self, vocabulary: Vocabulary, before: bytes, text: bytes) -> tuple[int, ...]:
        """The tokens of `text` as the tokenizer writes it after `before`."""
        tokens: list[int] = []
        for piece in filter(None, _MARKER.split(text)):
            own = [] if piece[0] == 0xF4 else self.encode((before + piece).decode(errors="ignore"))
            # From the end, since a tokenizer may put a space in front, and a token may straddle the start.
            kept: list[int] = []
            while own and (data := vocabulary.tokens[own[-1]]) and piece.endswith(data):
                piece = piece[: -len(data)]
                kept.append(own.pop())
            tokens += [*(vocabulary.fewest_tokens(piece) or ()), *reversed(kept)]
            before = b"a"
        return tuple(tokens)


def _outline(tail: bytes) -> bytes:
    """As much of an output's end as a prediction looks at, so that outputs with other values share theirs."""
    solid = tail.rstrip(WHITESPACE)
    line = solid[solid.rfind(b"\n") + 1 :]
    unclosed = line.count(b"[") + line.count(b"{") - line.count(b"]") - line.count(b"}")
    end = line[line.rfind(b"<") :] if line.rfind(b"<") > max(line.rfind(b">"), len(line) - 22) else line[-1:]
    end = b"0" if end.isdigit() else b"a" if end.islower() and len(end) == 1 else end
    brackets = b"{" * (unclosed - (end in (b"{", b"[")) + (end in (b"}", b"]")))
    return b"\n" + indent_of(solid) + brackets + end + tail[len(solid) :]


def _taken(fork: Fork, predicted: bytes, actual: bytes) -> bytes | None:
    """The option that an output took, if it came to the fork and went far enough to tell."""
    if not actual.startswith(predicted[: fork.offset]) or not (rest := actual[fork.offset :].lstrip(WHITESPACE)):
        return None
    options = [option for option in fork.options if option.startswith(rest) or rest.startswith(option)]
    return options[0] if len(options) == 1 else None
