"""What the installed vLLM defines, read from its source, since importing all of it takes 20 s."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# For each dotted name in a module, its parameters if it is a function.
Definitions = dict[str, tuple[str, ...] | None]


@cache
def definitions(module: str) -> Definitions:
    """Empty for a module that is not there."""
    found = _defined_in(_parsed(module), "")
    return {name: None if function is None else _parameters(function) for name, function in found}


def fingerprints(module: str) -> dict[str, str]:
    """A digest of each function's code. Comments, docstrings, annotations and layout do not count."""
    return {
        name: hashlib.sha256(" ".join(_words(function)).encode()).hexdigest()[:12]
        for name, function in _defined_in(_parsed(module), "")
        if function
    }


def _parsed(module: str) -> ast.Module:
    if (package := find_spec("vllm")) is None or package.origin is None:
        return ast.parse("")
    path = Path(package.origin).parent.joinpath(*module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_bytes() if path.exists() else "")


def _defined_in(block: ast.AST, owner: str) -> Iterator[tuple[str, _Function | None]]:
    """What a module or class defines or imports, with the attributes that a class sets as it is built."""
    for node in ast.iter_child_nodes(block):
        match node:
            case ast.ClassDef(name=name):
                yield owner + name, None
                yield from _defined_in(node, f"{owner}{name}.")
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield owner + name, node
                for inner in ast.walk(node) if name in ("__init__", "__post_init__") else ():
                    if isinstance(inner, ast.Attribute) and isinstance(inner.ctx, ast.Store):
                        yield owner + inner.attr, None
            case ast.Name(id=name, ctx=ast.Store()) | ast.alias(name=name, asname=None) | ast.alias(asname=str(name)):
                yield owner + name, None
            case ast.stmt():
                yield from _defined_in(node, owner)


def _parameters(function: _Function) -> tuple[str, ...]:
    given = function.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return tuple(parameter.arg for parameter in every if parameter)


def _words(value: object) -> Iterator[str]:
    """A tree in preorder. Unlike `ast.dump`, it reads the same in each version of Python."""
    match value:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=constant):
            yield repr(constant)
        case ast.AST():
            yield type(value).__name__
            for name, field in ast.iter_fields(value):
                if field not in (None, []) and name not in ("annotation", "returns"):
                    yield from (name, *_words(field), ";")
        case list():
            yield from (word for item in value for word in _words(item))
        case _:
            yield repr(value)
