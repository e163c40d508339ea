"""The plugin's logger, and what may go into it. It sits below vLLM's, and so shares a server's level and format."""

import logging
import re
import traceback
from time import monotonic

from .errors import INTERNAL_ERROR, ConstraintError, EngineError, OverloadedError, printable

logger = logging.getLogger("vllm.guided")

_OPENING_QUOTE = re.compile(r"""(?<!\w)b?['"]""")
# A bug can recur in every step. Its traceback is logged once in this many seconds.
_QUIET_SECONDS = 60
_last_logged: dict[tuple[tuple[str, int], ...], float] = {}


def for_the_log(error: object) -> str:
    """A refusal or a failure as one line, with its place. It ends where it first quotes a request's text."""
    place, reason = (error.place, error.reason) if isinstance(error, ConstraintError) else ("", str(error))
    before, *quoted = _OPENING_QUOTE.split(reason.partition("\n")[0], maxsplit=1)
    reason = printable(before) + "..." * len(quoted)
    return f"at {place}: {reason}" if place else reason


def traceback_of(error: BaseException) -> str:
    """An error's traceback, without what its message quotes."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {for_the_log(error)}"


def log_if_a_bug(error: Exception) -> bool:
    """Whether the error is one that no request should be able to cause. If so, its traceback goes to the log."""
    if isinstance(error, ConstraintError | EngineError | OverloadedError | RecursionError):
        return False
    site = tuple((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__))
    if monotonic() - _last_logged.get(site, float("-inf")) > _QUIET_SECONDS:
        _last_logged[site] = monotonic()
        logger.error("A bug in vllm-guided-plugin.\n%s", traceback_of(error))
    return True


def reason_for(error: Exception) -> str:
    """What a client is told of an error. A bug is logged, and is only `INTERNAL_ERROR`."""
    if log_if_a_bug(error):
        return INTERNAL_ERROR
    return "the output is nested too deeply" if isinstance(error, RecursionError) else str(error)
