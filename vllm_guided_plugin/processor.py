"""A logits processor for `transformers.generate`, on the same planner, matcher and kernel as the vLLM plugin."""

import hashlib
import pickle
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import torch

from .bitmasks import stacked
from .errors import EngineError
from .kernels import apply_masks
from .language.sources import source_for
from .params import GuidedDecodingParams, to_constraint
from .planning import Planner
from .runtime import MaskCache, Masker, Matcher, Stops
from .settings import Settings
from .vocabulary import Vocabulary

__all__ = ["GuidedLogitsProcessor"]

_maskers: "weakref.WeakValueDictionary[tuple[bytes, Settings], Masker]" = weakref.WeakValueDictionary()
_maskers_lock = threading.Lock()


class GuidedLogitsProcessor:
    """Constrains every row of one `generate` call. Use a new one, or call `reset`, for the next.

    Calls on different threads each need a processor of their own.

    A row is known by the tokens that it has generated, so beams may be reordered freely, and a copy or a pickle
    needs nothing but the constraint and the prompt to go on. `stop_token_ids` defaults to the tokenizer's EOS.
    """

    def __init__(
        self,
        params: GuidedDecodingParams,
        tokenizer: Any,
        *,
        stop_token_ids: Iterable[int] | None = None,
        options: dict[str, Any] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._settings = settings or Settings()
        self._vocabulary = Vocabulary.of(tokenizer)
        self._stops = frozenset([self._vocabulary.eos] if stop_token_ids is None else stop_token_ids)
        self._constraint = to_constraint(params, options, self._settings)
        self._make_plan()
        self._source = source_for(self.plan.quotes, options)
        self.reset()

    def reset(self) -> None:
        self._prompt: list[list[int]] | None = None
        self._sequences: dict[tuple[int, ...], Matcher] = {}
        self._cache: MaskCache | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_masker": None, "plan": None, "_cache": None, "_sequences": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._make_plan()

    def _make_plan(self) -> None:
        self._masker = _masker(self._vocabulary, self._settings)
        self.plan = self._masker.planner.plan(self._constraint)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        rows = input_ids.tolist()
        self._prompt = self._prompt or rows
        start = len(self._prompt[0])
        if any(row[:start] not in self._prompt for row in rows):
            raise ValueError("this processor has begun on other prompts; call reset() before the next generation")
        outputs = [tuple(row[start:]) for row in rows]
        previous, self._sequences = self._sequences, {}
        # Compiling needs no lock, and so holds up no other thread.
        cache = self._cache = self._cache or self._masker.cache(self.plan, Stops(self._stops), source=self._source)
        with self._masker.lock:
            for output in dict.fromkeys(outputs):
                self._sequences[output] = self._matcher(output, previous, cache)
            matchers = [self._sequences[output] for output in outputs]
            masks = self._masker.masks(matchers)
            self._masker.pacer.step(matchers)
        for matcher in matchers:
            if matcher.error and matcher.error != _OFF_TRACK:
                raise EngineError(matcher.error)
        # A beam that was filled up with a forbidden token keeps no token at all, so that it can never finish.
        dense = [bytes(len(m.base)) if s.error else m.dense() for s, m in zip(matchers, masks, strict=True)]
        scores, numbers = scores.clone(), torch.arange(len(rows) + 1, dtype=torch.int32, device=scores.device)
        apply_masks(scores, torch.from_numpy(stacked(dense)).to(scores.device), numbers[:-1, None], numbers)
        return scores

    def _matcher(self, output: tuple[int, ...], previous: dict[tuple[int, ...], Matcher], cache: MaskCache) -> Matcher:
        matcher = previous.pop(output[:-1], None) if output else None
        fresh = output if matcher is None else output[-1:]
        matcher = matcher or Matcher(self._masker, cache)
        if not matcher.accept(list(fresh)) and not matcher.error:
            matcher.fail(_OFF_TRACK)
        return matcher


_OFF_TRACK = "a token outside the mask was chosen"


def _masker(vocabulary: Vocabulary, settings: Settings) -> Masker:
    key = hashlib.sha256(pickle.dumps([vocabulary.tokens, sorted(vocabulary.special.items())])).digest(), settings
    with _maskers_lock:
        return _maskers.get(key) or _maskers.setdefault(key, Masker(Planner(vocabulary, settings)))
