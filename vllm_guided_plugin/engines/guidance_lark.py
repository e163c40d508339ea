"""An expression as llguidance's Lark."""

import json

from ..language.nodes import Alt, And, Chars, Lexeme, Node, Repeat, Rule, Seq, Text
from ..language.rules import recursive_rules
from .base import bracketed, quantifier

_LONGEST_INLINE = 200
_RULES_AT_ONCE = 40


def print_lark(root: Node, order: list[Node]) -> str:
    lines: list[str] = []
    rules = [node for node in order if type(node) is Rule]
    printed: dict[Node, str] = {rule: f"r{number}" for number, rule in enumerate(rules)}
    named: set[Node] = set()

    def terminal(node: Node) -> str:
        """A name is parsed once however often it is used, and in a rule it makes an expression one lexeme."""
        if node not in named:
            named.add(node)
            lines.append(f"T{len(lines)}: {printed[node]}")
            printed[node] = f"T{len(lines) - 1}"
        return printed[node]

    def use(node: Node) -> str:
        return terminal(node) if node.regular and type(node) is not Text else printed[node]

    for node in order:
        if type(node) is Text or type(node) is Chars:
            printed[node] = node.memo.get(_leaf) or _leaf(node)
        elif type(node) is Lexeme:
            printed[node] = use(node.parts[0])
        elif type(node) is not Rule:
            parts = [printed[part] if part in named else use(part) for part in node.children()]
            if type(node) is Seq:
                text = " ".join(parts)
            elif type(node) is Alt:
                text = " | ".join(parts) if node.regular else f"({'|'.join(parts)})"
            elif type(node) is Repeat:
                text = (parts[0] if node.regular else f"({parts[0]})") + quantifier(node.low, node.high)
            elif type(node) is And:
                text = " & ".join("~" * (index >= node.split) + part for index, part in enumerate(parts))
            else:
                text = parts[0]
            if not node.regular and len(text) > _LONGEST_INLINE:
                lines.append(f"p{len(lines)}: {text}")
                text = f"p{len(lines) - 1}"
            printed[node] = text
    bodies = {"start": use(root)} | {printed[rule]: use(rule.body) for rule in rules}
    if len(rules) > 3 * _RULES_AT_ONCE:
        # llguidance compiles a rule by recursion when it first meets it, and a long chain overflows its stack. So
        # alternatives that nothing matches have it enter each recursive rule, and then meet the innermost ones first.
        entered = ["start", *(printed[rule] for rule in recursive_rules(order))]
        innermost = " ".join(printed[rule] for rule in rules[::_RULES_AT_ONCE])
        for name, following in zip(entered, [*entered[1:], innermost], strict=True):
            bodies[name] = f"NEVER {following} | {bodies[name]}"
        lines.append('NEVER: "a" & "b"')
    return "\n".join([*(f"{name}: {body}" for name, body in bodies.items()), *lines])


def _leaf(node: Text | Chars) -> str:
    """Memoised, since most of a schema's leaves are those of every other."""
    if isinstance(node, Text):
        text = json.dumps(node.data.decode(), ensure_ascii=False).replace("\x7f", "\\u007f")
    else:
        text = f"/{bracketed(node.members)}/"
    node.memo[_leaf] = text
    return text
