"""Plan a constraint, check a text against it or draw random outputs, with no model and no vLLM, on any thread."""

import random
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .errors import ConstraintError, line_and_column
from .params import GuidedDecodingParams, to_constraint
from .plan import Plan
from .settings import Settings

if TYPE_CHECKING:
    from .planning import Planner
    from .runtime import Masker

Options = dict[str, Any] | None
_END = 256


@dataclass(frozen=True)
class Mismatch:
    """Where a text leaves a constraint. `allowed` holds the ASCII characters that could have come instead."""

    offset: int
    place: str
    found: str
    allowed: str
    allows_other_characters: bool
    allows_end: bool


def explain(
    params: GuidedDecodingParams, options: Options = None, settings: Settings | None = None, *, tokenizer: Any = None
) -> Plan:
    """The plan that a server would make. Raises `ConstraintError` if it would refuse.

    Without the model's `tokenizer`, it cannot tell what masks would cost there, nor know its special tokens.
    """
    settings = settings or Settings()
    planner = _masker(settings).planner if tokenizer is None else _planner(tokenizer, settings)
    return planner.plan(to_constraint(params, options, settings))


def check(
    params: GuidedDecodingParams, text: str, options: Options = None, settings: Settings | None = None
) -> Mismatch | None:
    """None if the masks would let a model write exactly `text`."""
    masker = _masker(settings or Settings())
    plan = explain(params, options, settings)
    matcher = masker.open(plan, source=_source(plan, options))
    for offset, character in enumerate([*text, ""]):
        with masker.lock:
            mask = matcher.mask()
            masker.pacer.step([matcher])
            is_accepted = matcher.accept(list(character.encode(errors="surrogatepass")) or [_END])
        if not is_accepted:
            if matcher.error:
                raise ConstraintError("limit", matcher.error, line_and_column(text, offset))
            allowed = _allowed(mask)
            ascii_part = "".join(chr(token) for token in allowed if token < 0x80)
            others = any(0x80 <= token < _END for token in allowed)
            return Mismatch(offset, line_and_column(text, offset), character, ascii_part, others, _END in allowed)
    return None


def sample(
    params: GuidedDecodingParams,
    count: int = 1,
    seed: int | None = None,
    options: Options = None,
    settings: Settings | None = None,
) -> list[str]:
    """Random outputs that meet the constraint, leaning towards short and readable ones."""
    masker, rng = _masker(settings or Settings()), random.Random(seed)
    plan = explain(params, {"guided_finish": "close"} | (options or {}), settings)
    outputs, source = list[str](), _source(plan, options)
    for attempt in range(200 * count):
        matcher, budget = masker.open(plan, source=source), 400 + 3 * (plan.traits.fewest_tokens or 0) + attempt
        while not matcher.is_finished and not matcher.error and len(matcher.tokens) < budget:
            with masker.lock:
                allowed = _allowed(masker.closing_mask(matcher, budget - len(matcher.tokens)).dense())
                matcher.advance(rng.choices(allowed, [_weight(token) for token in allowed])[0])
        if matcher.is_finished:
            outputs.append(bytes(matcher.tokens[:-1]).decode())
        if len(outputs) >= count:
            break
    if len(outputs) < count:
        raise ConstraintError("limit", "random outputs of this constraint seldom come to an end")
    return outputs


def _source(plan: Plan, options: Options) -> tuple[str, ...]:
    from .language.sources import source_for

    return source_for(plan.quotes, options)


def _weight(token: int) -> float:
    if token == _END or token in b'"]})':
        return 6
    if token >= 0x80 or not chr(token).isprintable():
        return 0.001
    return 1 if chr(token).islower() or chr(token).isdigit() else 6 if token in b",:" else 0.1


def _allowed(mask: bytes) -> list[int]:
    return [token for token in range(_END + 1) if mask[token >> 3] >> (token & 7) & 1]


@lru_cache(maxsize=2)
def _planner(tokenizer: Any, settings: Settings) -> "Planner":
    from .planning import Planner
    from .vocabulary import Vocabulary

    return Planner(Vocabulary.of(tokenizer), settings)


@lru_cache(maxsize=2)
def _masker(settings: Settings) -> "Masker":
    """Over a vocabulary of single bytes. Imported late: vLLM imports this package in every process."""
    from .planning import Planner
    from .runtime import Masker
    from .vocabulary import Vocabulary

    vocabulary = Vocabulary([*(bytes([byte]) for byte in range(256)), b""], {}, {}, _END, "byte-level BPE")
    return Masker(Planner(vocabulary, settings))
