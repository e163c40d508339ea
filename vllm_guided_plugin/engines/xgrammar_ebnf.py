"""An expression as xgrammar's EBNF.

xgrammar tries every token one by one wherever a rule can end in the middle of it, which takes half a second for a
counted string. So a terminal that spans many tokens is printed as right-linear rules, which end only where it does.
"""

from ..errors import EngineError
from ..language import charset
from ..language.automata import Automaton, TooComplexError
from ..language.nodes import Alt, And, Chars, Node, Repeat, Rule, Seq, Text
from ..limits import MOST_XGRAMMAR_RULES, MOST_XGRAMMAR_STATES
from .base import bracketed, quantifier

_WIDE = 20
_NOTHING = '""'


def print_ebnf(root: Node, order: list[Node]) -> str:
    try:
        return _Printer(root, order).text()
    except TooComplexError:
        raise EngineError("written out for xgrammar, a count or an intersection takes too many rules") from None


def _spell(point: int) -> str:
    plain = point < 0x80 and chr(point).isalnum()
    return chr(point) if plain else f"\\u{point:04x}" if point < 0x10000 else f"\\U{point:08x}"


class _Printer:
    def __init__(self, root: Node, order: list[Node]) -> None:
        self.root, self.order = root, order
        self.bodies: list[str] = []
        self.printed: dict[tuple[Node, str], str] = {}
        self.nested: dict[Node, str] = {}
        self.unrolled = 0
        self.wide: set[Node] = set()
        for node in self.order:
            if (type(node) is Chars and charset.size(node.members) >= _WIDE) or not self.wide.isdisjoint(node.parts):
                self.wide.add(node)

    def text(self) -> str:
        rules = {node: self._reserve() for node in self.order if type(node) is Rule}
        self.nested.update({node: f"r{number}" for node, number in rules.items()})
        for rule, number in rules.items():
            self.bodies[number] = self._symbol(rule.body)
        root = self._symbol(self.root)
        return "\n".join([f"root ::= {root}", *(f"r{number} ::= {body}" for number, body in enumerate(self.bodies))])

    def _reserve(self, body: str = "") -> int:
        self.bodies.append(body)
        return len(self.bodies) - 1

    def _named(self, body: str) -> str:
        return f"r{self._reserve(body)}"

    def _symbol(self, node: Node) -> str:
        return self._linear(node, "") if node.regular else self._nested(node)

    def _nested(self, node: Node) -> str:
        """The expression in its own shape."""
        if node not in self.nested:
            inner = self._nested if node.regular else self._symbol
            if type(node) is Text:
                printed = '"' + "".join(_spell(ord(c)) for c in node.data.decode()) + '"'
            elif type(node) is Chars:
                printed = bracketed(node.members, _spell)
            elif type(node) is And:
                printed = self._automaton(node, "")
            elif type(node) is Repeat:
                printed = f"({inner(node.parts[0])}){quantifier(node.low, node.high)}"
            elif type(node) is Alt:
                printed = self._named(" | ".join(map(inner, node.parts)))
            else:
                printed = " ".join(map(inner, node.children()))
            self.nested[node] = self._named(printed) if len(printed) > 200 and node.parts else printed
        return self.nested[node]

    def _linear(self, node: Node, rest: str) -> str:
        """The expression and then `rest`, which is printed already."""
        if (node not in self.wide and not node.boolean) or not node.parts:
            return f"{self._nested(node)} {rest}".strip()
        if (node, rest) not in self.printed:
            self.unrolled += 1
            if self.unrolled > MOST_XGRAMMAR_RULES:
                raise TooComplexError
            self.printed[node, rest] = self._unrolled(node, self._named(rest) if " " in rest else rest)
        return self.printed[node, rest]

    def _unrolled(self, node: Node, rest: str) -> str:
        if type(node) is And:
            return self._automaton(node, rest)
        if type(node) is Seq:
            for part in reversed(node.parts):
                rest = self._linear(part, rest)
            return rest
        if type(node) is not Repeat:
            return self._named(self._choices(node, rest))
        body, leave = node.parts[0], rest or _NOTHING
        if (node.high or node.low) + self.unrolled > MOST_XGRAMMAR_RULES:
            raise TooComplexError
        if node.high is None:
            loop = self._reserve()
            self.bodies[loop] = f"{self._choices(body, f'r{loop}')} | {leave}"
            rest = f"r{loop}"
        for _ in range(node.low, node.high or 0):
            rest = self._named(f"{self._choices(body, rest)} | {leave}")
        for _ in range(node.low):
            rest = self._named(self._choices(body, rest))
        self.unrolled += node.high or node.low
        return rest

    def _choices(self, node: Node, rest: str) -> str:
        """Few tokens start with a backslash, so a JSON escape can stay a shared rule."""
        parts = node.parts if type(node) is Alt else (node,)
        return " | ".join(
            f"{self._escape(part)} {rest}" if _is_escape(part) else self._linear(part, rest) for part in parts
        )

    def _escape(self, node: Node) -> str:
        if " " in self._nested(node):
            self.nested[node] = self._named(self.nested[node])
        return self.nested[node]

    def _automaton(self, node: Node, rest: str) -> str:
        automaton = Automaton.of(node, MOST_XGRAMMAR_STATES)
        numbers = {state: self._reserve() for state in automaton.edges}
        for state, row in automaton.edges.items():
            options = [f"{bracketed(members, _spell)} r{numbers[target]}" for target, members in row.items()]
            self.bodies[numbers[state]] = " | ".join(options + [rest or _NOTHING] * (state in automaton.finals))
        return f"r{numbers[0]}"


def _is_escape(node: Node) -> bool:
    return type(node) is Seq and type(first := node.parts[0]) is Text and first.data.startswith(b"\\")
