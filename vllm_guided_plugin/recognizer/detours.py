"""How far one token can move an output from its nearest ending: a generous estimate, made once for a plan."""

from collections.abc import Mapping

from ..language.automata import longest, shortest
from ..language.demands import entries_in
from ..language.excerpts import Excerpt
from ..language.nodes import Alt, And, Chars, Member, Node, Repeat, Seq, Text, walk
from ..language.rules import recursive_rules
from ..language.unordered import UnorderedGroup
from ..vocabulary import Vocabulary

# One token opens this many levels of a recursive rule at most, unless they are a byte or two each.
_LEVELS = 3
# What it may take to make a member differ from the others.
_TO_DIFFER = 3
_SAMPLE = 200
# What the brackets that one token opens may take to close.
_NESTED = 12
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def longest_detour(root: Node, texts: Mapping[Node, bytes | None], vocabulary: Vocabulary, *, is_grammar: bool) -> int:
    """In tokens. `texts` holds a shortest text for each node."""
    order = list(walk(root, into_regular=False, relaxed=False))
    is_recursive = bool(recursive_rules(order))
    detours: dict[Node, int] = {}
    has_members: set[Node] = set()

    def length(node: Node) -> int:
        return len(texts[node] or b"")

    def of(node: Node) -> int:
        parts = node.parts or node.children()
        inner = [detours.get(part, 0) for part in parts]
        if type(node) is Member or not has_members.isdisjoint(parts):
            has_members.add(node)
        if type(node) is UnorderedGroup:
            return _of_group(node, texts, max(inner))
        if type(node) is Alt:
            return max(length(part) + detour for part, detour in zip(parts, inner, strict=True)) - length(node)
        if type(node) is Repeat:
            # The shortest text has the same member many times.
            return inner[0] + length(parts[0]) + node.low * _TO_DIFFER * (node in has_members)
        return max(inner, default=0) + _TO_DIFFER * (type(node) is Member)

    if is_grammar:
        # A token seldom starts more than one construct, whose detour is the rest of its sequence.
        terminals = [_of_terminal(node, vocabulary) for node in order if node.regular]
        shortest_texts = sorted({texts[node] or b"" for node in order}, key=len)
        return _NESTED + max(
            *terminals, *(len(vocabulary.fewest_tokens(t[:_SAMPLE]) or t) for t in shortest_texts[-9:])
        )
    for _ in range(_LEVELS if is_recursive else 1):
        for node in order:
            detours[node] = _of_terminal(node, vocabulary) if node.regular else of(node)
    return detours[root] + vocabulary.longest * is_recursive


def _of_group(group: UnorderedGroup, texts: Mapping[Node, bytes | None], inner: int) -> int:
    """One more member, and whatever the clauses then ask for."""
    comma = len(texts[group.punctuation.comma] or b"")
    sizes = [comma + len(group.member_text(number, texts.__getitem__)) for number in range(len(group.entries))]
    asked = {number for clause in group.demands.clauses for number in entries_in(clause.met_by)}
    # A name that has been begun with an escape has to be finished in that spelling.
    respelled = [max(map(len, entry.spellings)) - len(entry.spellings[0]) for entry in group.entries if entry.spellings]
    return inner + max(sizes) + max(respelled, default=0) + sum(sizes[number] for number in asked)


def _of_terminal(node: Node, vocabulary: Vocabulary) -> int:
    """A terminal may have to start over, as `.*a.{20}` does. Its shortest text is counted in tokens."""
    text = shortest(node) or b""
    tokens = len(vocabulary.fewest_tokens(text[:_SAMPLE]) or text) * (len(text) // _SAMPLE + 1)
    return tokens + max(0, farthest_ending(node) - len(text))


def farthest_ending(node: Node) -> int:
    """The most bytes that it takes to finish a regular expression, from anywhere in it. With a `And`, an estimate."""
    if farthest_ending not in node.memo:
        if type(node) is Text or type(node) is Chars:
            found = int(longest(node, in_bytes=True))
        elif type(node) is Seq:
            found = later = 0
            for part in reversed(node.parts):
                found, later = max(found, farthest_ending(part) + later), later + len(shortest(part) or b"")
        elif type(node) is Repeat:
            found = farthest_ending(node.parts[0]) + max(0, node.low - 1) * len(shortest(node.parts[0]) or b"")
        elif type(node) is Excerpt:
            found = node.of.widest * node.least + _LONGEST_ESCAPE
        elif type(node) is And:
            found = len(shortest(node) or b"") + sum(map(farthest_ending, node.parts[: node.split])) + _TO_DIFFER
        else:
            found = max(map(farthest_ending, node.parts), default=0)
        node.memo[farthest_ending] = found
    return node.memo[farthest_ending]
