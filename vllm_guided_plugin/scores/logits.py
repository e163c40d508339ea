"""Measures a step's logits before and after their masks, without making the host wait for the device."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from .measurements import RANKED, Measurement, Ranking

# How many of the likeliest tokens are kept. Labels need the many, and a mask that allows most tokens has no labels.
_MANY, _FEW = 512, 16
# Tokens are dropped from the end of a ranking while they add up to less than this.
_NEGLIGIBLE = 1e-5
# Bounds the temporary tensors, for which vLLM has set no memory aside.
_ROWS_AT_ONCE = 32


class _Summary(NamedTuple):
    """For each row of logits: its largest entries, and the logarithm of its softmax's denominator."""

    tokens: torch.Tensor
    logits: torch.Tensor
    total: torch.Tensor

    @classmethod
    def of(cls, logits: torch.Tensor, most: int) -> "_Summary":
        top = logits.topk(min(most, logits.shape[1]))
        totals = [rows.float().logsumexp(1, keepdim=True) for rows in logits.split(_ROWS_AT_ONCE)]
        return cls(top.indices, top.values, torch.cat(totals))

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return (logits.float() - self.total).exp().nan_to_num()


class Meter:
    """Measures some `rows` of a step's logits. Make it before the masks are applied, then call its methods in order."""

    def __init__(self, logits: torch.Tensor, rows: torch.Tensor) -> None:
        self._rows, self._before = rows, _Summary.of(logits[rows], _FEW)

    def after_masks(self, logits: torch.Tensor) -> None:
        # A copy, since the sampler changes the logits in place.
        self._masked = logits[self._rows]

    def after_sampling(self, tokens: torch.Tensor) -> None:
        """`tokens` has one for each row, and any number for a row that led to none."""
        masked, before, size = self._masked, self._before, self._masked.shape[1]
        after, tokens = _Summary.of(masked, _MANY), tokens.long().clamp(0, size - 1)[:, None]
        is_barred = masked.gather(1, before.tokens).isneginf()
        is_wide = torch.cat([rows.isneginf().sum(1) for rows in masked.split(_ROWS_AT_ONCE)]) < size // 2
        results = (
            after.probabilities(masked.gather(1, tokens))[:, 0],
            -(after.total - before.total).clamp(max=0).expm1().nan_to_num()[:, 0],
            is_wide,
            after.tokens,
            after.probabilities(after.logits),
            before.tokens,
            before.probabilities(before.logits) * is_barred,
        )
        self._results = [result.to("cpu", non_blocking=True) for result in results]
        del self._masked

    def measurement(self, index: int, token: int) -> Measurement:
        """The measurement of the row at that index in `rows`, once the device has finished the step."""
        probability, removed, is_wide, allowed, weights, barred, lost = (each.numpy()[index] for each in self._results)
        most = _FEW if is_wide else _MANY
        rankings = _ranking(allowed[:most], weights[:most]), _ranking(barred, lost)
        return Measurement(token, float(probability), float(removed), *rankings)


def _ranking(tokens: npt.NDArray[np.int64], probabilities: npt.NDArray[np.float32]) -> Ranking:
    is_kept = (np.cumsum(probabilities[::-1])[::-1] >= _NEGLIGIBLE) & (probabilities > 0)
    ranking = np.empty(np.count_nonzero(is_kept), RANKED)
    ranking["token"], ranking["probability"] = tokens[is_kept], probabilities[is_kept]
    return ranking
