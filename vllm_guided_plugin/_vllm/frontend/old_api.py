"""`GuidedDecodingParams`, `SamplingParams(guided_decoding=...)` and `generate(guided_options_request=...)`.

vLLM removed them. This can go with their last user.
"""

import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from ...classes import as_schema
from ...constraint import KINDS
from ...errors import ConstraintError
from ...params import GuidedDecodingParams, kinds_in, request_options
from ...request.spellings import Spelled, guided_fields, only_one
from ..patching import Call, wraps

_SHARED = (*KINDS, "disable_any_whitespace", "disable_additional_properties", "whitespace_pattern")


def patch_params(module: ModuleType) -> None:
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
    reduce = stock.__reduce__

    def reduce_by_public_name(params: Any) -> tuple[Any, ...]:
        owner, *rest = reduce(params)
        return facade if owner is stock else owner, *rest

    stock.__reduce__ = reduce_by_public_name
    stock.guided_decoding = property(get_guided, set_guided)

    @wraps(stock, "from_optional")
    def _(call: Call) -> Any:
        guided = call.named.pop("guided_decoding", None)
        return with_guided(call.proceed(), guided)

    vars(module).update(SamplingParams=facade, GuidedDecodingParams=GuidedDecodingParams)
    vars(sys.modules["vllm"]).pop("SamplingParams", None)


def patch_llm(module: ModuleType) -> None:
    @wraps(module.LLM, "generate")
    def _(call: Call) -> Any:
        if (guided := _read_options_request(call.named.pop("guided_options_request", None))) is not None:
            given = call["sampling_params"] or call["self"].get_default_sampling_params()
            many = isinstance(given, Sequence)
            call["sampling_params"] = [_constrained(p, guided) for p in given] if many else _constrained(given, guided)
        return call.proceed()


def _read_options_request(options: Any) -> GuidedDecodingParams | None:
    """From a dict, or an object, with the `guided_*` fields of an HTTP request and `guided_json_object`."""
    given = dict(options if isinstance(options, Mapping) else getattr(options, "__dict__", {}))
    if "guided_json" in given:
        given["guided_json"] = as_schema(given["guided_json"])
    found = [Spelled("guided_json_object", "json_object", value=True)] if given.pop("guided_json_object", None) else []
    if (tag := given.pop("structural_tag", None)) is not None:
        found.append(Spelled("structural_tag", "structural_tag", tag))
    if unknown := [name for name in given if not str(name).startswith("guided_")]:
        raise ConstraintError("option", f"unknown field; write guided_{unknown[0]}", "guided_options_request")
    if (chosen := only_one(found + guided_fields(given))) is None:
        return None
    return GuidedDecodingParams(
        **{chosen.kind: chosen.value},
        backend=given.get("guided_decoding_backend"),
        whitespace_pattern=given.get("guided_whitespace_pattern"),
    )


def _constrained(params: Any, guided: GuidedDecodingParams) -> Any:
    if params.structured_outputs is not None:
        raise ConstraintError("option", "the sampling parameters give another constraint", "guided_options_request")
    params = params.clone()
    params.guided_decoding = guided
    return params
