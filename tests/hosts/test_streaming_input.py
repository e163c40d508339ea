"""One request whose prompt arrives in turns, each answered under a constraint."""

import asyncio
import re

from support import MODEL, assert_conforms, record

SCHEMA = record(kind={"enum": ["sedan", "SUV"]})


async def answers(engine, constraints, all_at_once):
    from vllm.engine.protocol import StreamingInput
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    def params(constraint):
        outputs = constraint and StructuredOutputsParams(**constraint)
        return SamplingParams(max_tokens=60, output_kind=RequestOutputKind.DELTA, structured_outputs=outputs)

    answered = asyncio.Semaphore(len(constraints) if all_at_once else 0)

    async def turns():
        for constraint in constraints:
            yield StreamingInput("Go.", params(constraint))
            await answered.acquire()

    texts = [""]
    async for result in engine.generate(turns(), params(constraints[0]), f"turns-{all_at_once}"):
        for output in result.outputs:
            texts[-1] += output.text
            if output.finish_reason:
                texts.append("")
                answered.release()
    return texts[: len(constraints)]


def test_each_turn_starts_its_constraint_afresh(monkeypatch):
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.v1.engine.async_llm import AsyncLLM

    monkeypatch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    digits = {"regex": "[0-9]{3}"}

    async def run():
        arguments = AsyncEngineArgs(MODEL, load_format="dummy", enforce_eager=True, max_model_len=512)
        engine = AsyncLLM.from_engine_args(arguments)
        try:
            constraints = [digits, digits, {"json": SCHEMA}, None, digits]
            return [await answers(engine, constraints, all_at_once) for all_at_once in (True, False)]
        finally:
            engine.shutdown()

    for first, second, car, free, last in asyncio.run(run()):
        assert all(re.fullmatch("[0-9]{3}", text) for text in (first, second, last)) and len(free) > 20
        assert_conforms(SCHEMA, [car])
