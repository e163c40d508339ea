"""`GuidedDecodingParams` and `SamplingParams(guided_decoding=...)`, which vLLM removed. Can go with their last user."""

import sys
from types import ModuleType
from typing import Any

from ..constraint import KINDS
from ..errors import ConstraintError
from ..params import GuidedDecodingParams, kinds_in, request_options

_SHARED = (*KINDS, "disable_any_whitespace", "disable_additional_properties", "whitespace_pattern")


def patch(module: ModuleType) -> None:
    """A msgspec `Struct` cannot take a new keyword, so a facade takes it and returns an instance of the real class."""
    stock: Any = module.SamplingParams

    def get_guided(params: Any) -> GuidedDecodingParams | None:
        outputs, backend = params.structured_outputs, (params.extra_args or {}).get("guided_decoding_backend")
        return outputs and GuidedDecodingParams(backend=backend, **{name: getattr(outputs, name) for name in _SHARED})

    def set_guided(params: Any, guided: GuidedDecodingParams | None) -> None:
        params.structured_outputs = None
        if guided is not None and kinds_in(guided):
            params.structured_outputs = module.StructuredOutputsParams(**{n: getattr(guided, n) for n in _SHARED})
            params.extra_args = {**(params.extra_args or {}), **request_options(guided)} or None

    def with_guided(params: Any, guided: GuidedDecodingParams | None) -> Any:
        if guided is not None:
            if params.structured_outputs is not None:
                raise ConstraintError("option", "give guided_decoding or structured_outputs, not both")
            set_guided(params, guided)
        return params

    class Facade(type(stock)):  # type: ignore[misc]
        def __call__(cls, *arguments: Any, guided_decoding: Any = None, **named: Any) -> Any:
            build = stock if cls is facade else super().__call__
            return with_guided(build(*arguments, **named), guided_decoding)

        def __instancecheck__(cls, instance: Any) -> bool:
            return type.__instancecheck__(stock if cls is facade else cls, instance)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return type.__subclasscheck__(stock if cls is facade else cls, subclass)

    facade = Facade("SamplingParams", (stock,), {"__module__": module.__name__, "__doc__": stock.__doc__})
    reduce, from_optional = stock.__reduce__, stock.from_optional

    def reduce_by_public_name(params: Any) -> tuple[Any, ...]:
        owner, *rest = reduce(params)
        return facade if owner is stock else owner, *rest

    stock.__reduce__ = reduce_by_public_name
    stock.guided_decoding = property(get_guided, set_guided)
    stock.from_optional = staticmethod(
        lambda *arguments, guided_decoding=None, **named: with_guided(
            from_optional(*arguments, **named), guided_decoding
        )
    )
    vars(module).update(SamplingParams=facade, GuidedDecodingParams=GuidedDecodingParams)
    vars(sys.modules["vllm"]).pop("SamplingParams", None)
