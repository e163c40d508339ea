"""From a constraint to a plan, in processes that can be killed."""

from .planner import Planner

__all__ = ["Planner"]
