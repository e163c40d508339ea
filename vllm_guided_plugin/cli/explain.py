"""`vllm-guided explain`: one report for each constraint."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import ConstraintError, printable
from ..settings import Settings
from . import audit
from .reports import Report, located, report_on
from .sources import load, sources_of

_NO_TOKENIZER = "Planned for single bytes. A server also weighs what masks cost with its vocabulary: see --tokenizer."


def explain(given: argparse.Namespace, settings: Settings, tokenizer: Any) -> int:
    reports: list[Report] = []
    texts = []
    for source in sources_of(given):
        if given.kind == "jsonl" or (given.kind is None and Path(source).suffix.lower() in (".jsonl", ".ndjson")):
            found = audit.audit(source, given, settings, tokenizer)
            reports += found.reports
            texts.append("\n".join(audit.summary(source, found)))
        else:
            reports += (fresh := list(_reports(source, given, settings, tokenizer)))
            texts += ["\n".join(_lines(report)) for report in fresh]
    texts += [_NO_TOKENIZER] * (tokenizer is None and any("refused" not in report for report in reports))
    print(json.dumps(reports, indent=2) if given.json else "\n\n".join(texts))
    return int(any("refused" in report or (given.exact and report["fidelity"] != "exact") for report in reports))


def _reports(source: str, given: argparse.Namespace, settings: Settings, tokenizer: Any) -> Iterator[Report]:
    try:
        constraints = load(source, given, settings)
    except ConstraintError as error:
        yield {"source": source, "refused": error.report()}
        return
    for name, asked in constraints.items():
        yield {"source": source if name == "output" else f"{source} ({name})"} | report_on(asked, settings, tokenizer)


def _lines(report: Report) -> Iterator[str]:
    if "refused" in report:
        yield f"{printable(report['source'])}: refused ({report['refused']['cause']})"
        yield f"  {located(report['refused'])}"
        return
    yield f"{printable(report['source'])}: {report['fidelity']} on {report['engine']}"
    for key, heading in (("narrowed", "narrowed"), ("dropped", "dropped"), ("warnings", "warning")):
        yield from (f"  {heading} {located(note)}" for note in report[key])
    yield from (f"  passed over {engine}: {reason}" for engine, reason in report["passed_over"].items())
    yield from (f"  on stock vLLM, {gap['engine']} {located(gap)}" for gap in report["stock"])
    yield from (f"  unlike on stock vLLM, {change}" for change in report["changes"])
