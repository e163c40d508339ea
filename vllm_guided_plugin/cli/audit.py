"""`explain` for captured traffic and `run-batch` files: a request on each line, and one summary for them all."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import ConstraintError, printable
from ..params import GuidedDecodingParams, to_constraint
from ..request.bodies import Asked
from ..request.files import read_lines
from ..settings import Settings
from .reports import Report, located, report_on
from .sources import with_flags

_MOST_LINES, _MOST_FINDINGS, _SLOWEST = 8, 20, 5


@dataclass
class Audit:
    # One for each distinct constraint, with its `lines` and the `seconds` that it took to plan.
    reports: list[Report] = field(default_factory=list)
    requests: int = 0
    constrained: int = 0


def audit(source: str, given: argparse.Namespace, settings: Settings, tokenizer: Any) -> Audit:
    found, distinct = Audit(), dict[object, tuple[Asked | ConstraintError, Report]]()
    for number, constraints in read_lines(Path(source), settings):
        found.requests += 1
        named: dict[str, Asked] | dict[str, ConstraintError]
        if isinstance(constraints, ConstraintError):
            named = {"output": constraints}
        else:
            named = {name: asked for name, asked in with_flags(constraints, given).items() if not asked.is_free}
            found.constrained += bool(named)
        for name, asked in named.items():
            label = source if name == "output" else f"{source} ({name})"
            key, outcome = _identity(asked, settings)
            report = distinct.setdefault(key, (outcome, {"source": label, "lines": [], "changed_lines": {}}))[1]
            report["lines"].append(number)
            for change in () if isinstance(asked, ConstraintError) else asked.changes:
                report["changed_lines"].setdefault(change, []).append(number)
    # So that the first constraint is not timed with the start of a helper.
    report_on(Asked(GuidedDecodingParams(choice=["ready"]), {}), settings, tokenizer)
    for outcome, report in tqdm(distinct.values(), printable(source), unit=" constraints", disable=None, leave=False):
        started = time.perf_counter()
        report |= (
            {"refused": outcome.report()}
            if isinstance(outcome, ConstraintError)
            else report_on(outcome, settings, tokenizer)
        )
        found.reports.append(report | {"seconds": round(time.perf_counter() - started, 4)})
    return found


def _identity(asked: Asked | ConstraintError, settings: Settings) -> tuple[object, Asked | ConstraintError]:
    """What makes two constraints the same for a server, and the constraint or its refusal."""
    if isinstance(asked, ConstraintError):
        return str(asked), asked
    try:
        return to_constraint(asked.params, asked.options, settings), asked
    except ConstraintError as error:
        return str(error), error


def summary(source: str, found: Audit) -> Iterator[str]:
    reports = found.reports
    served = [report for report in reports if "refused" not in report]
    totals = f"{found.requests} requests, {found.constrained} with a constraint, {len(reports)} distinct constraints"
    yield f"{printable(source)}: {totals}"
    counts = {
        name: sum(report["fidelity"] == name for report in served) for name in ("exact", "narrowed", "best_effort")
    }
    counts |= {"refused": len(reports) - len(served), "with warnings": sum(bool(r["warnings"]) for r in served)}
    yield "  " + ", ".join(f"{count} {name}" for name, count in counts.items())
    yield from _section("refused", [(located(r["refused"]), r["lines"]) for r in reports if "refused" in r])
    for key in ("dropped", "narrowed", "warnings"):
        yield from _section(key, [(located(note), r["lines"]) for r in served for note in r[key]])
    changes = [pair for report in served for pair in report["changed_lines"].items()]
    for report in served:
        # Stock vLLM's first choice of engine.
        gaps = [gap for gap in report["stock"] if gap["engine"] == "xgrammar"]
        changes += [
            (f"{gap['place'].rpartition('/')[2]} is enforced, where xgrammar {gap['reason']}", report["lines"])
            for gap in gaps
        ]
    yield from _section("changes from stock vLLM", changes)
    if slowest := sorted(served, key=lambda report: -report["seconds"])[:_SLOWEST]:
        yield "slowest to plan:"
        yield from (f"  {_numbers(report['lines'])}: {1000 * report['seconds']:.0f} ms" for report in slowest)


def _section(heading: str, findings: list[tuple[str, list[int]]]) -> Iterator[str]:
    """Equal findings are one, and the commonest come first."""
    lines_of: dict[str, set[int]] = {}
    for finding, lines in findings:
        lines_of.setdefault(finding, set()).update(lines)
    ranked = sorted(lines_of.items(), key=lambda pair: -len(pair[1]))
    yield from [f"{heading}:"] * bool(ranked)
    yield from (f"  {_numbers(sorted(lines))}: {finding}" for finding, lines in ranked[:_MOST_FINDINGS])
    yield from [f"  and {len(ranked) - _MOST_FINDINGS} more, which --json lists"] * (len(ranked) > _MOST_FINDINGS)


def _numbers(lines: list[int]) -> str:
    more = f" and {len(lines) - _MOST_LINES} more" * (len(lines) > _MOST_LINES)
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_MOST_LINES]))}{more}"
