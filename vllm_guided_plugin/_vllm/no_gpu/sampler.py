"""vLLM's sampler in numpy: the same steps in the same order, with other random numbers."""

from typing import Any

import numpy as np
import numpy.typing as npt

Logits = npt.NDArray[np.float32]


def sample(logits: Logits, params: Any, prompt: list[int], output: list[int], rng: np.random.Generator | None) -> int:
    """The next token, from logits that a constraint has masked already. Without `rng` it is the likeliest one."""
    logits = logits.copy()
    if params.allowed_token_ids:
        logits[np.setdiff1d(np.arange(len(logits)), params.allowed_token_ids)] = -np.inf
    for token, bias in (params.logit_bias or {}).items():
        logits[token] += bias
    if len(output) < params.min_tokens:
        _forbid_stopping(logits, params)
    _penalize(logits, params, prompt, output)
    for *prefix, last in params.bad_words_token_ids or ():
        if output[len(output) - len(prefix) :] == prefix:
            logits[last] = -np.inf
    if rng is None or not params.temperature or logits.max() == -np.inf:
        return int(logits.argmax())
    order = np.argsort(-logits)[: params.top_k if params.top_k > 0 else None]
    scaled = logits[order] / params.temperature
    weights = np.exp(scaled - scaled[0])
    mass = np.cumsum(weights[weights >= params.min_p])
    kept = scaled[: np.searchsorted(mass, params.top_p * mass[-1]) + 1]
    return int(order[(kept + rng.gumbel(size=len(kept))).argmax()])


def _forbid_stopping(logits: Logits, params: Any) -> None:
    """`min_tokens` gives way where a constraint allows nothing but a stop."""
    stops = list(params.all_stop_token_ids)
    saved, logits[stops] = logits[stops], -np.inf
    if params.structured_outputs is not None and logits.max() == -np.inf:
        logits[stops] = saved


def _penalize(logits: Logits, params: Any, prompt: list[int], output: list[int]) -> None:
    if (penalty := params.repetition_penalty) != 1:
        seen = np.unique([*prompt, *output])
        logits[seen] *= np.where(logits[seen] > 0, 1 / penalty, penalty)
    if output and (params.frequency_penalty or params.presence_penalty):
        written, counts = np.unique(output, return_counts=True)
        logits[written] -= params.frequency_penalty * counts + params.presence_penalty
