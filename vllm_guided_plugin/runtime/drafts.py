"""The masks along each output's draft tokens, for speculative decoding. Trying a draft changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from ..bitmasks import allows, set_bits
from ..log import log_if_a_bug
from .cache import MaskCache
from .masker import Masker
from .matcher import Checkpoint, Matcher
from .positions import Position
from .strays import stray_key

# A step's masks. None is for a row that does not matter, since it comes after a token that is sure to be rejected.
Masks = list[bytes | None]


class Drafted(NamedTuple):
    matcher: Matcher
    # Where its first mask goes.
    row: int
    # Drafts that are part of the output but were drawn without a mask: the one that ends reasoning, if any.
    unmasked: Sequence[int]
    tokens: Sequence[int]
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
    going = [walk for walk in walks if walk.output.matcher.accept(list(walk.output.unmasked))]
    while going:
        # Those that need an engine ask it together.
        masker.masks([walk.output.matcher for walk in going])
        going = [walk for walk in going if _go_on(masker, walk, masks)]
    for walk in walks:
        if walk.taken or walk.output.unmasked:
            walk.output.matcher.restore(walk.checkpoint)


def fill_from_cache(matcher: Matcher, row: int, tokens: Sequence[int], masks: Masks) -> bool:
    """Write masks for as long as they are known. The result tells whether all were. The matcher does not move."""
    position = matcher.position
    if (mask := position.mask) is None:
        return False
    masks[first := row] = mask
    for token in tokens:
        if (loops := position.loops) and 0 <= token < len(loops) and loops[token]:
            row += 1
            masks[row] = mask
            continue
        following = position.usual_next if token == position.usual_token else position.next.get(token)
        if following is None:
            cache = matcher.cache
            if not 0 <= token < 8 * len(mask) or not mask[token >> 3] >> (token & 7) & 1:
                return True
            elif token in cache.ending:
                following = cache.finished
            elif (stray := position.stray) and cache.stays[token]:
                is_new = cache.vocabulary.tokens[token][0] not in stray.doubtful
                return is_new and _fill_astray(cache, stray.position, row + 1, tokens[row - first :], masks, False)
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
    while taken < len(tokens) and (following := position.next.get(tokens[taken])):
        position, taken = following, taken + 1
    if position.stray is False or taken == len(tokens) or not allows(position.mask or b"", tokens[taken]):
        return False
    try:
        with masker.working_on(cache):
            stray = stray_key(cache, position, tokens[taken])
            return stray is not None and _fill_astray(cache, stray, output.row + taken + 1, tokens[taken:], masks, True)
    except Exception as error:
        # The long way fails this output alone, if anything is really wrong.
        log_if_a_bug(error)
        return False


def _fill_astray(
    cache: MaskCache, stray: Position, row: int, tokens: Sequence[int], masks: Masks, may_work: bool
) -> bool:
    """The masks after tokens of which the first leads to a stand-in key. Unless it `may_work`, only cached ones."""
    position = stray
    for token in tokens:
        if position.mask is not None and not allows(position.mask, token):
            return True
        if not (cache.stays[token] and (position is stray or position.loops)):
            if b"," in cache.vocabulary.tokens[token] or token in cache.ending:
                return False
            if not (following := position.next.get(token) or (may_work and cache.step(position, token))):
                return False
            position = following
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
    mask = bytearray(masks[row] or b"")
    set_bits(mask, [token], False)
    if any(mask):
        masks[row] = bytes(mask)
