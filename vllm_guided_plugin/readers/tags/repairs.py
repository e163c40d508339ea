"""A tool that is not strict is never refused. Its schema loses the keyword at fault, and keeps all the rest."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import unquote

from ...errors import ConstraintError
from ...language.reading import Reading
from ...limits import MOST_TOOL_REPAIRS
from ...plan import Note
from ..schema.keywords import ENFORCED

Result = TypeVar("Result")
# When a whole subschema is at fault, these are the last of its keywords to go.
_STRUCTURE = ("properties", "items", "required", "type")


def repaired(schema: Any, read: Callable[[Any, Reading], Result], reading: Reading) -> tuple[Result, Reading]:
    """What `read` makes of the schema without the keywords that it refuses, and the notes of that reading."""
    dropped: dict[Note, None] = {}
    for _ in range(MOST_TOOL_REPAIRS):
        inner = reading.inner(best_effort=True)
        try:
            result = read(schema, inner)
        except RecursionError:
            reason = "it is nested too deeply"
            break
        except ConstraintError as error:
            reason, schema = str(error), copy.deepcopy(schema)
            if (place := _remove(schema, error.place.partition(", line ")[0])) is None:
                break
            dropped[Note(place, error.reason)] = None
        else:
            inner.dropped = dropped | inner.dropped
            return result, inner
    inner = Reading(reading.settings, dropped={Note("#", f"the whole schema, because {reason}"): None})
    return read({}, inner), inner


def _remove(schema: Any, place: str) -> str | None:
    """Remove the keyword at `place` or, if a subschema is there, one of its keywords. The result is where that was."""
    holder, key, value = None, "", schema
    for step in place.split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        if isinstance(value, dict) and (step in value or (step := unquote(step)) in value):
            holder, key, value = value, step, value[step]
        elif isinstance(value, list) and step.isdigit() and int(step) < len(value):
            holder, key, value = value, int(step), value[int(step)]  # type: ignore[assignment]
        else:
            return None
    is_keyword = isinstance(holder, dict) and key in ENFORCED and not place.rpartition("/")[0].endswith("/properties")
    if is_keyword and not (isinstance(value, dict) and ENFORCED[key].form.startswith("schema")):
        del holder[key]  # type: ignore[union-attr]
        return place
    if isinstance(value, dict):
        keywords = sorted(ENFORCED.keys() & value.keys(), key=lambda name: (_rank(name), name))
        if keywords:
            del value[keywords[0]]
            return f"{place}/{keywords[0]}"
    if holder is None or value == {}:
        return None
    holder[key] = {}
    return place


def _rank(keyword: str) -> int:
    """Lists of values are the likeliest to leave none."""
    return -1 if keyword in ("enum", "const") else _STRUCTURE.index(keyword) + 1 if keyword in _STRUCTURE else 0
