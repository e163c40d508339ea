"""A model's tokenizer, loaded as a server would load it."""

from typing import Any

from .compatibility import require
from .seams.optional import NAMED_TOKENIZERS


def load_tokenizer(model: str) -> Any:
    require(NAMED_TOKENIZERS)
    from vllm.tokenizers import get_tokenizer

    return get_tokenizer(model)
