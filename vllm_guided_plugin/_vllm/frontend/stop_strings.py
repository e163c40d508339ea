"""An output that a `stop` string has ended is `length`, until a helper finds that it meets its constraint."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import ModuleType
from typing import Any

from ...constraint import PREFIX_OPTION
from ...log import log_if_a_bug
from ...plan import unpack
from ..gate import Opening, opening_of
from ..patching import Call, wraps
from ..planners import planner_for
from . import metrics
from .outputs import UncheckedStop
from .splitting import Splitter


def patch_async_llm(module: ModuleType) -> None:
    @wraps(module.AsyncLLM, "generate")
    def _(call: Call) -> Any:
        params = call["sampling_params"]
        is_at_risk = params.stop and params.structured_outputs is not None
        return _checked(call["self"], call.proceed()) if is_at_risk else call.proceed()


async def _checked(engine: Any, results: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    async with aclosing(results):
        async for result in results:
            for output in _unchecked(result):
                await asyncio.to_thread(_check, engine, output)
            yield result


def patch_engine(module: ModuleType) -> None:
    @wraps(module.LLMEngine, "step")
    def _(call: Call) -> Any:
        results = call.proceed()
        for output in (output for result in results for output in _unchecked(result)):
            _check(call["self"], output)
        return results


def _unchecked(result: Any) -> list[Any]:
    outputs = result.outputs if isinstance(result.outputs, list) else []
    return [output for output in outputs if isinstance(output.stop_reason, UncheckedStop)]


def _check(engine: Any, output: Any) -> None:
    stop, output.stop_reason = output.stop_reason, str(output.stop_reason)
    try:
        if _is_whole(engine, stop):
            output.finish_reason = "stop"
        else:
            metrics.CUT_OUTPUTS.inc()
    except Exception as error:
        log_if_a_bug(error)


def _is_whole(engine: Any, stop: UncheckedStop) -> bool:
    from vllm.reasoning import ReasoningParserManager

    request, config, tokenizer = stop.request, engine.vllm_config.structured_outputs_config, engine.renderer.tokenizer
    params, planner = request.sampling_params, planner_for(engine.model_config, config, tokenizer)
    prefix, reasoner = (params.extra_args or {}).get(PREFIX_OPTION) or "", None
    if config.reasoning_parser and not (config.enable_in_reasoning or request.reasoning_ended or prefix):
        reasoner_class = ReasoningParserManager.get_reasoning_parser(config.reasoning_parser)
        reasoner = reasoner_class(tokenizer=tokenizer, **request.reasoning_parser_kwargs or {})
    splitter = Splitter(reasoner, planner.vocabulary, request.prompt_token_ids or [], opening_of(params) or Opening())
    answer = splitter.split(stop.text, stop.tokens, is_last=True).answer
    whole = prefix + answer if isinstance(prefix, str) else prefix + answer.encode()
    return planner.follow(unpack(params.structured_outputs._backend), whole, request.cache_salt).is_whole
