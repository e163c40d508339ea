"""Expressions as one line of text, read back a rule at a time so that a large plan is quick to start.

Each node is a record: a letter for its kind and then numbers, which for most kinds are those of its parts' records.
"""

import json
from functools import partial

from . import nodes
from .nodes import Alt, Both, Chars, Lexeme, Member, Node, Repeat, Rule, Scope, Seq, Text

_SEPARATOR = "\x1e"
_LETTERS = {Seq: "s", Alt: "a", Lexeme: "l", Member: "m"}


def dumps(root: Node, order: list[Node]) -> str:
    """`order` is the complete `walk` of `root`."""
    numbers = {node: str(number) for number, node in enumerate(order)}
    records = []
    for node in order:
        below = " ".join([numbers[part] for part in node.parts])
        if type(node) is Text:
            records.append(json.dumps(node.data.decode()))
        elif type(node) is Rule:
            records.append(f"r{numbers[node.body]} {node.least} {node.is_json:d};")
        elif type(node) is Repeat:
            records.append(f"*{node.low} {-1 if node.high is None else node.high};{below}")
        elif type(node) is Chars:
            records.append(f"c{' '.join([f'{low} {high}' for low, high in node.members])};")
        elif type(node) is Both:
            records.append(f"&{node.split};{below}")
        elif type(node) is Scope:
            records.append(f"o{node.keyed:d} {node.room};{below}")
        else:
            records.append(f"{_LETTERS[type(node)]};{below}")
    return _SEPARATOR.join([*records, numbers[root]])


def loads(dumped: str) -> Node:
    records = dumped.split(_SEPARATOR)
    return _load(records, {}, int(records[-1]))


def _load(records: list[str], loaded: dict[int, Node], wanted: int) -> Node:
    pending = [wanted]
    while pending:
        record = records[number := pending[-1]]
        details, _, below = ("", "", "") if record[0] == '"' else record[1:].partition(";")
        parts = list(map(int, below.split()))
        if missing := [part for part in parts if part not in loaded]:
            pending += missing
            continue
        if pending.pop() in loaded:
            continue
        values = list(map(int, details.split()))
        if record[0] == "r":
            node: Node = Rule(partial(_load, records, loaded, values[0]), bool(values[2]))
            node.least = values[1]
        else:
            node = _build(record, values, [loaded[part] for part in parts])
        loaded.setdefault(number, node)
    return loaded[wanted]


def _build(record: str, values: list[int], parts: list[Node]) -> Node:
    match record[0]:
        case "s":
            return nodes.seq(*parts)
        case '"':
            return nodes.text(json.loads(record))
        case "a":
            return nodes.alt(*parts)
        case "l":
            return nodes.lexeme(parts[0])
        case "c":
            return nodes.chars(tuple(zip(values[::2], values[1::2], strict=True)))
        case "*":
            return nodes.repeat(parts[0], values[0], None if values[1] < 0 else values[1])
        case "&":
            return nodes.both(parts[: values[0]], parts[values[0] :])
        case "o":
            return nodes.scope(parts[0], bool(values[0]), values[1])
    return nodes.member(parts[0])
