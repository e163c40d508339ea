"""The `vllm-guided` command."""

from .commands import main

__all__ = ["main"]
