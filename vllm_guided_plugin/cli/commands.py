"""The command line, and the commands that take a few lines each."""

import argparse
import io
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import api
from .._vllm.doctor import Check, checks
from .._vllm.tokenizers import load_tokenizer
from ..constraint import SOURCE_OPTION
from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..request.bodies import Asked
from ..request.files import read_text
from ..settings import ENGINE_NAMES, Settings, add_flags, from_environment, from_flags
from .explain import explain
from .mismatches import described
from .sources import load, load_schema, sources_of

_SOURCES = "a .json, .jsonl, .yaml, .lark, .gbnf, .ebnf or .regex file, or a pydantic class as module:Name"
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
    if given.command == "bundle":
        return _bundle(given)
    if given.command != "diagnose" and not given.sources and given.regex is None:
        parser.error("give a constraint: a file, module:Name or --regex")
    try:
        settings = Settings(**from_environment(os.environ) | from_flags(vars(given)))
    except ValueError as error:
        parser.error(str(error))
    if given.command == "explain":
        return explain(given, settings, _tokenizer(given.tokenizer, parser))
    try:
        if given.command == "diagnose":
            from .diagnose import diagnose

            return diagnose(given, settings)
        asked = _only_constraint(given, settings, parser)
        if given.command == "check":
            return _check(given, asked, settings)
        outputs = api.sample(asked.params, given.count, given.seed, asked.options, settings)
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
    explain.add_argument("--tokenizer", metavar="MODEL", help="plan as a server of this model would")
    diagnose = commands.add_parser("diagnose", help="send a request with and without its constraint, and compare")
    diagnose.add_argument("request", type=Path, help="a file with the body of a request")
    diagnose.add_argument("--url", required=True, help="the server, such as http://localhost:8000")
    diagnose.add_argument("--api-key", help="the server's key, unless it is in VLLM_API_KEY")
    add_flags(diagnose.add_argument_group("the server's settings"), _PLANNING_SETTINGS)
    check = commands.add_parser("check", help="show where a text leaves a constraint")
    text = check.add_mutually_exclusive_group(required=True)
    text.add_argument("--text", help="the text")
    text.add_argument("--file", type=Path, help="a file with the text; its final line break is ignored")
    bundle = commands.add_parser("bundle", help="print a schema and the files that it refers to as one document")
    bundle.add_argument("source", metavar="SCHEMA", help="a .json or .yaml file, or a pydantic class as module:Name")
    sample = commands.add_parser("sample", help="print random outputs")
    sample.add_argument("-n", "--count", type=int, default=5)
    sample.add_argument("--seed", type=int)
    for command in (explain, check, sample):
        command.add_argument("sources", nargs="*", metavar="CONSTRAINT", help=_SOURCES)
        command.add_argument("--regex", help="a regex, given in place of a file")
        command.add_argument(
            "--kind",
            choices=["json", "yaml", "grammar", "regex", *["jsonl"] * (command is explain)],
            help="overrides the files' names",
        )
        command.add_argument("--extra-keys", action="store_true", help="as with guided_extra_keys: allow")
        add_flags(command.add_argument_group("the server's settings"), _PLANNING_SETTINGS)
    for command in (check, sample):
        command.add_argument("--source", type=Path, help="a file with the text that quotes are pieces of")
    for command in (explain, diagnose, check, sample, commands.add_parser("doctor", help="check the installation")):
        command.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _tokenizer(model: str | None, parser: argparse.ArgumentParser) -> Any:
    if model is None:
        return None
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    try:
        return load_tokenizer(model)
    except Exception as error:
        parser.error(f"--tokenizer: cannot load {model}: {str(error).partition(chr(10))[0]}")


def _only_constraint(given: argparse.Namespace, settings: Settings, parser: argparse.ArgumentParser) -> Asked:
    if len(sources := sources_of(given)) != 1:
        parser.error(f"{given.command} takes one constraint")
    constraints = load(sources[0], given, settings)
    if "output" not in constraints and len(constraints) > 1:
        raise ConstraintError("option", f"{given.command} takes one constraint, but this request has several tools")
    asked = next(iter(constraints.values()))
    return asked._replace(options=asked.options | {SOURCE_OPTION: read_text(given.source)}) if given.source else asked


def _check(given: argparse.Namespace, asked: Asked, settings: Settings) -> int:
    text = given.text if given.file is None else read_text(given.file).removesuffix("\n")
    mismatch = api.check(asked.params, text, asked.options, settings)
    if given.json:
        print(json.dumps({"matches": mismatch is None} | (asdict(mismatch) if mismatch else {})))
    elif mismatch is None:
        print("the text meets the constraint")
    else:
        print(described(mismatch, text))
    return int(mismatch is not None)


def _bundle(given: argparse.Namespace) -> int:
    """A refusal goes to stderr, since the output is mostly sent to a file."""
    try:
        print(json.dumps(load_schema(given.source, Settings(**from_environment(os.environ))), indent=2))
    except ValueError as error:
        print(f"refused: {error}", file=sys.stderr)
        return 1
    return 0


def _doctor(given: argparse.Namespace) -> int:
    results = [*checks(), _plans_and_matches()]
    lines = [f"{verdict:4} {name}: {detail}" for name, verdict, detail in results]
    rows = [{"check": name, "ok": verdict != "FAIL", "detail": detail} for name, verdict, detail in results]
    print(json.dumps(rows, indent=2) if given.json else "\n".join(lines))
    return int(not all(row["ok"] for row in rows))


def _plans_and_matches() -> Check:
    try:
        for engine in ENGINE_NAMES:
            params = GuidedDecodingParams(regex="a+b", backend=engine, disable_fallback=True)
            if api.check(params, "aab") or not api.check(params, "aba"):
                return Check("engines", "FAIL", f"{engine} gives wrong masks")
    except Exception as error:
        return Check("engines", "FAIL", str(error))
    return Check("engines", "ok", "each one compiles in a helper process and enforces a regex")
