"""The grammar engines, in the order in which `auto` tries them. None is imported until it is needed."""

from .base import Engine
from .guidance import Guidance
from .outlines import Outlines
from .xgrammar import Xgrammar

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (Guidance, Xgrammar, Outlines)}
