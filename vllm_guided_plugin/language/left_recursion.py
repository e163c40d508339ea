"""Removes left recursion, direct or not, which a top-down recognizer cannot follow.

Rules that can start with each other make a system of equations, `A = B tail | ... | rest`. Gaussian elimination solves
it, with Arden's rule, `A = A tail | rest` is `rest tail*`, in the place of division.
"""

from collections.abc import Iterator

from .automata import non_empty
from .nodes import EMPTY, EPSILON, Lexeme, Node, Repeat, Rule, Seq, alt, lexeme, optional, repeat, seq, walk
from .nodes import rule as named
from .rules import leading, satisfying

# The texts of a node that are not empty: what follows each rule of the cycle that it starts with, and, under None, the
# texts that start with none of them.
_Equation = dict[Node | None, Node]


def without_left_recursion(root: Node) -> Node:
    """Changes rules in place. Every rule must be able to finish."""
    nullable = satisfying(root, lambda terminal: terminal.nullable)
    corners = {node: leading(node, nullable) for node in walk(root, into_regular=False) if not node.regular}
    for cycle in _cycles(corners):
        _Solver(cycle, nullable, corners).solve()
    return root


def _cycles(corners: dict[Node, list[Node]]) -> Iterator[list[Node]]:
    """The strongly connected components, each after those that it leads to (Tarjan's algorithm)."""
    lowest: dict[Node, int] = {}
    path: list[Node] = []
    finished = len(corners)
    for start in corners:
        pending: list[tuple[Node, int, Iterator[Node]]] = []
        entering: Node | None = None if start in lowest else start
        while entering is not None or pending:
            if entering is not None:
                lowest[entering] = len(path)
                pending.append((entering, len(path), iter(corners[entering])))
                path.append(entering)
            node, depth, following = pending[-1]
            entering = next((child for child in following if child in corners and child not in lowest), None)
            if entering is not None:
                continue
            pending.pop()
            lowest[node] = min([depth, *(lowest.get(child, finished) for child in corners[node])])
            if lowest[node] == depth:
                component, path[depth:] = path[depth:], []
                lowest.update(dict.fromkeys(component, finished))
                if len(component) > 1 or node in corners[node]:
                    yield component


class _Solver:
    def __init__(self, cycle: list[Node], nullable: set[Node], known: dict[Node, list[Node]]) -> None:
        self.cycle, self.nullable, self.known = set(cycle), nullable, known
        self.rules = [node for node in cycle if type(node) is Rule]
        self.equations: dict[Node, _Equation] = {}

    def solve(self) -> None:
        system = {rule: dict(self._equation(rule.body)) for rule in self.rules}
        for rule, equation in system.items():
            loop = repeat(equation.pop(rule, EMPTY))
            equation.update({first: self._named(seq(rest, loop)) for first, rest in equation.items()})
            for other in system.values():
                if (tail := other.pop(rule, None)) is not None:
                    for first, rest in equation.items():
                        other[first] = alt(other.get(first, EMPTY), seq(rest, tail))
        for rule, equation in system.items():
            texts = equation.get(None, EMPTY)
            rule.body = optional(texts) if rule in self.nullable else texts

    def _named(self, node: Node) -> Node:
        name = named(node)
        if self._is_nullable(node):
            self.nullable.add(name)
        return name

    def _is_nullable(self, node: Node) -> bool:
        if node.regular or node.nullable:
            return node.nullable
        if node in self.known or type(node) is Rule:
            return node in self.nullable
        return (all if type(node) is Seq else any)(map(self._is_nullable, node.parts))

    def _equation(self, node: Node) -> _Equation:
        if node in self.cycle and type(node) is Rule:
            return {node: EPSILON}
        if node not in self.cycle and not self._is_nullable(node):
            return {None: node}
        if node.regular or type(node) is Lexeme:
            return {None: lexeme(non_empty(node if node.regular else node.parts[0]))}
        if node not in self.equations:
            equation = self.equations[node] = {}
            for index, part in enumerate(node.children()):
                tail = seq(*node.parts[index + 1 :]) if type(node) is Seq else EPSILON
                tail = node.after(1) if type(node) is Repeat else tail
                for first, rest in self._equation(part).items():
                    equation[first] = alt(equation.get(first, EMPTY), seq(rest, tail))
                if type(node) is Seq and not self._is_nullable(part):
                    break
        return self.equations[node]
