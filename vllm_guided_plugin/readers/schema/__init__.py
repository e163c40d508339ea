"""JSON Schema: read into formulas, brought to a union of shapes for each type, and lowered to a grammar."""

from .lowering import Compiler, read_schema
from .spelling import Style

__all__ = ["Compiler", "Style", "read_schema"]
