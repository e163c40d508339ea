"""Sampling options that plainly cannot go together with a plan."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..errors import ConstraintError
from ..language import wire
from ..language.arena import Arena
from ..plan import Plan
from ..recognizer.grammars import recognizer_for
from ..recognizer.parses import is_complete
from ..recognizer.recognizer import Recognizer
from ..vocabulary import Vocabulary

# These checks run on a server's event loop.
_MOST_STEPS = 3000


def check_conflicts(
    plan: Plan,
    vocabulary: Vocabulary,
    *,
    max_tokens: int | None,
    allowed_token_ids: Collection[int] | None,
    stop_token_ids: Collection[int],
    has_prefix: bool = False,
) -> None:
    """What is left of an output after a prefix is not judged."""
    fewest = None if has_prefix else plan.traits.fewest_tokens
    if fewest is not None and max_tokens is not None and fewest > max_tokens:
        reason = f"the shortest valid output takes {fewest} tokens, and only {max_tokens} are left"
        raise ConstraintError("option", reason, "max_tokens")
    if not allowed_token_ids:
        return
    # vLLM refuses these too, but only after the plan has been checked.
    if min(allowed_token_ids) < 0 or max(allowed_token_ids) >= len(vocabulary.tokens):
        raise ConstraintError("option", "a token id is not in the vocabulary", "allowed_token_ids")
    pieces = [vocabulary.tokens[token] for token in set(allowed_token_ids).difference(stop_token_ids)]
    if (
        not has_prefix
        and plan.traits.has_recognizer
        and plan.traits.view == "text"
        and _cannot_be_spelled(plan, vocabulary, pieces)
    ):
        raise ConstraintError("option", "these tokens cannot spell any valid output", "allowed_token_ids")


def _cannot_be_spelled(plan: Plan, vocabulary: Vocabulary, pieces: list[bytes]) -> bool:
    with _recognizer(plan, vocabulary) as recognizer:
        pending = [recognizer.start()]
        seen, steps = set(pending), 0
        while pending:
            if is_complete(state := pending.pop()) or (steps := steps + len(pieces)) > _MOST_STEPS:
                return False
            fresh = {recognizer.after(state, piece) for piece in pieces if piece} - seen - {frozenset()}
            seen |= fresh
            pending += fresh
    return True


@contextmanager
def _recognizer(plan: Plan, vocabulary: Vocabulary) -> Iterator[Recognizer]:
    with Arena() as arena:
        yield recognizer_for(wire.loads(plan.language), vocabulary.longest, plan.traits)
    arena.empty()
