"""Pydantic's dates and times as JSON schemas. ISO 8601 sorts as text does, so a bound becomes a pattern."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

Schema = dict[str, Any]

# How long an answer may take, and still name a moment that is in the future when it is read.
_GRACE = timedelta(minutes=5)
_ZONE = r"(?:[zZ]|[+-]\d\d:\d\d)"
_DATE_PART = r"(?:\d{1,4}Y)?(?:\d{1,5}M)?(?:\d{1,6}W)?(?:\d{1,7}D)?"
_TIME_PART = r"(?:T(?=\d)(?:\d{1,5}H)?(?:\d{1,7}M)?(?:\d{1,9}(?:\.\d{1,6})?S)?)?"


class _Bound(NamedTuple):
    value: Any
    is_lower: bool
    is_inclusive: bool


def date_schema(schema: Any) -> Schema:
    today = date.today()
    return _strings("date", [_beyond(bound.value.isoformat(), bound) for bound in _bounds(schema, today, today)])


def time_schema(schema: Any) -> Schema:
    name = {"naive": "time-local", "aware": "time"}.get(schema.get("tz_constraint"), "iso-time")
    return _strings(name, [_by_the_clock(bound) for bound in _bounds(schema, None, None)])


def datetime_schema(schema: Any) -> Schema:
    zones = schema.get("tz_constraint")
    name = "date-time-local" if zones == "naive" else "iso-date-time" if zones is None else "date-time"
    # To the minute, so that the requests of one minute share a plan.
    now = datetime.now().astimezone().replace(second=0, microsecond=0)
    return _strings(name, ["|".join(_moments(bound)) for bound in _bounds(schema, now, now + _GRACE)])


def timedelta_schema(schema: Any) -> Schema:
    """Pydantic reads more than the format `duration`: a sign, a fraction, and hours with seconds but no minutes."""
    lowest = schema.get("gt", schema.get("ge"))
    sign = "" if lowest is not None and lowest >= timedelta() else "-?"
    not_zero = "(?=.*[1-9])" if "gt" in schema and not sign else ""
    return {"type": "string", "pattern": f"^{not_zero}{sign}P(?=.){_DATE_PART}{_TIME_PART}$"}


def _strings(name: str, patterns: list[str]) -> Schema:
    bounds = {"allOf": [{"pattern": f"^(?:{pattern})"} for pattern in patterns]} if patterns else {}
    return {"type": "string", "format": name} | bounds


def _bounds(schema: Any, past_ends: Any, future_starts: Any) -> Iterator[_Bound]:
    for name in ("ge", "gt", "le", "lt"):
        if isinstance(schema.get(name), date | time):
            yield _Bound(schema[name], is_lower=name[0] == "g", is_inclusive=name[1] == "e")
    if "now_op" in schema:
        is_future = schema["now_op"] == "future"
        yield _Bound(future_starts if is_future else past_ends, is_lower=is_future, is_inclusive=False)


def _moments(bound: _Bound) -> Iterator[str]:
    """Exact in UTC, in the bound's zone and without a zone. In any other, a day's margin covers the offset."""
    if not isinstance(bound.value, datetime):
        bound = bound._replace(value=datetime.combine(bound.value, time()))
    yield _by_the_clock(bound)
    if bound.value.tzinfo and date.min.year < bound.value.year < date.max.year:
        in_utc = bound.value.astimezone(UTC)
        yield _clock(bound._replace(value=in_utc)) + r".*(?:[zZ]|\+00:00)$"
        yield _clock(bound._replace(value=in_utc + timedelta(days=1 if bound.is_lower else -1))) + f".*{_ZONE}$"


def _by_the_clock(bound: _Bound) -> str:
    """Pydantic compares what the clocks show, unless both sides have a zone."""
    if not bound.value.tzinfo:
        return _clock(bound)
    offset = bound.value.isoformat()[-6:]
    zone = re.escape(offset) + "|[zZ]" * (offset == "+00:00")
    return rf"{_clock(bound)}[\d.]*(?:{zone})?$"


def _clock(bound: _Bound) -> str:
    """A pattern for the text up to the seconds, which a fraction may follow."""
    written = bound.value.replace(tzinfo=None).isoformat(timespec="seconds")
    if bound.is_lower:
        return _beyond(written, bound._replace(is_inclusive=bound.is_inclusive and not bound.value.microsecond))
    earlier = _beyond(written, bound._replace(is_inclusive=False))
    return rf"(?:{earlier}|{_spelled(written)}(?!\.\d*[1-9]))" if bound.is_inclusive else earlier


def _beyond(written: str, bound: _Bound) -> str:
    """A pattern for the texts as long as `written` that sort on the bound's side of it."""
    options = [_spelled(written)] * bound.is_inclusive
    for index, digit in enumerate(written):
        if digit.isdigit() and digit != ("9" if bound.is_lower else "0"):
            others = f"[{int(digit) + 1}-9]" if bound.is_lower else f"[0-{int(digit) - 1}]"
            options.append(f"{_spelled(written[:index])}{others}.{{{len(written) - index - 1}}}")
    return f"(?:{'|'.join(options) or '(?!)'})"


def _spelled(written: str) -> str:
    return written.replace("T", "[Tt ]")
