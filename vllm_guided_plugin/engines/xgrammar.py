"""xgrammar: any context-free grammar, with no lexer."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

from ..errors import EngineError
from ..language.nodes import Node
from .base import Engine, EngineMatcher, Rows
from .xgrammar_ebnf import print_ebnf


class Xgrammar(Engine):
    name = "xgrammar"
    features = frozenset(
        {"terminals", "intersection", "many searches", "recursion", "overlapping terminals"}
        | {"deep terminals", "xgrammar's dialect", "xgrammar's tags"}
    )

    def print(self, root: Node, order: list[Node]) -> str:
        return print_ebnf(root, order)

    def compile(self, prepared: str | bytes) -> tuple[Callable[[], EngineMatcher], int]:
        from xgrammar import GrammarMatcher

        compiled = self._compiled(str(prepared))
        # Masks are worked out on first use and then kept: up to one for each place in the grammar.
        weight = compiled.memory_size_bytes + len(prepared) * self.row_words // 16
        return lambda: _Matcher(GrammarMatcher(compiled)), weight

    def fill(self, matchers: Sequence[EngineMatcher], rows: Rows) -> list[str | None]:
        self._batch.batch_fill_next_token_bitmask([cast(_Matcher, matcher).inner for matcher in matchers], rows)
        return [None] * len(matchers)

    def _compiled(self, printed: str) -> Any:
        try:
            if printed.startswith("{"):
                return self._compiler.compile_structural_tag(printed)
            return self._compiler.compile_grammar(printed)
        except (RuntimeError, ValueError, TypeError) as error:
            raise EngineError(_message(error)) from None

    @cached_property
    def _compiler(self) -> Any:
        from xgrammar import GrammarCompiler, TokenizerInfo

        # In a dialect of its own, xgrammar matches a special token by its name.
        tokens = [token.removeprefix(b"\xff") if len(token) > 1 else token for token in self.vocabulary.tokens]
        info = TokenizerInfo([*tokens, b""], stop_token_ids=[self.end])
        # Before 0.2.9, which vLLM 0.35 brings, xgrammar works out every mask as it compiles.
        lazily = {"enable_dynamic_compilation": True}
        options = lazily if lazily.keys() <= inspect.signature(GrammarCompiler).parameters.keys() else {}
        return GrammarCompiler(info, max_threads=1, cache_enabled=False, **options)

    @cached_property
    def _batch(self) -> Any:
        from xgrammar import BatchGrammarMatcher

        return BatchGrammarMatcher()


class _Matcher(EngineMatcher):
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def consume(self, tokens: list[int]) -> None:
        if not all(map(self.inner.accept_token, tokens)):
            raise EngineError("xgrammar rejected a token of the output")

    def rollback(self, count: int) -> None:
        self.inner.rollback(count)


def _message(error: Exception) -> str:
    """Without the time and the source file that xgrammar puts first."""
    line = str(error).strip().partition("\n")[0]
    return (line.partition(".cc:")[2].partition(": ")[2] or line)[:300]
