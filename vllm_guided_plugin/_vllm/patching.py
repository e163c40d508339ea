"""How a function of vLLM's is wrapped.

A wrapper never restates the parameters of its original. It is given the call as it was made, so it takes exactly the
calls that the original takes, by position or by keyword, in any version of vLLM.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any


class _Original:
    """A function that has been replaced, with the position of each parameter that may be given by position."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.signature = function, inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.positions = {p.name: index for index, p in enumerate(parameters) if p.kind <= p.POSITIONAL_OR_KEYWORD}


class Call:
    """One call of a wrapped function. `call["name"]` reads or replaces an argument, however it was passed."""

    __slots__ = ("_original", "named", "positional")

    def __init__(self, original: _Original, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        self._original, self.positional, self.named = original, positional, named

    def __getitem__(self, name: str) -> Any:
        position = self._original.positions.get(name, len(self.positional))
        if position < len(self.positional):
            return self.positional[position]
        if name in self.named:
            return self.named[name]
        bound = self._original.signature.bind(*self.positional, **self.named)
        bound.apply_defaults()
        return bound.arguments[name]

    def __setitem__(self, name: str, value: Any) -> None:
        position = self._original.positions.get(name, len(self.positional))
        if position < len(self.positional):
            self.positional = (*self.positional[:position], value, *self.positional[position + 1 :])
        else:
            self.named[name] = value

    def proceed(self) -> Any:
        """Run the original."""
        return self._original.function(*self.positional, **self.named)


def wraps(owner: Any, name: str) -> Callable[[Callable[[Call], Any]], None]:
    """Replace `owner.name` by the decorated function of a `Call`. The owner is a module, a class or an instance."""

    def install(wrapper: Callable[[Call], Any]) -> None:
        found = inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name)
        kind = type(found) if isinstance(found, classmethod | staticmethod) else None
        patched = wrapped(found.__func__ if kind else found, wrapper)
        setattr(owner, name, kind(patched) if kind else patched)

    return install


def wraps_validator(model: Any, name: str) -> Callable[[Callable[[Call], Any]], None]:
    """Like `wraps`, for a pydantic model's validator. pydantic holds on to the function itself, not to its name."""

    def install(wrapper: Callable[[Call], Any]) -> None:
        validator = model.__pydantic_decorators__.model_validators[name]
        validator.func = wrapped(validator.func, wrapper)
        model.model_rebuild(force=True)

    return install


def prepares_body(model: Any) -> Callable[[Callable[[dict[str, Any]], dict[str, Any]]], None]:
    """Have a pydantic model pass each body through the decorated function, before its own `before` validators."""

    def install(prepare: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        def validate(data: Any) -> Any:
            return prepare(data) if isinstance(data, dict) else data

        validators = model.__pydantic_decorators__.model_validators
        # pydantic has no public way to add one to a finished class. It runs the last of them first.
        template, name = next(iter(validators.values())), f"guided_validator_{len(validators)}"
        setattr(model, name, staticmethod(validate))
        validators[name] = replace(
            template, cls_var_name=name, func=validate, info=replace(template.info, mode="before")
        )
        model.model_rebuild(force=True)

    return install


def wrapped(function: Callable[..., Any], wrapper: Callable[[Call], Any]) -> Callable[..., Any]:
    """A function with the name and signature of `function`, whose calls go to `wrapper`."""
    original = _Original(function)

    def call(*positional: Any, **named: Any) -> Any:
        return wrapper(Call(original, positional, named))

    async def call_async(*positional: Any, **named: Any) -> Any:
        return await wrapper(Call(original, positional, named))

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(wrapper) else call)
