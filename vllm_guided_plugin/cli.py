"""The `vllm-guided` command."""

import argparse
import importlib
import io
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import api
from ._vllm.doctor import checks
from .errors import ConstraintError, printable, with_caret
from .params import GuidedDecodingParams
from .request.files import Found, read_file, read_text
from .settings import ENGINE_NAMES, Settings, add_flags, from_flags
from .stock import stock_gaps

_SOURCES = "a .json, .yaml, .lark, .gbnf, .ebnf or .regex file, or a pydantic class as module:Name"
_PLANNING_SETTINGS = (
    *("backend", "disable_fallback", "disable_any_whitespace", "disable_additional_properties", "unenforceable"),
    *("finish", "key_order", "patterns", "max_size", "max_nesting", "max_seconds", "max_step_seconds"),
)


def main(arguments: list[str] | None = None) -> int:
    """Exits with 0 if all is well, 1 if a constraint is refused or a text does not match, and 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    given = parser.parse_args(arguments)
    if given.command == "doctor":
        return _doctor(given)
    if not given.sources and given.regex is None:
        parser.error("give a constraint: a file, module:Name or --regex")
    try:
        settings = Settings(**from_flags(vars(given)))
    except ValueError as error:
        parser.error(str(error))
    if given.command == "explain":
        return _explain(given, settings)
    try:
        params, options = _only_constraint(given, settings, parser)
        if given.command == "check":
            return _check(given, params, options, settings)
        outputs = api.sample(params, given.count, given.seed, options, settings)
        print(json.dumps(outputs) if given.json else "\n".join(outputs))
        return 0
    except ConstraintError as error:
        print(json.dumps({"refused": error.report()}) if given.json else f"refused: {error}")
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vllm-guided", description="See what vllm-guided-plugin does with a constraint."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    explain = commands.add_parser("explain", help="show the engine, the fidelity and every narrowing")
    explain.add_argument("--exact", action="store_true", help="also exit with 1 if a plan is not exact")
    check = commands.add_parser("check", help="show where a text leaves a constraint")
    text = check.add_mutually_exclusive_group(required=True)
    text.add_argument("--text", help="the text")
    text.add_argument("--file", type=Path, help="a file with the text; its final line break is ignored")
    sample = commands.add_parser("sample", help="print random outputs")
    sample.add_argument("-n", "--count", type=int, default=5)
    sample.add_argument("--seed", type=int)
    for command in (explain, check, sample):
        command.add_argument("sources", nargs="*", metavar="CONSTRAINT", help=_SOURCES)
        command.add_argument("--regex", help="a regex, given in place of a file")
        command.add_argument("--kind", choices=["json", "yaml", "grammar", "regex"], help="overrides the files' names")
        command.add_argument("--extra-keys", action="store_true", help="as with guided_extra_keys: allow")
        add_flags(command.add_argument_group("the server's settings"), _PLANNING_SETTINGS)
    for command in (explain, check, sample, commands.add_parser("doctor", help="check the installation")):
        command.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _sources(given: argparse.Namespace) -> list[str | None]:
    return [*given.sources, *([None] if given.regex is not None else [])]


def _load(source: str | None, given: argparse.Namespace, settings: Settings) -> Found:
    if source is None:
        found: Found = {"output": GuidedDecodingParams(regex=given.regex)}, {}
    elif (
        ":" in source
        and not Path(source).exists()
        and all(p.isidentifier() for p in source.replace(":", ".").split("."))
    ):
        found = {"output": GuidedDecodingParams(json=_pydantic_schema(source))}, {}
    else:
        found = read_file(Path(source), settings, given.kind)
    return found[0], found[1] | ({"guided_extra_keys": "allow"} if given.extra_keys else {})


def _pydantic_schema(source: str) -> Any:
    from pydantic import TypeAdapter

    module, _, name = source.partition(":")
    sys.path.insert(0, "")
    try:
        return TypeAdapter(getattr(importlib.import_module(module), name)).json_schema()
    except Exception as error:
        raise ConstraintError("malformed", f"cannot load a schema from it: {error}", source) from None


def _only_constraint(
    given: argparse.Namespace, settings: Settings, parser: argparse.ArgumentParser
) -> tuple[GuidedDecodingParams, dict[str, Any]]:
    if len(sources := _sources(given)) != 1:
        parser.error(f"{given.command} takes one constraint")
    constraints, options = _load(sources[0], given, settings)
    if "output" not in constraints and len(constraints) > 1:
        raise ConstraintError("option", f"{given.command} takes one constraint, but this request has several tools")
    return next(iter(constraints.values())), options


def _reports(given: argparse.Namespace, settings: Settings) -> Iterator[dict[str, Any]]:
    for source in _sources(given):
        label = source or "--regex"
        try:
            constraints, options = _load(source, given, settings)
        except ConstraintError as error:
            yield {"source": label, "refused": error.report()}
            continue
        for name, params in constraints.items():
            report: dict[str, Any] = {"source": label if name == "output" else f"{label} ({name})"}
            try:
                report |= api.explain(params, options, settings).report() | {"stock": stock_gaps(params)}
            except ConstraintError as error:
                report["refused"] = error.report()
            yield report


def _explain(given: argparse.Namespace, settings: Settings) -> int:
    reports = list(_reports(given, settings))
    print(json.dumps(reports, indent=2) if given.json else "\n\n".join("\n".join(_lines(r)) for r in reports))
    return int(any("refused" in r or (given.exact and r["fidelity"] != "exact") for r in reports))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    def located(note: dict[str, str]) -> str:
        return str(ConstraintError("unsupported", note["reason"], note["place"]))

    if "refused" in report:
        yield f"{report['source']}: refused ({report['refused']['cause']})"
        yield f"  {located(report['refused'])}"
        return
    yield f"{printable(report['source'])}: {report['fidelity']} on {report['engine']}"
    for heading in ("narrowed", "dropped"):
        yield from (f"  {heading} {located(note)}" for note in report[heading])
    yield from (f"  warning {located(note)}" for note in report["warnings"])
    yield from (f"  passed over {engine}: {reason}" for engine, reason in report["passed_over"].items())
    yield from (f"  on stock vLLM, {gap['engine']} {located(gap)}" for gap in report["stock"])


def _check(given: argparse.Namespace, params: GuidedDecodingParams, options: dict[str, Any], settings: Settings) -> int:
    text = given.text if given.file is None else read_text(given.file).removesuffix("\n")
    mismatch = api.check(params, text, options, settings)
    if given.json:
        print(json.dumps({"matches": mismatch is None} | (asdict(mismatch) if mismatch else {})))
    elif mismatch is None:
        print("the text meets the constraint")
    else:
        allowed = [repr(mismatch.allowed)] * bool(mismatch.allowed)
        allowed += ["characters past ASCII"] * mismatch.allows_other_characters + ["the end"] * mismatch.allows_end
        reason = f"{mismatch.found!r} is not allowed" if mismatch.found else "the text ends too early"
        print(f"at {mismatch.place}: {with_caret(reason, text, mismatch.offset)}\nallowed there: {', '.join(allowed)}")
    return int(mismatch is not None)


def _doctor(given: argparse.Namespace) -> int:
    results = [*checks(), _plans_and_matches()]
    lines = [f"{'ok  ' if passed else 'FAIL'} {name}: {detail}" for name, passed, detail in results]
    rows = [dict(zip(("check", "ok", "detail"), result, strict=True)) for result in results]
    print(json.dumps(rows, indent=2) if given.json else "\n".join(lines))
    return int(not all(passed for _, passed, _ in results))


def _plans_and_matches() -> tuple[str, bool, str]:
    try:
        for engine in ENGINE_NAMES:
            params = GuidedDecodingParams(regex="a+b", backend=engine, disable_fallback=True)
            if api.check(params, "aab") or not api.check(params, "aba"):
                return "engines", False, f"{engine} gives wrong masks"
    except Exception as error:
        return "engines", False, str(error)
    return "engines", True, "each one compiles in a helper process and enforces a regex"
