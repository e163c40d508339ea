"""A request whose masks are slow sits out some steps, so that the rest of its batch keeps most of the scheduler's time.

Can go when vLLM works masks out off the scheduler's thread.
"""

from time import monotonic
from typing import Any

from ..patching import Call, wraps
from .grammar import grammar_of


def attach(scheduler: Any, manager: Any) -> None:
    @wraps(scheduler, "schedule")
    def _(call: Call) -> Any:
        if (now := monotonic()) < manager.latest_wait():
            waiting = [
                each for each in scheduler.running if (g := grammar_of(each)) is not None and now < g.waits_until
            ]
            # With nobody else to serve, waiting would gain nothing.
            for request in waiting if len(waiting) < len(scheduler.running) else ():
                # The call counts one step on before it looks.
                request.next_decode_eligible_step = max(request.next_decode_eligible_step, scheduler.current_step + 2)
        return call.proceed()
