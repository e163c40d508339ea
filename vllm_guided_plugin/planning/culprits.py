"""When no engine takes a tag, finds the tool and the field at fault by planning each costly string alone."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..constraint import Constraint
from ..errors import ConstraintError
from ..plan import Note, Plan
from ..readers.schema.reader import pointer
from ..readers.schema.references import subschemas
from ..readers.tags.formats import checked, current_form
from ..readers.tags.tools import place_of_tool

# In the order in which a tool that is not strict loses them.
_COSTLY = ("pattern", "format", "maxLength", "minLength")


class NoEngineError(ConstraintError):
    """The constraint has been read, and every engine has turned it down."""

    # Whether a measurement of time was among the reasons.
    is_timed = False


def plan_around_culprits(constraint: Constraint, refusal: NoEngineError, plan: Callable[[Constraint], Plan]) -> Plan:
    """The plan without the keywords at fault in tools that are not strict. Raises if a strict tool is at fault."""
    document = json.loads(constraint.source)
    users = {node["tool"]: node for _, node in checked(current_form(document), "#") if "tool" in node}
    dropped = []

    def planned(tag: dict[str, Any]) -> Plan | ConstraintError:
        try:
            return plan(replace(constraint, source=json.dumps(tag), close=constraint.close and tag is document))
        except NoEngineError as error:
            return error

    def fault(number: int, tool: dict[str, Any]) -> ConstraintError | None:
        call = {"type": "tag", "begin": "", "content": users[number] | {"tool": 0}, "end": "\n</end>"}
        outcome = planned({"format": call, "tools": [tool]})
        return outcome if isinstance(outcome, ConstraintError) else None

    for number in users:
        tool = document["tools"][number]
        if (error := fault(number, tool)) is None:
            continue
        for place, schema in _costly_strings(tool.get("parameters"), "#"):
            for keyword in [keyword for keyword in _COSTLY if keyword in schema]:
                if (alone := fault(number, {"name": tool["name"], "parameters": _record_of(schema)})) is None:
                    break
                note = Note(f"{place_of_tool(tool['name'])}, {pointer(place, keyword)}", alone.reason)
                if number not in constraint.lenient_tools:
                    raise ConstraintError("unsupported", note.reason, note.place)
                dropped.append(note)
                del schema[keyword]
        if number not in constraint.lenient_tools:
            raise ConstraintError("unsupported", error.reason, place_of_tool(tool["name"]))
        if fault(number, tool):
            dropped.append(Note(f"{place_of_tool(tool['name'])}, #", f"the whole schema, because {error.reason}"))
            tool["parameters"] = {}
    if not dropped or isinstance(outcome := planned(document), ConstraintError):
        raise refusal
    return replace(outcome, dropped=(*outcome.dropped, *dropped))


def _costly_strings(schema: Any, place: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(schema, dict) and not schema.keys().isdisjoint(_COSTLY):
        yield place, schema
    for steps, inner in subschemas(schema):
        yield from _costly_strings(inner, pointer(place, *steps))


def _record_of(schema: dict[str, Any]) -> dict[str, Any]:
    string = {"type": "string"} | {keyword: schema[keyword] for keyword in _COSTLY if keyword in schema}
    # With a second key it has an unordered group, and so needs the same engines as a whole tool does.
    return {"properties": {"value": string, "other": {"type": "null"}}, "required": ["value"]}
