"""Whether the installed vLLM has every seam, read from its source so that nothing has to be imported."""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from .imports import is_imported
from .seams import SEAMS, Seam

SUPPORTED = ("0.34", "0.35")

# For each dotted name in a module, its parameters if it is a function.
_Definitions = dict[str, tuple[str, ...] | None]


def is_supported(version: str) -> bool:
    return ".".join(version.split(".")[:2]) in SUPPORTED


def mismatches(seams: Iterable[Seam] = SEAMS) -> list[str]:
    """One sentence for each name that is missing, or that takes other parameters than the plugin expects."""
    problems = []
    for seam in seams:
        defined = _definitions(seam.module)
        for name, wanted in seam.expected():
            if name not in defined:
                problems.append(f"{seam.module}.{name} is missing")
            elif wanted is not None and not _fits(found := _parameters(seam.module, name), wanted):
                takes = "is missing" if found is None else f"takes ({', '.join(found)}), not ({', '.join(wanted)})"
                problems.append(f"{seam.module}.{name} {takes}")
    return problems


def _fits(found: tuple[str, ...] | None, wanted: tuple[str, ...]) -> bool:
    if found is None:
        return False
    return set(wanted[:-1]) <= set(found) if wanted[-1:] == ("...",) else found == wanted


def _parameters(module: str, name: str) -> tuple[str, ...] | None:
    """Without `self`. An imported function is taken as it is now, since another plugin may have replaced it."""
    found = _definitions(module)[name]
    if is_imported(module):
        live: object = sys.modules[module]
        for part in name.split("."):
            live = getattr(live, part, None)
        found = tuple(inspect.signature(live).parameters) if callable(live) else None
    return found[1:] if found and found[0] in ("self", "cls") else found


@cache
def _definitions(module: str) -> _Definitions:
    package = find_spec("vllm")
    if package is None or package.origin is None:
        return {}
    path = Path(package.origin).parent.joinpath(*module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return dict(_defined_in(ast.parse(path.read_bytes()), "")) if path.exists() else {}


def _defined_in(block: ast.AST, owner: str) -> Iterator[tuple[str, tuple[str, ...] | None]]:
    """What a module or class defines or imports, with the attributes that a class sets as it is built."""
    for node in ast.iter_child_nodes(block):
        match node:
            case ast.ClassDef(name=name):
                yield owner + name, None
                yield from _defined_in(node, f"{owner}{name}.")
            case ast.FunctionDef(name=name, args=given) | ast.AsyncFunctionDef(name=name, args=given):
                every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
                yield owner + name, tuple(parameter.arg for parameter in every if parameter)
                for inner in ast.walk(node) if name in ("__init__", "__post_init__") else ():
                    if isinstance(inner, ast.Attribute) and isinstance(inner.ctx, ast.Store):
                        yield owner + inner.attr, None
            case ast.Name(id=name, ctx=ast.Store()) | ast.alias(name=name, asname=None) | ast.alias(asname=str(name)):
                yield owner + name, None
            case ast.stmt():
                yield from _defined_in(node, owner)
