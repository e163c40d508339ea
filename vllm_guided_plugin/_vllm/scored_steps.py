"""How the measurements for `guided_scores` are asked for, and how they travel from a worker to the front end.

vLLM's messages have no field for them. Between core and worker they ride in subclasses, and from the core to the front
end among an output's trace headers. Can go when those messages can carry a plugin's data.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from vllm.v1.core.sched.output import GrammarOutput
from vllm.v1.outputs import ModelRunnerOutput

from ..scores.measurements import Measurement

# Its value is the packed measurements of an output's last new tokens, which are those under its constraint.
HEADER = "guided-measurements"


@dataclass
class ScoredMasks(GrammarOutput):
    """A step's masks, with the requests whose logits are to be measured."""

    scored_ids: list[str]


@dataclass
class MeasuredOutput(ModelRunnerOutput):
    """A step's output, with a measurement for each new token of each such request."""

    measurements: dict[str, list[Measurement]] = field(default_factory=dict)


def extended(message: Any, subclass: type, **more: Any) -> Any:
    """The same message as one of these subclasses."""
    return subclass(**{each.name: getattr(message, each.name) for each in fields(message)}, **more)
