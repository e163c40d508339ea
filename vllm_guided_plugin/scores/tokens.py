"""A value's `probability` and `overridden`, from the tokens that wrote it.

The tokens at its ends also hold punctuation, such as ` "` or `",`. What the model would rather have done about that
says nothing of the value, so there all tokens count as one that write the same part of the value.
"""

from typing import NamedTuple

from .measurements import Ranking
from .transcript import STOP, Transcript
from .values import Form, Value

_IN_NUMBERS = b"0123456789.eE+-"


class TokenScores(NamedTuple):
    probability: float
    overridden: float


class _Shares(NamedTuple):
    """The probability of some tokens, by what they would have done at a step."""

    # Written what was written of the value.
    same: float
    # Written another value.
    other: float
    # Not come to the value.
    neither: float


def token_scores(value: Value, transcript: Transcript) -> TokenScores:
    first = transcript.index_at(value.lead_start(transcript.data))
    # Unless it ends by itself, the choice not to go on is part of a value.
    last = transcript.index_at(value.end - (value.form is Form.CLOSED))
    probability, overridden = 1.0, 0.0
    for index in range(first, last + 1):
        measurement, start, end = transcript.measurements[index], *transcript.offsets[index : index + 2]
        chosen, removed = measurement.probability, measurement.removed
        if start <= value.start or index == last:
            allowed = _shares(value, transcript, index, measurement.allowed, is_barred=False)
            barred = _shares(value, transcript, index, measurement.barred, is_barred=True)
            if end <= value.start:
                chosen, removed = 1 - allowed.other, barred.other
            else:
                chosen = max(chosen, allowed.same) / max(1 - allowed.neither, chosen, allowed.same, 1e-30)
                removed -= barred.same + barred.neither
        probability, overridden = probability * max(0.0, chosen), max(overridden, removed)
    return TokenScores(min(1.0, probability), min(1.0, overridden))


def _shares(value: Value, transcript: Transcript, index: int, ranking: Ranking, *, is_barred: bool) -> _Shares:
    data, (start, end) = transcript.data, transcript.offsets[index : index + 2]
    whole, written = data[value.start : value.end], data[value.start : end]
    if value.form is Form.BARE:
        whole, written = whole.lstrip(), written.lstrip()
    has_ended = end > value.end or (end == value.end and value.form is Form.CLOSED)
    same = other = neither = 0.0
    for text, probability in transcript.texts_of(ranking):
        if not (part := value.part_in(text, data, start)):
            neither += probability
            continue
        if has_ended:
            is_same = part.startswith(whole) and _ends(value, part[len(whole) :], data, is_barred=is_barred)
        elif end <= value.start:
            is_same = whole.startswith(part) or part.startswith(whole)
        else:
            is_same = part == written
        same, other = same + probability * is_same, other + probability * (not is_same)
    return _Shares(same, other, neither)


def _ends(value: Value, rest: bytes, data: bytes, *, is_barred: bool) -> bool:
    """Whether a value is over if `rest` comes after it."""
    if value.form is Form.CLOSED or rest == STOP:
        return True
    if not rest:
        return False
    if value.form is Form.NUMBER:
        return rest[0] not in _IN_NUMBERS
    if value.form is Form.BARE:
        following = data[value.end : value.end + 64].lstrip()
        return rest[:1] == data[value.end : value.end + 1] or following.startswith(rest.strip() or STOP)
    # A model that wants to explain its answer has still given it.
    return is_barred and rest[0] < 0x80 and not rest[:1].isalnum()
