"""The relaxed grammar's mask for the parses that are not dead, where an engine cannot give it."""

import numpy as np

from ..bitmasks import from_flags, set_bits
from . import tokens
from .destinations import NOWHERE, Destinations, Ids, first_bytes
from .ledgers import DEAD, RELAXED
from .names import Prefix
from .parses import ParseState, without_dead
from .strings import is_in_free_string, takes_any_text

# Tokens that may leave a string or start an escape, which not every kind of string takes alike.
_QUOTE, _ESCAPE = rb'"', rb"\\"
# With more candidates, it pays to ask first which bytes can come at all.
_MANY = 2000


def without_tokens_of_the_dead(destinations: Destinations, state: ParseState, mask: bytes) -> bytes:
    """An engine follows dead parses too, so any token in its mask may be one that only they take."""
    recognizer, vocabulary, alive = destinations.recognizer, destinations.vocabulary, _relaxed(state)
    heads = {parse.head for parse in alive}
    dead = {parse.head for parse in state if parse.ledger is DEAD}
    is_covered = all([head in heads or takes_any_text(head) or type(head) is Prefix for head in dead])
    if not (is_covered and any(map(takes_any_text, heads))):
        return taken(destinations, state, tokens.allowed(mask))
    groups = tokens.alike(vocabulary, _QUOTE, mask, 0, True, all(map(is_in_free_string, heads)))
    escapes = () if dead <= heads else tokens.allowed_matching(vocabulary, _ESCAPE, mask)
    edited = bytearray(mask)
    for group in [*groups, *([token] for token in escapes)]:
        if not recognizer.takes(alive, vocabulary.tokens[group[0]]):
            set_bits(edited, group, False)
    return bytes(edited)


def taken(destinations: Destinations, state: ParseState, candidates: Ids) -> bytes:
    """The mask of those candidates that lead somewhere."""
    vocabulary, alive = destinations.vocabulary, _relaxed(state)
    flags = np.zeros(len(vocabulary.tokens), np.bool_)
    if any([takes_any_text(parse.head) for parse in alive]):
        is_plain = np.frombuffer(vocabulary.plain, np.bool_)[candidates]
        flags[candidates[is_plain]], candidates = True, candidates[~is_plain]
    elif len(candidates) > _MANY:
        candidates = candidates[destinations.may_start(alive)[first_bytes(vocabulary)[candidates]]]
    flags[candidates] = destinations.of(alive, candidates) != NOWHERE
    return bytes(from_flags(flags))


def _relaxed(state: ParseState) -> ParseState:
    return frozenset([parse._replace(ledger=RELAXED, memory=None) for parse in without_dead(state)])
