"""Structural tags: how vLLM describes tool calls amid free text."""

from .reader import read_tag
from .tools import TOOLS_KEY, read_tool_schema

__all__ = ["TOOLS_KEY", "read_tag", "read_tool_schema"]
