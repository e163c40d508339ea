"""Structural tags: how vLLM describes tool calls amid free text."""

from .reader import read_tag

__all__ = ["read_tag"]
