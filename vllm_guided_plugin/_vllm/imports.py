"""Run code when a module has been imported, so that no process imports a part of vLLM only to patch it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[ModuleType], None]]] = {}


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """`action` runs before the statement that imports the module goes on, or now if that is past."""
    if is_imported(name):
        action(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(action)
    if name in sys.modules:
        # vLLM loads the plugin from the middle of its own imports.
        sys.modules[name].__spec__.__class__ = _WatchedSpec
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def is_imported(name: str) -> bool:
    return name in sys.modules and not getattr(sys.modules[name].__spec__, "_initializing", False)


class _WatchedSpec(ModuleSpec):
    """importlib's last step in loading a module is to clear `_initializing` on its spec."""

    def __setattr__(self, attribute: str, value: Any) -> None:
        super().__setattr__(attribute, value)
        # A module whose import failed is no longer listed.
        if attribute == "_initializing" and not value and self.name in sys.modules:
            for action in _waiting.pop(self.name, ()):
                action(sys.modules[self.name])


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _waiting else None
        if spec is not None:
            spec.__class__ = _WatchedSpec
        return spec
