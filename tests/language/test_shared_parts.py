"""Functions of an expression with few nodes and very many paths."""

import pytest

from vllm_guided_plugin.language import charset
from vllm_guided_plugin.language.automata import ending_in, non_empty
from vllm_guided_plugin.language.derivatives import matches
from vllm_guided_plugin.language.nodes import EPSILON, alt, optional, seq, text


def shared(levels):
    """Runs of up to that many letters `a` and `b`. Each level has two paths to the one below."""
    node = EPSILON
    for _ in range(levels):
        node = alt(*(seq(node, optional(text(letter))) for letter in "ab"))
    return node


@pytest.mark.parametrize("string", ["", "a", "ab", "ba", "abba", "c"])
def test_each_shared_part_is_looked_into_once(string):
    node, is_run = shared(60), set(string) <= set("ab")
    assert matches(non_empty(node), string) == (is_run and string != "")
    assert matches(ending_in(node, charset.of("a")), string) == (is_run and string.endswith("a"))
