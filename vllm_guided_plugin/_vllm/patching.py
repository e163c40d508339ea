"""How a patch is applied."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def wraps(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace `owner.name` by the decorated function, which gets the original as its first argument."""

    def install(wrapper: Callable[..., Any]) -> None:
        found = inspect.getattr_static(owner, name)
        kind = type(found) if isinstance(found, classmethod | staticmethod) else None
        original = found.__func__ if kind else found

        def call(*arguments: Any, **named: Any) -> Any:
            return wrapper(original, *arguments, **named)

        async def call_async(*arguments: Any, **named: Any) -> Any:
            return await wrapper(original, *arguments, **named)

        patched = functools.wraps(original)(call_async if inspect.iscoroutinefunction(wrapper) else call)
        setattr(owner, name, kind(patched) if kind else patched)

    return install
