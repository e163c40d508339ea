"""The ways a constraint is turned down."""

import re
from typing import Any, Literal

Cause = Literal["malformed", "unsatisfiable", "unsupported", "limit", "option", "internal"]
# All that a client is told of a bug.
INTERNAL_ERROR = "vllm-guided-plugin ran into a bug; the log has its traceback"


class ConstraintError(ValueError):
    """The constraint is refused. `place` is a JSON pointer, a line and column, or an option's name."""

    # Set by an offline `LLM`: which of its prompts has the constraint, counting from 0.
    prompt_index: int | None = None

    def __init__(self, cause: Cause, reason: str, place: str = "", *, has_caret: bool = False) -> None:
        self.has_caret = has_caret
        # Only the indented lines of `with_caret` survive as line breaks.
        lines = reason.split("\n    ")
        self.cause, self.reason, self.place = cause, "\n    ".join(map(printable, lines)), printable(place)
        # Not `super()`: a subclass may also be one of vLLM's errors, which take other arguments.
        ValueError.__init__(self, f"at {self.place}: {self.reason}" if place else self.reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConstraintError, (self.cause, self.reason, self.place)

    def report(self) -> dict[str, str]:
        return {"cause": self.cause, "place": self.place, "reason": self.reason}

    def showing(self, source: str) -> "ConstraintError":
        """The same refusal with a caret under its place, if that is a line of `source` and it has none yet."""
        at = re.fullmatch(r"line (\d+)(?:, column (\d+))?", self.place)
        if at is None or self.has_caret:
            return self
        offset = sum(len(line) + 1 for line in source.split("\n")[: int(at[1]) - 1]) + int(at[2] or 1) - 1
        reason = with_caret(self.reason, source, min(offset, len(source)))
        return ConstraintError(self.cause, reason, self.place, has_caret=True)

    def within(self, place: str) -> "ConstraintError":
        """The same refusal, for a constraint that sits at `place` in a larger one."""
        return ConstraintError(self.cause, self.reason, f"{place}, {self.place}" if self.place else place)


class TimingError(ConstraintError):
    """A refusal that a measurement of time has caused. It is never remembered, since the next one may differ."""

    def __init__(self, error: ConstraintError) -> None:
        super().__init__(error.cause, error.reason, error.place)

    def __reduce__(self) -> tuple[Any, ...]:
        return TimingError, (ConstraintError(self.cause, self.reason, self.place),)


class OverloadedError(RuntimeError):
    """Too many constraints are waiting to be planned. The same request may succeed later."""


class EngineError(RuntimeError):
    """An engine cannot compile a constraint, or cannot go on with an output."""


class TooSlowError(EngineError):
    """One output's mask takes longer than a step may."""


def refusal_at(cause: Cause, reason: str, source: str, offset: int) -> ConstraintError:
    """A refusal that shows its place in the source."""
    return ConstraintError(cause, with_caret(reason, source, offset), line_and_column(source, offset), has_caret=True)


def printable(text: str) -> str:
    """Messages quote users' text, which must not forge a log line or fail to encode."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:2000])


def line_and_column(text: str, offset: int) -> str:
    line_start = text.rfind("\n", 0, offset) + 1
    return f"line {text.count(chr(10), 0, offset) + 1}, column {offset - line_start + 1}"


def with_caret(reason: str, text: str, offset: int) -> str:
    """The reason, then the line around `offset` with a caret under it."""
    before = printable(text[max(0, offset - 40) : offset].rpartition("\n")[2])
    after = printable(text[offset : offset + 40].partition("\n")[0])
    return f"{reason}\n    {before}{after}\n    {' ' * len(before)}^"
