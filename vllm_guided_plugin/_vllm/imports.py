"""Run code when a module has been imported, so that no process imports a part of vLLM only to patch it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[ModuleType], None]]] = {}


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    _waiting.setdefault(name, []).append(action)
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)
    _run_finished()


def is_imported(name: str) -> bool:
    return name in sys.modules and not getattr(sys.modules[name].__spec__, "_initializing", False)


def _run_finished() -> None:
    for name in [name for name in list(_waiting) if is_imported(name)]:
        _run(name)


def _run(name: str) -> None:
    for action in _waiting.pop(name, ()):
        action(sys.modules[name])


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("vllm."):
            return None
        # A module that was already being imported when we began to wait is noticed at vLLM's next import.
        _run_finished()
        spec = PathFinder.find_spec(name, path, target) if name in _waiting else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                _run(name)

            spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec
