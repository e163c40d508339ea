"""The masks along each output's draft tokens, for speculative decoding. Trying a draft changes nothing."""

from typing import NamedTuple

from ..bitmasks import Mask
from ..language.derivatives import BIT
from ..log import log_if_a_bug
from .cache import MaskCache
from .masker import Masker
from .matcher import Checkpoint, Matcher
from .positions import Position
from .strays import stray_key

# A step's masks. None is for a row that does not matter, since it comes after a token that is sure to be rejected.
Masks = list[Mask | None]


class Drafted(NamedTuple):
    matcher: Matcher
    # Where its first mask goes.
    row: int
    # Drafts that are part of the output but were drawn without a mask: the one that ends reasoning, if any.
    unmasked: list[int]
    tokens: list[int]
    # The tokens that it has left, if it must end within them.
    budget: int | None


class _Walk:
    """One output on its way through its drafts, with `taken` of them behind it."""

    __slots__ = ("checkpoint", "output", "taken")

    def __init__(self, output: Drafted) -> None:
        self.output, self.taken = output, 0
        self.checkpoint: Checkpoint = output.matcher.checkpoint()


def masks_along(masker: Masker, outputs: list[Drafted], masks: Masks) -> None:
    """Write the mask before each draft and after the last. Rows after a draft that is masked are left as they are."""
    masker.masks([output.matcher for output in outputs if not output.unmasked])
    walks = [
        _Walk(output)
        for output in outputs
        if output.unmasked
        or output.budget is not None
        or not (
            fill_from_cache(output.matcher, output.row, output.tokens, masks) or _fill_past_stray(masker, output, masks)
        )
    ]
    going = [walk for walk in walks if walk.output.matcher.accept(walk.output.unmasked)]
    while going:
        # Those that need an engine ask it together.
        masker.masks([walk.output.matcher for walk in going])
        going = [walk for walk in going if _go_on(masker, walk, masks)]
    for walk in walks:
        if walk.taken or walk.output.unmasked:
            walk.output.matcher.restore(walk.checkpoint)


def fill_from_cache(matcher: Matcher, row: int, tokens: list[int], masks: Masks) -> bool:
    """Write masks for as long as they are known. The result tells whether all were. The matcher does not move."""
    position, cache = matcher.position, matcher.cache
    if (mask := position.mask) is None:
        return False
    masks[first := row] = mask
    for token in tokens:
        if position.loops and 0 <= token < len(cache.stays) and cache.stays[token]:
            row += 1
            masks[row] = mask
            continue
        if (following := position.after(token)) is None:
            if not mask.allows(token):
                return True
            elif token in cache.ending:
                following = cache.finished
            elif (stray := position.stray) is not None and cache.stays[token]:
                is_new = not (position.doubtful or 0) & BIT[cache.tokens[token][0]]
                return is_new and _fill_astray(cache, stray, row + 1, tokens[row - first :], masks, may_work=False)
            else:
                return False
        position, row = following, row + 1
        if (mask := position.mask) is None:
            return False
        masks[row] = mask
    return True


def _fill_past_stray(masker: Masker, output: Drafted, masks: Masks) -> bool:
    """Like `fill_from_cache`, for drafts that spell a key of their own in a way that it has yet to learn."""
    position, cache, tokens = output.matcher.position, output.matcher.cache, output.tokens
    taken = 0
    while taken < len(tokens) and (following := position.after(tokens[taken])):
        position, taken = following, taken + 1
    has_no_stray = position.doubtful is not None and position.stray is None
    if has_no_stray or taken == len(tokens) or position.mask is None or not position.mask.allows(tokens[taken]):
        return False
    try:
        with masker.working_on(cache):
            stray = stray_key(cache, position, tokens[taken])
            return stray is not None and _fill_astray(
                cache, stray, output.row + taken + 1, tokens[taken:], masks, may_work=True
            )
    except Exception as error:
        # The long way fails this output alone, if anything is really wrong.
        log_if_a_bug(error)
        return False


def _fill_astray(
    cache: MaskCache, stray: Position, row: int, tokens: list[int], masks: Masks, *, may_work: bool
) -> bool:
    """The masks after tokens of which the first leads to a stand-in key. Unless it `may_work`, only cached ones."""
    position = stray
    for token in tokens:
        if position.mask is not None and not position.mask.allows(token):
            return True
        if not (cache.stays[token] and (position is stray or position.loops)):
            if b"," in cache.tokens[token] or token in cache.ending:
                return False
            if (following := position.after(token)) is None and not may_work:
                return False
            position = following or cache.step(position, token)
        if position.mask is None and not (may_work and cache.settle_unaided(position)):
            return False
        masks[row] = position.mask
        row += 1
    return True


def _go_on(masker: Masker, walk: _Walk, masks: Masks) -> bool:
    """Write masks for as long as they are known. The result tells whether the walk now waits for one."""
    matcher, row, _, tokens, budget = walk.output
    while (mask := matcher.position.mask) is not None:
        mask = mask if budget is None else masker.closing_mask(matcher, budget - walk.taken)
        if walk.taken and matcher.error is not None:
            _rule_out(tokens[walk.taken - 1], row + walk.taken - 1, masks)
        masks[row + walk.taken] = mask
        if walk.taken == len(tokens) or matcher.error is not None:
            return False
        walk.taken += 1
        if not matcher.advance(tokens[walk.taken - 1]) and matcher.error is None:
            return False
    return True


def _rule_out(token: int, row: int, masks: Masks) -> None:
    """There is no mask after this draft, so the sampler must not take it, unless it is the only way on."""
    if (mask := masks[row]) is not None and not (without := mask.minus([token])).is_empty():
        masks[row] = without
