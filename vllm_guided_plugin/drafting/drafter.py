"""Drafts the rest of one output: structure and values in turn, for as long as there is a guess at each."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from ..errors import EngineError
from ..runtime import MaskCache, Masker, Matcher
from ..runtime.positions import Position
from .copying import Guess, guesses
from .habits import Habits
from .prediction import WHITESPACE, Blank, Fork, Kind
from .source import Source
from .spacing import Spacing
from .spelling import Speller

_TAIL_BYTES, _BYTES_PER_TOKEN = 300, 5
_MOST_SALTS = 500
# How many guesses at one value are put to the recognizer, and how much of one must pass if not all does.
_MOST_GUESSES, _WORTH_KEEPING = 6, 8
_SHOWS_SPACING = re.compile(rb"[{\[:,}>]")


class Script(NamedTuple):
    """What an output is expected to go on with."""

    tokens: list[int]
    text: bytes = b""
    forks: tuple[Fork, ...] = ()
    # The parts of the text that are guessed values.
    values: tuple[range, ...] = ()
    # Whether it stops only because it is long enough.
    is_cut: bool = False


NO_SCRIPT = Script([])


@dataclass(slots=True)
class Trail:
    """What a drafter knows of one output."""

    # How many of its tokens have been read, and the end of their text.
    tokens: int = 0
    tail: bytes = b""
    spacing: Spacing = field(default_factory=Spacing)
    # What was expected after those tokens.
    script: Script = NO_SCRIPT


class Drafter:
    """`encode` is the tokenizer."""

    def __init__(self, masker: Masker, encode: Callable[[str], list[int]]) -> None:
        self.masker, self._speller = masker, Speller(encode)
        # For each `cache_salt`, the model's last spacing under any plan, for a plan that is new.
        self._spacings: LRUCache[str | None, Spacing] = LRUCache(_MOST_SALTS)

    def draft(self, matcher: Matcher, trail: Trail, source: Source | None, tokens: int) -> Script:
        """A new script, of about that many tokens at most. Without a source it stops at the first blank."""
        cache, position = matcher.cache, matcher.position
        if cache.recognizer is None or (position.state is None and not matcher.is_finished):
            return NO_SCRIPT
        if not isinstance(habits := cache.learnt, Habits):
            habits = cache.learnt = Habits(cache, self._spacings.get(cache.key.salt, Spacing()), self._speller)
        with self.masker.working_on(cache):
            _follow(matcher, trail, habits)
            if matcher.is_finished:
                if trail.spacing != Spacing():
                    habits.spacing = self._spacings[cache.key.salt] = trail.spacing.filled_from(habits.spacing)
            elif not _is_stuck_on_whitespace(matcher, trail):
                trail.script = _script(matcher, trail, habits, source, tokens * _BYTES_PER_TOKEN)
                if source is None:
                    habits.keep(matcher, trail.script.tokens)
        return trail.script


def _is_stuck_on_whitespace(matcher: Matcher, trail: Trail) -> bool:
    """The worker's look-up follows such a run better than any rule of spacing does."""
    return trail.tail[-1:].isspace() and matcher.tokens[-3:] == matcher.tokens[-1:] * 3


def _script(matcher: Matcher, trail: Trail, habits: Habits, source: Source | None, most: int) -> Script:
    position, tail = matcher.position, trail.tail
    spacing = trail.spacing.opened_by(tail).filled_from(habits.spacing)
    text, forks, values, is_after_value = b"", list[Fork](), list[range](), False
    while len(text) < most:
        prediction, position = habits.predict(position, tail + text, spacing, is_after_value=is_after_value)
        forks += [Fork(len(text) + fork.offset, fork.key, fork.options) for fork in prediction.forks]
        text, blank, is_after_value = text + prediction.text, prediction.blank, False
        if blank is None and prediction.text:
            continue
        if blank is None or source is None or len(text) >= most:
            break
        if (filled := _fill(matcher.cache, position, blank, source, tail + text, most - len(text))) is None:
            break
        guess, position = filled
        values.append(range(len(text), len(text) + len(guess.text)))
        text, is_after_value = text + guess.text, guess.ends and blank.kind is Kind.NUMBER and not blank.closer
        if not guess.text and not is_after_value:
            break
    if not text:
        return NO_SCRIPT
    last, vocabulary = matcher.tokens[-1], matcher.cache.vocabulary
    if values:
        tokens = habits.speller.spell(vocabulary, tail[-16:], text)
    else:
        data = vocabulary.tokens[last]
        before = data if data.isascii() and not any(map(str.isalnum, data.decode())) else b"a"
        tokens = habits.speller.spell_structure(vocabulary, before, text)
    tokens = habits.splits.applied(last, text, tokens)
    # The last token of a text that is cut may be the start of a longer one.
    is_cut = len(text) >= most
    return Script(tokens[: len(tokens) - is_cut], text, tuple(forks), tuple(values), is_cut)


def _fill(
    cache: MaskCache, position: Position, blank: Blank, source: Source, output: bytes, most: int
) -> tuple[Guess, Position] | None:
    """The first guess that the constraint allows, or allows a good part of, and the position after it."""
    for guess in islice(guesses(source, blank, output, most), _MOST_GUESSES):
        if (following := _after(cache, position, guess.text)) is not None:
            return guess, following
        lengths = range(_WORTH_KEEPING, len(text := guess.text))
        if lengths and _after(cache, position, text[:_WORTH_KEEPING]):
            kept = text[: lengths[bisect_left(lengths, 1, key=lambda n: not _after(cache, position, text[:n])) - 1]]
            if following := _after(cache, position, kept):
                return Guess(kept, ends=False), following
    return None


def _after(cache: MaskCache, position: Position, text: bytes) -> Position | None:
    try:
        return cache.after(position, text) if text else position
    except EngineError:
        return None


def _follow(matcher: Matcher, trail: Trail, habits: Habits) -> None:
    """Read the tokens that are new, and learn from how they differ from the script."""
    data, tokens, script = matcher.cache.vocabulary.tokens, matcher.tokens[trail.tokens :], trail.script
    fresh = b"".join([data[token] for token in tokens])
    if script.text:
        for fork in script.forks:
            if option := _taken(fork, script.text, fresh):
                habits.learn(fork, option)
        _learn_spelling(habits, script, matcher.tokens[trail.tokens - 1], tokens)
    recent = trail.tail[-8:] + fresh
    trail.tokens, trail.tail, trail.script = len(matcher.tokens), (trail.tail + fresh)[-_TAIL_BYTES:], NO_SCRIPT
    if _SHOWS_SPACING.search(recent):
        trail.spacing = trail.spacing.seeing(trail.tail[-len(fresh) - 80 :])


def _learn_spelling(habits: Habits, script: Script, last: int, tokens: list[int]) -> None:
    """From the first token that was not the script's, if its text was, and was structure."""
    data, pairs = habits.cache.vocabulary.tokens, enumerate(zip(tokens, script.tokens, strict=False))
    if (right := next((count for count, (token, drafted) in pairs if token != drafted), None)) is not None:
        start, token = sum([len(data[token]) for token in tokens[:right]]), tokens[right]
        end = start + len(data[token])
        is_structure = not any([start < value.stop and value.start < end for value in script.values])
        if is_structure and data[token] and script.text.startswith(data[token], start):
            stop = min([value.start for value in script.values if value.start > start], default=None)
            habits.splits.learn(tokens[right - 1] if right else last, script.text[start:stop], token)


def _taken(fork: Fork, predicted: bytes, actual: bytes) -> bytes | None:
    """The option that an output took, if it came to the fork and went far enough to tell."""
    if not actual.startswith(predicted[: fork.offset]) or not (rest := actual[fork.offset :].lstrip(WHITESPACE)):
        return None
    options = [option for option in fork.options if option.startswith(rest) or rest.startswith(option)]
    return options[0] if len(options) == 1 else None
