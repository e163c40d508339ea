"""What the plugin has constrained, it reads: in place of vLLM's parser, which keeps the reasoning before the answer.

Can go when vLLM's parsers read by the grammar that wrote the output.
"""

import secrets
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaFunctionCall, DeltaMessage, DeltaToolCall, FunctionCall

from ...calls.reader import CallPiece, Delta, OutputReader
from ...calls.scanner import MisreadError
from ...log import log_if_a_bug
from ...request.spellings import parsed
from ..patching import Call, wraps
from ..stop_reasons import FAILED_BY_A_BUG
from .errors import output_failure
from .exchange import current_exchange
from .notes import RequestNotes, notes_of
from .splitting import Parts, Splitter

_SHORT_ID_LENGTH = 9


def patch(parser_class: type) -> None:
    wraps(parser_class, "parse")(_parse)
    wraps(parser_class, "parse_delta")(_parse_delta)

    @wraps(parser_class, "count_reasoning_tokens")
    def _(call: Call) -> Any:
        """vLLM would count an answer that came without reasoning."""
        if (output := vars(call["self"]).get("guided_output")) is not None:
            if not (tokens := output.splitter.reasoning_tokens):
                return 0
            call["token_ids"] = tokens
        return call.proceed()


class _Output:
    """The reading of one output."""

    def __init__(self, parser: Any, notes: RequestNotes) -> None:
        assert notes.admitted is not None
        plan, self._vocabulary, prompt = notes.admitted
        self._notes, self._family = notes, notes.layout and notes.layout.family
        # The core goes on from a prefix, whatever the prompt says of reasoning.
        reasoner = None if notes.prefix else parser.reasoning_parser
        self.splitter = Splitter(reasoner, self._vocabulary, prompt, notes.opening)
        # A parser may take the end of an earlier turn's reasoning for that of this one, which is then prose.
        thought = reasoner and (reasoner.reasoning_start_str, reasoner.reasoning_end_str)
        may_think = thought and all(thought) and self.splitter.starts_at_answer
        self._reader = OutputReader(notes.layout, plan.value_kinds, thought if may_think else None)
        self._last_token = -1
        if notes.prefix:
            self._reader.read_prefill(notes.prefix)

    def read(self, text: str, tokens: Sequence[int], *, is_last: bool) -> tuple[Parts, Delta]:
        params, names = self._notes.params, self._vocabulary.names
        self._last_token = tokens[-1] if len(tokens) else self._last_token
        stop = self._vocabulary.decoded([self._last_token]) if self._last_token in params.all_stop_token_ids else ""
        if is_last and params.include_stop_str_in_output and self._last_token in names:
            text = text.removesuffix(stop)
        parts = self.splitter.split(text, tokens, is_last=is_last)
        if not self._notes.keeps_special_tokens:
            self._reader.drop(
                [names[token] for token in names.keys() & tokens if not (is_last and names[token] == stop)]
            )
        delta = self._reader.read(parts.answer, is_last=is_last, stop_token=stop)
        is_unfinished = self._reader.is_in_call and self.splitter.has_reached_answer
        if is_last and is_unfinished and not current_exchange().has_cut_output:
            raise MisreadError("an output has finished inside a call")
        return parts, delta

    def id_for(self, piece: CallPiece) -> str:
        if self._family and self._family.has_short_ids:
            return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(_SHORT_ID_LENGTH))
        return piece.id or f"chatcmpl-tool-{secrets.token_hex(8)}"

    def keeps_as_content(self) -> bool:
        """Whether what vLLM's parser takes for content before the answer may stay that. Beside a format it may not."""
        return not self.splitter.has_reached_answer or bool(self._notes.layout and self._notes.layout.has_prose)


def _parse(call: Call) -> Any:
    parser, notes = call["self"], notes_of(call["request"])
    if not notes.is_read:
        return call.proceed()
    with _failing_on_a_bug():
        output = parser.guided_output = _Output(parser, notes)
        parts, delta = output.read(call["model_output"], call["model_output_token_ids"], is_last=True)
    reasoning = content = None
    if parts.ends_reasoning:
        call["model_output"], call["model_output_token_ids"] = parts.reasoning, parts.reasoning_tokens
        if parts.answer.strip():
            _expect_an_answer(call)
        reasoning, content, unenforced_calls = call.proceed()
        if unenforced_calls:
            reasoning, content = parser.reasoning_parser.extract_reasoning(parts.reasoning, call["request"])
    if not output.keeps_as_content():
        reasoning, content = reasoning or content, None
    calls = [
        FunctionCall(id=output.id_for(piece), name=piece.name, arguments="".join(piece.arguments))
        for piece in delta.calls
    ]
    if calls and current_exchange().parses_arguments and not isinstance(parsed(calls[-1].arguments), dict):
        calls[-1].arguments = "{}"
    return _joined(reasoning, delta.reasoning), _joined(content, delta.content), calls


def _parse_delta(call: Call) -> Any:
    parser, request = call["self"], call["request"]
    if not (notes := notes_of(request)).is_read:
        return call.proceed()
    with _failing_on_a_bug():
        output = vars(parser).get("guided_output") or vars(parser).setdefault("guided_output", _Output(parser, notes))
        parts, delta = output.read(call["delta_text"], call["delta_token_ids"], is_last=call["finished"])
    reasoning = content = None
    if parts.reasoning or parts.reasoning_tokens or parts.ends_reasoning:
        call["delta_text"], call["delta_token_ids"] = parts.reasoning, parts.reasoning_tokens
        call["finished"] = parts.ends_reasoning
        if output.splitter.has_reached_answer:
            _expect_an_answer(call)
        if (theirs := call.proceed()) is not None:
            reasoning, content = theirs.reasoning, theirs.content
    if not output.keeps_as_content():
        reasoning, content = reasoning or content, None
    fields = {
        "reasoning": request.include_reasoning and _joined(reasoning, delta.reasoning),
        "content": _joined(content, delta.content),
        "tool_calls": [_delta_call(piece, output) for piece in delta.calls],
    }
    # A stream shows only the fields that are set.
    given = {name: value for name, value in fields.items() if value}
    return DeltaMessage(**given) if given else None


def _expect_an_answer(call: Call) -> None:
    """vLLM's parser is not shown the answer, and with this option would make the reasoning the content."""
    if (options := getattr(call["request"], "chat_template_kwargs", None) or {}).get("force_nonempty_content"):
        update = {"chat_template_kwargs": options | {"force_nonempty_content": False}}
        call["request"] = call["request"].model_copy(update=update)


def _delta_call(piece: CallPiece, output: _Output) -> Any:
    arguments = "".join(piece.arguments)
    if piece.name is None:
        return DeltaToolCall(index=piece.index, function=DeltaFunctionCall(arguments=arguments))
    function = DeltaFunctionCall(name=piece.name, arguments=arguments)
    return DeltaToolCall(index=piece.index, id=output.id_for(piece), type="function", function=function)


def _joined(start: str | None, pieces: list[str]) -> str | None:
    return (start or "") + "".join(pieces) or None


@contextmanager
def _failing_on_a_bug() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log_if_a_bug(error)
        raise output_failure(FAILED_BY_A_BUG) from None
