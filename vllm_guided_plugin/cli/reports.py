"""What `explain` has to say of one constraint, as JSON-ready data."""

from typing import Any

from .. import api
from ..errors import ConstraintError
from ..params import to_constraint
from ..request.bodies import Asked
from ..settings import Settings
from ..stock import stock_gaps

Report = dict[str, Any]


def report_on(asked: Asked, settings: Settings, tokenizer: Any) -> Report:
    try:
        report: Report = api.explain(asked.params, asked.options, settings, tokenizer=tokenizer).report()
    except ConstraintError as error:
        return {"refused": error.report()}
    report["warnings"] += [note._asdict() for note in asked.warnings]
    wanted = to_constraint(asked.params, asked.options, settings).backend
    return report | {"asked_for": wanted, "stock": stock_gaps(asked.schema), "changes": list(asked.changes)}


def located(note: dict[str, str]) -> str:
    return str(ConstraintError("unsupported", note["reason"], note["place"]))
