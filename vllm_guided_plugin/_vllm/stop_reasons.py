"""The values of `stop_reason` by which the engine core tells the front end, and the client, how an output ended."""

import json

from ..errors import INTERNAL_ERROR

CLOSED = "guided_close"
STILL_REASONING = "guided_still_reasoning"
# Followed by the reason.
FAILED = "the output cannot go on within its constraint: "
FAILED_BY_A_BUG = FAILED + INTERNAL_ERROR
# Followed by the real one. It says that a matcher has accepted the whole output, and never reaches a client.
_VOUCHED = "guided_vouched:"


def vouched_for(stop_reason: int | str | None) -> str:
    return _VOUCHED + json.dumps(stop_reason)


def is_vouched_for(stop_reason: object) -> bool:
    return isinstance(stop_reason, str) and stop_reason.startswith(_VOUCHED)


def unvouched(stop_reason: str) -> object:
    return json.loads(stop_reason.removeprefix(_VOUCHED))
