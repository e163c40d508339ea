"""Regexes, in Python's dialect (the `regex` constraint, Lark terminals) and ECMA-262's (JSON Schema)."""

from .lowering import read_pattern, read_regex, read_terminal, spells_whole_value

__all__ = ["read_pattern", "read_regex", "read_terminal", "spells_whole_value"]
