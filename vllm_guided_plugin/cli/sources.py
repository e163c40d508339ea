"""The constraints that a command line names."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import ConstraintError
from ..params import GuidedDecodingParams
from ..request.bodies import Asked
from ..request.files import read_file
from ..settings import Settings
from .classes import is_class_name, read_class

# Stands for the regex that `--regex` gives.
REGEX = "--regex"


def sources_of(given: argparse.Namespace) -> list[str]:
    return [*given.sources, *[REGEX] * (given.regex is not None)]


def load(source: str, given: argparse.Namespace, settings: Settings) -> dict[str, Asked]:
    """Each constraint by name: `output`, or `tool NAME`."""
    if source is REGEX:
        found = {"output": Asked(GuidedDecodingParams(regex=given.regex), {})}
    elif is_class_name(source):
        found = {"output": read_class(source)}
    else:
        found = read_file(Path(source), settings, given.kind)
    return with_flags(found, given)


def load_schema(source: str, settings: Settings) -> Any:
    """A JSON schema that refers to no other document."""
    asked = read_class(source) if is_class_name(source) else read_file(Path(source), settings).get("output")
    if asked is None or asked.schema is None:
        raise ConstraintError("option", "expected a JSON schema", source)
    if asked.unresolved:
        reason = f"cannot resolve {asked.unresolved[0]!r}; save that document beside the schema, and refer to its file"
        raise ConstraintError("malformed", reason, source)
    return asked.schema


def with_flags(found: dict[str, Asked], given: argparse.Namespace) -> dict[str, Asked]:
    more = {"guided_extra_keys": "allow"} if given.extra_keys else {}
    return {name: asked._replace(options=asked.options | more) for name, asked in found.items()}
