"""The grammar engines. No other project's is imported until it is needed."""

from .base import Capabilities, Engine
from .guidance import Guidance
from .native import Native
from .outlines import Outlines
from .xgrammar import Xgrammar

__all__ = ["ENGINES", "EXTERNAL", "Native"]

EXTERNAL: dict[str, type[Engine]] = {engine.name: engine for engine in (Guidance, Xgrammar, Outlines)}
ENGINES: dict[str, type[Capabilities]] = {Native.name: Native, **EXTERNAL}
