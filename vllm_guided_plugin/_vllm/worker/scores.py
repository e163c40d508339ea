"""The worker's end of `guided_scores`: it measures the logits of the requests that ask, around their masks."""

from typing import Any

import torch
from vllm.v1.outputs import AsyncModelRunnerOutput

from ...scores.logits import Meter
from ..patching import Call, wraps
from ..scored_steps import MeasuredOutput, ScoredMasks, extended


class _Step:
    """The measuring of one step. Each request has `width` rows: one before each draft token, and one after them all."""

    def __init__(self, ids: list[str], stride: int) -> None:
        self.ids, self.width = ids, stride
        self.meter: Meter | None = None

    def before_masks(self, logits: torch.Tensor, batch: Any) -> Meter:
        places = {id: place for place, id in enumerate(batch.req_ids)}
        self._places = torch.tensor([places[id] for id in self.ids]).to(logits.device, non_blocking=True)
        self.width = self.width if batch.num_draft_tokens else 1
        # Only the device knows how many rows each request has. Those past its last repeat that one.
        starts, ends = batch.cu_num_logits[self._places, None], batch.cu_num_logits[self._places + 1, None]
        rows = torch.minimum(starts + torch.arange(self.width, device=logits.device), ends - 1)
        self.meter = Meter(logits, rows.flatten().long())
        return self.meter

    def after_sampling(self, sampled: torch.Tensor) -> None:
        if self.meter is not None:
            columns = torch.arange(self.width, device=sampled.device).clamp(max=sampled.shape[1] - 1)
            self.meter.after_sampling(sampled[self._places][:, columns].flatten())

    def added_to(self, output: Any) -> Any:
        if self.meter is None:
            return output
        tokens = dict(zip(output.req_ids, output.sampled_token_ids, strict=True))
        measurements = {
            id: [self.meter.measurement(index * self.width + n, token) for n, token in enumerate(tokens[id])]
            for index, id in enumerate(self.ids)
        }
        return extended(output, MeasuredOutput, measurements=measurements)


class _LaterOutput(AsyncModelRunnerOutput):
    """vLLM copies its output to the host after the meter has, so one wait covers both."""

    def __init__(self, output: Any, step: _Step) -> None:
        self._output, self._step = output, step

    def get_output(self) -> Any:
        return self._step.added_to(self._output.get_output())

    def get_kv_connector_output(self) -> Any:
        return self._output.get_kv_connector_output()


def attach_meter(wrapper: Any) -> str | None:
    """Patch this one worker, given vLLM's wrapper around it. The result is the reason if it cannot give scores."""
    worker = wrapper.worker
    if getattr(worker, "measures_logits", False):
        return None
    runner: Any = getattr(worker, "model_runner", None)
    if not (hasattr(runner, "structured_outputs_worker") and hasattr(runner, "sample")):
        return f"this server's worker, a {type(worker).__name__}, does not show its logits to the plugin"
    if getattr(runner, "batch_sharder", None) is not None:
        return "no one worker has the logits under batch-sharded sampling"
    # Only the last stage of a pipeline has one.
    if (applier := runner.structured_outputs_worker) is not None:
        _patch(worker, runner, applier)
    return None


def _patch(worker: Any, runner: Any, applier: Any) -> None:
    step: _Step | None = None

    @wraps(worker, "sample_tokens")
    def _(call: Call) -> Any:
        nonlocal step
        if not isinstance(masks := call["grammar_output"], ScoredMasks):
            return call.proceed()
        step = measured = _Step(masks.scored_ids, applier.mask_stride)
        try:
            output = call.proceed()
        finally:
            step = None
        is_later = isinstance(output, AsyncModelRunnerOutput)
        return _LaterOutput(output, measured) if is_later else measured.added_to(output)

    @wraps(applier, "apply_grammar_bitmask")
    def _(call: Call) -> None:
        meter = step and step.before_masks(call["logits"], call["input_batch"])
        call.proceed()
        if meter:
            meter.after_masks(call["logits"])

    @wraps(runner, "sample")
    def _(call: Call) -> Any:
        result = call.proceed()
        if step is not None:
            step.after_sampling(result[0].sampled_token_ids)
        return result
