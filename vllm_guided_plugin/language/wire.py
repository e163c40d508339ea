"""Expressions as JSON text, read back one rule at a time so that a large plan is quick to start."""

import json
from functools import partial
from typing import Any

from .nodes import (
    Alt,
    Both,
    Chars,
    Lexeme,
    Member,
    Node,
    Repeat,
    Rule,
    Scope,
    Seq,
    Text,
    alt,
    both,
    chars,
    children,
    lexeme,
    member,
    repeat,
    scope,
    seq,
    text,
)

_PLAIN = {Seq: "seq", Alt: "alt", Lexeme: "lexeme", Member: "member"}
_BUILDERS: dict[str, Any] = {"seq": seq, "alt": alt, "lexeme": lexeme, "member": member}


def dumps(root: Node, order: list[Node]) -> str:
    """`order` is the complete `walk` of `root`."""
    numbers = {node: number for number, node in enumerate(order)}
    rows: list[Any] = []
    for node in order:
        if type(node) is Text:
            rows.append(node.data.decode())
            continue
        below = [numbers[child] for child in children(node)]
        if type(node) is Rule:
            rows.append(["rule", below, node.least, node.is_json])
        elif type(node) is Repeat:
            rows.append(["repeat", below, node.low, node.high])
        elif type(node) is Chars:
            rows.append(["chars", below, node.members])
        elif type(node) is Both:
            rows.append(["both", below, node.split])
        elif type(node) is Scope:
            rows.append(["scope", below, node.keyed, node.room])
        else:
            rows.append([_PLAIN[type(node)], below])
    return json.dumps([*rows, numbers[root]], separators=(",", ":"))


def loads(dumped: str) -> Node:
    rows = json.loads(dumped)
    loaded: dict[int, Node] = {}

    def load(number: int) -> Node:
        pending = [number]
        while pending:
            row = rows[pending[-1]]
            missing = [] if isinstance(row, str) or row[0] == "rule" else [n for n in row[1] if n not in loaded]
            if missing:
                pending += missing
            elif (current := pending.pop()) not in loaded:
                loaded.setdefault(current, text(row) if isinstance(row, str) else build(*row))
        return loaded[number]

    def build(kind: str, below: list[int], *details: Any) -> Node:
        if kind == "rule":
            lazy = Rule(partial(load, below[0]), details[1])
            lazy.least = details[0]
            return lazy
        parts = [loaded[number] for number in below]
        if kind == "repeat":
            return repeat(parts[0], *details)
        if kind == "chars":
            return chars(tuple(map(tuple, details[0])))
        if kind == "both":
            return both(parts[: details[0]], parts[details[0] :])
        if kind == "scope":
            return scope(parts[0], *details)
        return _BUILDERS[kind](*parts)

    return load(rows[-1])
