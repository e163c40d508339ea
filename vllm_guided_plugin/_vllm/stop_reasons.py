"""The values of `stop_reason` by which the engine core tells the front end, and the client, how an output ended."""

from ..errors import INTERNAL_ERROR

CLOSED = "guided_close"
STILL_REASONING = "guided_still_reasoning"
# Followed by the reason.
FAILED = "the output cannot go on within its constraint: "
FAILED_BY_A_BUG = FAILED + INTERNAL_ERROR
