"""A model's tokenizer, loaded as a server would load it."""

from typing import Any


def load_tokenizer(model: str) -> Any:
    from vllm.tokenizers import get_tokenizer

    return get_tokenizer(model)
