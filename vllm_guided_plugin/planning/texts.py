"""How far a given text follows a plan. That takes time by the text's length, so it runs in a helper."""

from typing import NamedTuple

import numpy as np

from ..bitmasks import allows
from ..errors import EngineError
from ..language import wire
from ..language.arena import Arena
from ..language.sources import Binder, Source
from ..plan import Plan
from ..recognizer.grammars import recognizer_for
from ..recognizer.parses import ParseState, is_complete
from ..recognizer.search import can_finish
from ..settings import Settings
from ..vocabulary import Vocabulary
from .routing import engine

_CHUNK = 64


class Progress(NamedTuple):
    # How many of the text's bytes an output can start with.
    length: int
    is_valid_start: bool
    is_whole: bool = False


def follow(vocabulary: Vocabulary, settings: Settings, plan: Plan, data: bytes, source: Source = ()) -> Progress:
    """`data` is as the plan's view of the vocabulary spells it."""
    if not plan.traits.has_recognizer:
        return _follow_in_engine(vocabulary, plan, data)
    with Arena() as arena:
        try:
            return _follow_in_recognizer(vocabulary, plan, data, source)
        finally:
            arena.empty()


def _follow_in_recognizer(vocabulary: Vocabulary, plan: Plan, data: bytes, source: Source) -> Progress:
    root = wire.loads(plan.language, bind=Binder(source).bound if source else None)
    recognizer = recognizer_for(root, vocabulary.longest, plan.traits)

    def after(state: ParseState, piece: bytes) -> ParseState | None:
        following = recognizer.after(state, piece)
        return following if following and can_finish(recognizer, following) else None

    state, length, step = recognizer.start(), 0, _CHUNK
    while length < len(data):
        if following := after(state, data[length : length + step]):
            state, length = following, length + step
        elif step == 1:
            return Progress(length, is_valid_start=False)
        else:
            step = 1
    return Progress(len(data), is_valid_start=True, is_whole=is_complete(state))


def _follow_in_engine(vocabulary: Vocabulary, plan: Plan, data: bytes) -> Progress:
    chosen = engine(plan.engine, vocabulary, plan.traits.view)
    matcher, length = chosen.compile(chosen.prepare(plan.printed))[0](), 0
    for token in chosen.vocabulary.longest_tokens(data):
        try:
            matcher.consume([token])
        except EngineError:
            break
        length += len(chosen.vocabulary.tokens[token])
    if length < len(data):
        return Progress(length, is_valid_start=False)
    rows = np.zeros((1, chosen.row_words), np.int32)
    (problem,) = chosen.fill([matcher], rows)
    return Progress(length, problem is None, allows(rows.tobytes(), chosen.end))
