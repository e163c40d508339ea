"""JSON Schema: read into formulas, brought to a union of shapes for each type, and lowered to a grammar."""

from .lowering import Compiler, any_value, read_schema
from .spelling import Style

__all__ = ["Compiler", "Style", "any_value", "read_schema"]
