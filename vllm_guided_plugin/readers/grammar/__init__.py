"""Context-free grammars, in Lark and in GBNF."""

from .dialects import read_grammar

__all__ = ["read_grammar"]
