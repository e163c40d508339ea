"""Refusals and failures as the exceptions that vLLM turns into the right HTTP status."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Self

from vllm.exceptions import GracefulHTTPError, VLLMValidationError

from ...errors import ConstraintError, OverloadedError
from ...log import for_the_log, logger
from ..stop_reasons import FAILED_BY_A_BUG
from . import metrics
from .exchange import current_exchange


class _AlreadyLoggedError(Exception):
    """An error that has its one line in the log. Its message may quote the request, so vLLM must not log it again."""

    def __new__(cls, *arguments: object) -> Self:
        # Several of vLLM's endpoints log whatever they catch, and its handlers may be set up at any time before this.
        for handler in (*logging.getLogger("vllm").handlers, *logging.getLogger().handlers):
            handler.addFilter(_is_no_repeat)
        return super().__new__(cls, *arguments)


class ConstraintRefusedError(_AlreadyLoggedError, ConstraintError, VLLMValidationError):
    """Ours for an offline caller to catch, and vLLM's so that a server answers 400."""

    parameter = value = None


class _PlanningBugError(_AlreadyLoggedError, ConstraintError, GracefulHTTPError):
    http_status = HTTPStatus.INTERNAL_SERVER_ERROR


class _BodyRefusedError(_AlreadyLoggedError, VLLMValidationError):
    """No `ValueError`, which a pydantic validator would bury in a report of its own."""


class OutputFailedError(_AlreadyLoggedError):
    """An output that could not go on within its constraint."""


class _DeadEndError(OutputFailedError, VLLMValidationError):
    """The request's fault: a 400."""


class _OutputBugError(OutputFailedError, GracefulHTTPError):
    """The plugin's fault: a 500."""


def output_failure(stop_reason: str) -> OutputFailedError:
    if stop_reason == FAILED_BY_A_BUG:
        return _OutputBugError(stop_reason, HTTPStatus.INTERNAL_SERVER_ERROR)
    return _DeadEndError(stop_reason)


@contextmanager
def as_vllm_errors() -> Iterator[None]:
    try:
        yield
    except _AlreadyLoggedError:
        raise
    except ConstraintError as error:
        _note_refusal(error.cause, error)
        kind = _PlanningBugError if error.cause == "internal" else ConstraintRefusedError
        raise kind(error.cause, error.reason, error.place) from None
    except OverloadedError as error:
        _note_refusal("overloaded", error)
        raise GracefulHTTPError(str(error), HTTPStatus.SERVICE_UNAVAILABLE) from None


@contextmanager
def as_validation_errors() -> Iterator[None]:
    """Like `as_vllm_errors`, inside a pydantic validator."""
    try:
        with as_vllm_errors():
            yield
    except ConstraintError as error:
        raise _BodyRefusedError(str(error)) from None


def _note_refusal(cause: str, error: Exception) -> None:
    exchange = current_exchange()
    is_first, exchange.refusal = exchange.refusal is None, error
    if is_first and not exchange.is_dry_run:
        metrics.REFUSALS.labels(cause).inc()
        if exchange.request_id:
            logger.warning("Request %r is refused (%s): %s", exchange.request_id, cause, for_the_log(error))


def _is_no_repeat(record: logging.LogRecord) -> bool:
    values = (*(record.exc_info or ()), *(record.args or ()))
    return not (record.name.startswith("vllm.") and any(isinstance(value, _AlreadyLoggedError) for value in values))
