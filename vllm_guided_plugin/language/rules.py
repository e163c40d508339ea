"""Passes over the grammar above the terminals."""

from collections.abc import Callable
from itertools import groupby

from .automata import non_empty, shortest, shortest_from
from .nodes import EMPTY, EPSILON, Alt, Node, Repeat, Rule, Seq, alt, lexeme, optional, repeat, seq, walk
from .nodes import rule as named
from .unordered import UnorderedGroup


def satisfying(root: Node, terminal_holds: Callable[[Node], bool]) -> set[Node]:
    """The nodes that derive some sequence of terminals which all pass the test."""
    users: dict[Node, list[Node]] = {}
    missing: dict[Node, int] = {}
    ready, groups = [], []
    for node in walk(root, into_regular=False):
        if terminal_holds(node) if node.regular else type(node) is Repeat and node.low == 0:
            ready.append(node)
        elif type(node) is UnorderedGroup:
            groups.append(node)
        elif not node.regular:
            below = set(node.children())
            missing[node] = 1 if type(node) is Alt else len(below)
            for child in below:
                users.setdefault(child, []).append(node)
    found: set[Node] = set()
    while ready:
        for node in ready:
            for user in users.get(node, ()):
                missing[user] -= 1
                if missing[user] == 0:
                    ready.append(user)
        found.update(ready)
        # An unordered group's relaxed grammar can always end at once. The group itself needs the members that it owes.
        ready = [
            group
            for group in groups
            if group not in found
            and group.body in found
            and group.first_completion(lambda body: body is EPSILON or body in found) is not None
        ]
    return found


def pruned(root: Node) -> Node:
    """Without the rules that can never finish, into which a mask would otherwise lead. Changes rules in place."""
    productive = satisfying(root, lambda terminal: terminal is not EMPTY)
    rebuilt: dict[Node, Node] = {}

    def clean(node: Node) -> Node:
        if node.regular:
            return node
        if node not in productive:
            return EMPTY
        if type(node) is Rule:
            return node
        if node not in rebuilt:
            rebuilt[node] = node.rebuilt([clean(part) for part in node.parts])
        return rebuilt[node]

    for node in list(walk(root, into_regular=False)):
        if type(node) is Rule:
            node.body = clean(node.body)
    return clean(root)


def inlined(root: Node) -> Node:
    """With every rule that is not recursive replaced by its body, which is regular if no recursion is left."""
    done: dict[Node, Node] = {}
    order = list(walk(root, into_regular=False))
    for node in order:
        if node.regular:
            done[node] = node
        elif type(node) is Rule:
            body = done.get(node.body)
            done[node] = body if body is not None and body.regular else node
        else:
            done[node] = joining_terminals(node.rebuilt([done.get(part, part) for part in node.parts]))
    for node in order:
        if type(node) is Rule:
            node.body = done[node.body]
    return done[root]


def with_whole_runs(root: Node) -> Node:
    """`(text | element)+` with each run of texts as one terminal, which a greedy lexer cannot split wrongly."""

    def options(node: Node, depth: int = 3) -> list[Node]:
        if type(node) is Rule and depth and type(node.body) is Alt and not node.body.regular:
            return options(node.body, depth - 1)
        if type(node) is Alt and not node.regular:
            return [option for part in node.parts for option in options(part, depth)]
        return [node]

    def rewritten(node: Node) -> Node:
        if node.regular or type(node) is Rule:
            return node
        if node not in done:
            done[node] = node.rebuilt([rewritten(part) for part in node.parts])
            if type(node) is Repeat and node.low <= 1 and node.high is None:
                choices = options(node.parts[0])
                if (texts := alt(*(choice for choice in choices if choice.regular))) is not EMPTY:
                    run = lexeme(non_empty(repeat(texts, 1)))
                    elements.append(others := Rule(alt(*(choice for choice in choices if not choice.regular))))
                    element = seq(others, optional(run))
                    some = alt(seq(run, repeat(element)), repeat(element, 1))
                    done[node] = some if node.low and not texts.nullable else optional(some)
        return done[node]

    done: dict[Node, Node] = {}
    elements: list[Rule] = []
    bodies = {node: rewritten(node.body) for node in walk(root, into_regular=False) if type(node) is Rule}
    root = rewritten(root)
    for rule in elements:
        bodies[rule] = rewritten(rule.body)
    for rule, body in bodies.items():
        rule.body = body
    return root


def leading(node: Node, nullable: set[Node]) -> list[Node]:
    """The children with which a node can start."""
    if type(node) is not Seq:
        return list(node.children())
    end = next((index for index, part in enumerate(node.parts) if part not in nullable), len(node.parts))
    return list(node.parts[: end + 1])


def shortest_texts(root: Node) -> dict[Node, bytes | None]:
    """A short text for every node of the grammar, which is a shortest one except for what guards and groups add."""
    order = list(walk(root, into_regular=False, relaxed=False))
    found = {node: shortest(node) if node.regular else None for node in order}
    changed = True
    while changed:
        changed = False
        for node in order:
            if node.regular:
                continue
            if type(node) is UnorderedGroup:
                text = node.short_text(found.__getitem__)
            else:
                text = shortest_from(node, [found[child] for child in node.children()])
            if text is not None and ((known := found[node]) is None or len(text) < len(known)):
                found[node], changed = text, True
    return found


def as_loop(rule: Node, alternatives: list[list[Node]]) -> Node:
    """A rule's body, with its direct left and right recursion written as repetition (Arden's rule).

    `e: e "+" e | atom` becomes `atom ("+" atom)*`, which has the same texts and one parse for each.
    """
    before, after, between, base = [], [], [], []
    for parts in alternatives:
        is_left, is_right = parts[:1] == [rule], parts[-1:] == [rule]
        if parts == [rule]:
            continue
        if is_left and is_right:
            between.append(seq(*parts[1:-1]))
        elif is_left:
            after.append(seq(*parts[1:]))
        elif is_right:
            before.append(seq(*parts[:-1]))
        else:
            base.append(seq(*parts))
    operand = seq(repeat(alt(*before)), alt(*base), repeat(alt(*after)))
    if not between:
        return operand
    operand = named(operand)
    return seq(operand, repeat(seq(alt(*between), operand)))


def fused(root: Node) -> Node | None:
    """The grammar as one regular expression, if it has no recursion. Guards are left out."""
    done: dict[Node, Node] = {}
    for node in walk(root, into_regular=False):
        if node.regular:
            done[node] = node
            continue
        if not all(child in done for child in node.children()):
            return None
        parts = [done[child] for child in node.children()]
        done[node] = node.rebuilt(parts) if isinstance(node, Seq | Alt | Repeat) else parts[0]
    return done[root]


def joining_terminals(node: Node) -> Node:
    """A sequence with each run of regular parts as one terminal, which a greedy lexer cannot split wrongly."""
    if type(node) is not Seq or node.regular:
        return node
    runs = groupby(node.parts, lambda part: part.regular)
    return seq(*(lexeme(seq(*run)) for _, run in runs))


def with_terminals(root: Node, replace: Callable[[Node], Node]) -> Node:
    """The grammar with each terminal replaced. Changes rules in place."""

    def replaced(node: Node) -> Node:
        if node.regular:
            return replace(node)
        return node if type(node) is Rule else node.rebuilt([replaced(part) for part in node.parts])

    for node in list(walk(root, into_regular=False)):
        if type(node) is Rule:
            node.body = replaced(node.body)
    return pruned(replaced(root))


def recursive_rules(order: list[Node]) -> list[Node]:
    """The rules that a `walk` uses before their turn: at least one of every cycle."""
    done: set[Node] = set()
    found: dict[Node, None] = {}
    for node in order:
        if not node.regular:
            found.update({child: None for child in node.children() if type(child) is Rule and child not in done})
            done.add(node)
    return list(found)
