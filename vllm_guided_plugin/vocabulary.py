"""A tokenizer as the bytes of each token. Every engine is given this, so that all agree on what a token says."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from .errors import ConstraintError

Family = Literal["byte-level BPE", "SentencePiece", "Tekken", "tiktoken"]
View = Literal["text", "markers", "dialect"]

# In the "markers" view, special tokens stand for the characters from here on: Unicode's last private-use plane.
FIRST_MARKER = 0x100000
_UNWRITABLE = 1 << 30
_LONGEST_TRIED, _QUICK_LENGTH = 24, 8
_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")
_NEXT_KEY = re.compile(rb',\s*"[^"]+"')
_NOT_PLAIN = re.compile(rb'["\\\x00-\x1f\xf4]')


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`tokens` is as long as the model's logits. A special, unused or padding token has no bytes."""

    tokens: list[bytes]
    special: dict[str, int]
    added: dict[str, int]
    eos: int
    family: Family
    seen_as: View = "text"

    @classmethod
    def of(cls, tokenizer: Any, size: int | None = None) -> "Vocabulary":
        """From a `transformers` tokenizer, or from vLLM's wrapper around Mistral's."""
        read = _read_mistral if hasattr(tokenizer, "is_tekken") else _read_transformers
        pieces, special, added, family = read(tokenizer)
        size = size or max([*pieces, *special.values()]) + 1
        special, added = ({name: id for name, id in names.items() if id < size} for names in (special, added))
        # Some tiktoken models name their EOS only in the generation config.
        eos = min(special.values()) if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        hidden = {*special.values(), eos}
        tokens = [b"" if id in hidden else pieces.get(id, b"") for id in range(size)]
        return cls(tokens, special, added, eos, family)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.tokens, self.special, self.added, self.eos, self.family, self.seen_as)

    def view(self, name: View) -> "Vocabulary":
        if name == self.seen_as:
            return self
        if name not in self._views:
            if name == "markers":
                # No ordinary token may spell a marker, and all markers start with this byte.
                tokens = [b"" if 0xF4 in token else token for token in self.tokens]
                named = {self.special[text]: marker.encode() for text, marker in self.markers.items()}
            else:
                # llguidance's own convention, which grammars in its dialect rely on.
                tokens = list(self.tokens)
                tagged = {text: id for text, id in self.added.items() if text[:1] + text[-1:] == "<>"}
                named = {id: b"\xff" + text.encode() for text, id in (tagged | self.special).items()}
            for id, data in named.items():
                tokens[id] = data
            self._views.setdefault(name, replace(self, tokens=tokens, seen_as=name))
        return self._views[name]

    @cached_property
    def _views(self) -> dict[View, "Vocabulary"]:
        return {}

    @cached_property
    def markers(self) -> dict[str, str]:
        names = sorted(filter(None, self.special), key=self.special.__getitem__)[:0xFFFE]
        return {name: chr(FIRST_MARKER + index) for index, name in enumerate(names)}

    @cached_property
    def mask_words(self) -> int:
        return (len(self.tokens) + 31) // 32

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.tokens))

    @cached_property
    def lengths(self) -> npt.NDArray[np.int64]:
        return np.array([len(token) for token in self.tokens])

    @cached_property
    def ids(self) -> dict[bytes, list[int]]:
        ids: dict[bytes, list[int]] = {}
        for id, token in enumerate(self.tokens):
            if token:
                ids.setdefault(token, []).append(id)
        return ids

    @cached_property
    def plain(self) -> bytes:
        """For each token, whether it is whole characters that a JSON string holds as they are."""
        return bytes(
            bool(token) and not _NOT_PLAIN.search(token) and token.decode(errors="ignore").encode() == token
            for token in self.tokens
        )

    @cached_property
    def first_bytes(self) -> npt.NDArray[np.uint8]:
        return np.array([token[0] if token else 0 for token in self.tokens], np.uint8)

    @cached_property
    def most_closing_brackets(self) -> int:
        """How many arrays and objects one token can end."""
        return max([token.count(b"}") + token.count(b"]") for token in self.tokens])

    @cached_property
    def has_token_with_next_key(self) -> bool:
        """Whether a token holds a comma and then a whole key that is not empty."""
        return any(map(_NEXT_KEY.search, self.tokens))

    @cached_property
    def names(self) -> dict[int, str]:
        """Of the special tokens."""
        return {id: name for name, id in self.special.items()}

    def token_for(self, text: str | None) -> int | None:
        """The one token that is this text, or has it as its name."""
        return self.special.get(text or "", next(iter(self.ids.get((text or "").encode(), ())), None))

    def decoded(self, tokens: Iterable[int]) -> str:
        """With the names of special tokens. For the "text" view."""
        names = self.names
        return b"".join([self.tokens[t] or names.get(t, "").encode() for t in tokens]).decode(errors="replace")

    def spelled(self, text: str | bytes) -> bytes:
        """Text as this view's tokens spell it, where the name of a special token means that token."""
        data = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
        if self.seen_as == "markers":
            for name in sorted((name for name in self.markers if name.encode() in data), key=len, reverse=True):
                data = data.replace(name.encode(), self.markers[name].encode())
        return data

    def unspelled(self, data: bytes) -> str:
        """The reverse of `spelled`, without a last character that is cut."""
        names = {ord(marker): name for name, marker in self.markers.items()} if self.seen_as == "markers" else {}
        return data.decode(errors="ignore").translate(names)

    def longest_tokens(self, data: bytes) -> list[int]:
        """A quick way to write `data`, by the longest token at each place. It ends early if none fits."""
        ids, tokens, start = self.ids, [], 0
        while piece := next(
            (data[start:end] for end in range(start + _QUICK_LENGTH, start, -1) if data[start:end] in ids), b""
        ):
            tokens.append(ids[piece][0])
            start += len(piece)
        return tokens

    def text_of(self, token: int) -> str | None:
        """A special token's name, or an ordinary one's text if that is whole characters."""
        data = self.tokens[token] if 0 <= token < len(self.tokens) else b""
        text = data.decode(errors="ignore")
        return self.names.get(token, text if data and text.encode() == data else None)

    def fewest_tokens(self, data: bytes) -> list[int] | None:
        """A shortest way to write `data`, whether or not the tokenizer would choose it."""
        counter, tokens, left = TokenCounter(self), [], len(data)
        if counter.count(data) >= _UNWRITABLE:
            return None
        while left:
            start, length = len(data) - left, counter.first_lengths[left]
            tokens.append(self.ids[data[start : start + length]][0])
            left -= length
        return tokens


class TokenCounter:
    """Counts the fewest tokens of a text by dynamic programming from its end, reusing what it shares with the last."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ids, self._last = vocabulary.ids, b""
        # For the last text's suffix of each length: its fewest tokens, and the length of the first of them.
        self._counts, self.first_lengths = [0], [0]

    def count(self, data: bytes) -> int:
        size, ids, counts = len(data), self._ids, self._counts
        if self._last.endswith(data):
            return counts[size]
        shared = bisect_left(range(1, size + 1), 1, key=lambda length: not self._last.endswith(data[-length:]))
        del counts[shared + 1 :], self.first_lengths[shared + 1 :]
        for left in range(shared + 1, size + 1):
            start, lengths = size - left, range(1, min(left, _LONGEST_TRIED) + 1)
            options = [(counts[left - n] + 1, -n) for n in lengths if data[start : start + n] in ids]
            count, length = min(options, default=(_UNWRITABLE, 0))
            counts.append(count)
            self.first_lengths.append(-length)
        self._last = data
        return counts[size]

    def first_token(self, data: bytes) -> int | None:
        """Of a shortest way to write `data`. None if it is empty or cannot be written."""
        if not data or self.count(data) >= _UNWRITABLE:
            return None
        return self._ids[data[: self.first_lengths[len(data)]]][0]


_Pieces = tuple[dict[int, bytes], dict[str, int], dict[str, int], Family]


def _read_transformers(tokenizer: Any) -> _Pieces:
    names: dict[Any, int] = tokenizer.get_vocab()
    extra = getattr(tokenizer, "added_tokens_decoder", {})
    special = {token.content: id for id, token in extra.items() if token.special}
    special |= {name: names[name] for name in getattr(tokenizer, "all_special_tokens", ()) if name in names}
    added = {token.content: id for id, token in extra.items() if token.content not in special}
    decode: Callable[[str], bytes]
    family: Family
    if sum(name[:1] == "Ġ" for name in names) > sum(name[:1] == "▁" for name in names):
        decode, family = _byte_level, "byte-level BPE"
    elif (encoding := _tiktoken_encoding(tokenizer)) or any(isinstance(name, bytes) for name in names):
        return _read_tiktoken(encoding, names, special, added)
    elif "▁" in names or "<0x20>" in names:
        decode, family = _sentence_piece, "SentencePiece"
    else:
        raise ConstraintError("unsupported", "the tokenizer is not byte-level BPE, SentencePiece, Tekken or tiktoken")
    return {id: decode(name) for name, id in names.items()}, special, added, family


def _tiktoken_encoding(tokenizer: Any) -> Any:
    """Each model's own code keeps it under another name."""
    return next((value for value in vars(tokenizer).values() if hasattr(value, "decode_single_token_bytes")), None)


def _read_tiktoken(encoding: Any, names: dict[Any, int], special: dict[str, int], added: dict[str, int]) -> _Pieces:
    """Names are raw bytes, or text that has lost the tokens which are only part of a character."""
    pieces = {id: name if isinstance(name, bytes) else name.encode() for name, id in names.items()}
    if encoding is not None:
        pieces |= {encoding.encode_single_token(piece): piece for piece in encoding.token_byte_values()}
        reserved = encoding.special_tokens_set - added.keys()
        special = special | {name: encoding.encode_single_token(name) for name in sorted(reserved)}
    return pieces, special, added, "tiktoken"


def _read_mistral(tokenizer: Any) -> _Pieces:
    inner = tokenizer.tokenizer
    hidden = {id for id in range(inner.n_words) if inner.is_special(id) or id == inner.unk_id}
    special = {inner.id_to_piece(id): id for id in sorted(hidden)}
    ordinary = [id for id in range(inner.n_words) if id not in hidden]
    if tokenizer.is_tekken:
        return {id: inner.id_to_byte_piece(id) for id in ordinary}, special, {}, "Tekken"
    return {id: _sentence_piece(inner.id_to_piece(id)) for id in ordinary}, special, {}, "SentencePiece"


_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(0x100)) - set(_VISIBLE)))
}


def _byte_level(piece: str) -> bytes:
    """As the tokenizer's decoder does, leave alone an added token that is not in the byte alphabet."""
    try:
        return bytes([_BYTE_OF[character] for character in piece])
    except KeyError:
        return piece.encode()


def _sentence_piece(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", " ").encode()
