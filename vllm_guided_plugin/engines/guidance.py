"""llguidance: compiles in a millisecond and has intersection, but its lexer never backtracks."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, cast

from ..errors import EngineError
from ..language.nodes import Node
from .base import Engine, EngineMatcher, Rows
from .guidance_lark import print_lark

# Forcing would allow only the tokenizer's own spelling of fixed text, and make a mask depend on the tokens so far.
_OPTIONS = '\n%llguidance {"no_forcing": true}\n'
# Groups of tokens that a terminal often takes whole, so that they need not be tried one by one.
_PLAIN = r'[^"\\\x00-\x1F\x7F\x{100000}-\x{10FFFF}]'
_SLICES = [r"[\x20\x0A\x0D\x09]+", f"{_PLAIN}{{1,10}}", f"{_PLAIN}{{1,30}}", f"{_PLAIN}+"]
_PARALLEL_FROM = 16


class Guidance(Engine):
    name = "guidance"
    features = frozenset(["terminals", "intersection", "recursion", "deep terminals", "lexer", "llguidance's dialect"])

    def print(self, root: Node, order: list[Node]) -> str:
        return print_lark(root, order)

    def compile(self, prepared: str | bytes) -> tuple[Callable[[], EngineMatcher], int]:
        first = _matcher(self._tokenizer, str(prepared))
        return lambda: _Matcher(first.deep_copy()), 500_000 + 70 * len(prepared)

    def fill(self, matchers: Sequence[EngineMatcher], rows: Rows) -> list[str | None]:
        inner = [cast(_Matcher, matcher).inner for matcher in matchers]
        address, width = rows.__array_interface__["data"][0], 4 * self.row_words
        if len(inner) >= _PARALLEL_FROM:
            jobs = [(matcher, index) for index, matcher in enumerate(inner)]
            self._executor.unsafe_compute_mask_ptr(jobs, address, width, len(inner))
        else:
            for index, matcher in enumerate(inner):
                matcher.unsafe_compute_mask_ptr(address + index * width, width)
        return [_first_line(matcher.get_error()) if matcher.is_error() else None for matcher in inner]

    @cached_property
    def _executor(self) -> Any:
        from llguidance import LLExecutor

        return LLExecutor()

    @cached_property
    def _tokenizer(self) -> Any:
        from llguidance import LLTokenizer, TokenizerWrapper

        # A leading 0xFF is llguidance's mark for a token that is not text.
        tokens = [token or b"\xff<[%d]>" % id for id, token in enumerate([*self.vocabulary.tokens, b""])]
        return LLTokenizer(TokenizerWrapper(_Tokens(tokens, self.end, self.vocabulary.fewest_tokens)), slices=_SLICES)


class _Tokens:
    bos_token_id = None

    def __init__(self, tokens: list[bytes], end: int, encode: Callable[[bytes], list[int] | None]) -> None:
        self.tokens, self.eos_token_id, self.encode = tokens, end, encode

    def __call__(self, data: bytes) -> list[int]:
        return self.encode(data) or []


class _Matcher(EngineMatcher):
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def consume(self, tokens: list[int]) -> None:
        if not self.inner.consume_tokens(tokens):
            raise EngineError(_first_line(self.inner.get_error()))

    def rollback(self, count: int) -> None:
        if not self.inner.rollback(count):
            raise EngineError(_first_line(self.inner.get_error()))
        # llguidance remembers its last mask by row number, and would serve it again on another branch.
        self.inner.compute_bitmask()


def _matcher(tokenizer: Any, printed: str) -> Any:
    from llguidance import LLMatcher

    matcher = LLMatcher(tokenizer, printed + _OPTIONS, log_level=0, limits=_limits())
    matcher.compute_bitmask()
    if matcher.is_error():
        raise EngineError(_first_line(matcher.get_error()))
    return matcher


@cache
def _limits() -> Any:
    from llguidance import LLParserLimits

    return LLParserLimits(
        max_items_in_row=40_000,
        step_max_items=2_000_000,
        initial_lexer_fuel=20_000_000,
        step_lexer_fuel=1_500_000,
        max_grammar_size=2_000_000,
        precompute_large_lexemes=False,
        verbose_errors=False,
    )


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]
