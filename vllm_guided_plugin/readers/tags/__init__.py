"""Structural tags: how vLLM describes tool calls amid free text."""

from .parameters import SUFFIX_KEY
from .reader import read_tag
from .tools import TOOLS_KEY, read_tool_schema

__all__ = ["SUFFIX_KEY", "TOOLS_KEY", "read_tag", "read_tool_schema"]
