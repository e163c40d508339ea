"""Give the engine core our manager, and prove that it is used. Can go when vLLM has a registry for such backends."""

from logging import INFO, WARNING
from types import ModuleType
from typing import Any

from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request

from ... import compiled
from ...log import logger
from ...settings import flag
from ..compatibility import is_on
from ..engine_args import settings_of
from ..patching import Call, wraps
from ..seams.optional import SITTING_OUT
from ..speculation import is_drafting
from . import drafts, sitting_out
from .manager import GuidedManager

_PROBE_ID = "guided-start-up-probe"


class _ManagerReachedError(Exception):
    """Ends the probe before the scheduler does anything with its answer."""


def patch(module: ModuleType) -> None:
    # The core imports the class by name, so this is the binding that counts.
    vars(module)["StructuredOutputManager"] = GuidedManager
    # A front end calls these two by name. `__init__` cannot be wrapped: a spawned core loads plugins inside it.
    module.EngineCore.guided_start = _start
    module.EngineCore.guided_totals = lambda core: core.structured_output_manager.take_totals()

    @wraps(module.EngineCore, "add_request")
    def _(call: Call) -> Any:
        """For a front end without the plugin."""
        _start(call["self"])
        return call.proceed()


def _start(core: Any) -> None:
    """Once for each core, when it has its scheduler. Raises if constraints would not be enforced."""
    if vars(core).get("guided_has_started"):
        return
    config, manager = core.vllm_config, core.structured_output_manager
    if not isinstance(manager, GuidedManager):
        raise RuntimeError(f"the engine core has a {type(manager).__name__}, and not the plugin's manager")
    if config.model_config.runner_type == "generate":
        _prove_that_masks_are_ours(core.scheduler, manager)
    if not settings_of(config.structured_outputs_config).mask_table:
        logger.info("Guided decoding sends dense masks, which vLLM applies (%s is off).", flag("mask_table"))
    logger.log(WARNING if compiled.WHY_INTERPRETED else INFO, "Guided decoding's masks are %s.", compiled.STATUS)
    if is_on(SITTING_OUT):
        sitting_out.attach(core.scheduler, manager)
    if is_drafting(config):
        drafts.attach(core)
    core.guided_has_started = True


def _prove_that_masks_are_ours(scheduler: Any, manager: Any) -> None:
    """Ask the scheduler for the masks of a made-up step, which has one constrained request. Nothing is run."""
    params = SamplingParams(max_tokens=1, structured_outputs=StructuredOutputsParams(regex="a"))
    step = SchedulerOutput.make_empty()
    step.num_scheduled_tokens, step.has_structured_output_requests = {_PROBE_ID: 1}, True

    def reached(*_: Any, **__: Any) -> None:
        raise _ManagerReachedError

    scheduler.requests[_PROBE_ID] = Request(_PROBE_ID, [0], params, None)
    manager.grammar_bitmask = reached
    try:
        scheduler.get_grammar_bitmask(step)
    except _ManagerReachedError:
        return
    finally:
        del scheduler.requests[_PROBE_ID], manager.grammar_bitmask
    raise RuntimeError(f"the scheduler, a {type(scheduler).__name__}, does not ask the plugin's manager for masks")
