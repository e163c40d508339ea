"""Turns predicted text into the tokens that the model is likely to write it in."""

import re
from collections.abc import Callable
from functools import lru_cache

from ..memory import Tables
from ..vocabulary import Vocabulary

_MARKER = re.compile(rb"(\xf4...)", re.S)
_WORD = re.compile(rb"[A-Za-z]+|\s+|[^\sA-Za-z]")
_MOST_TEXTS, _MOST_SPLITS = 10_000, 500


class Speller:
    """Spells as the tokenizer does, which is the spelling that the model knows."""

    def __init__(self, encode: Callable[[str], list[int]]) -> None:
        self._encode = encode
        # For text that has no values in it, and so comes again.
        self.spell_structure = lru_cache(_MOST_TEXTS)(self.spell)

    def spell(self, vocabulary: Vocabulary, before: bytes, text: bytes) -> list[int]:
        """The tokens of `text` as the tokenizer writes it after `before`."""
        tokens: list[int] = []
        for piece in filter(None, _MARKER.split(text)):
            own = [] if piece[0] == 0xF4 else self._encode((before + piece).decode(errors="ignore"))
            # From the end, since a tokenizer may put a space in front, and a token may straddle the start.
            kept: list[int] = []
            while own and (data := vocabulary.tokens[own[-1]]) and piece.endswith(data):
                piece = piece[: -len(data)]
                kept.append(own.pop())
            tokens += [*((piece and vocabulary.fewest_tokens(piece)) or ()), *reversed(kept)]
            before = b"a"
        return tokens


class Splits:
    """The words of one plan's structure that the model has split otherwise than the tokenizer does.

    A model does that when a mask forces a word on it that it did not expect.
    """

    def __init__(self, speller: Speller, vocabulary: Vocabulary, tables: Tables) -> None:
        self._speller, self._vocabulary = speller, vocabulary
        # The model's token, by the token before it and the rest of the word.
        self._taken: dict[tuple[int, bytes], int] = tables.new()

    def learn(self, last: int, text: bytes, token: int) -> None:
        """After the token `last`, the model began `text` with `token`."""
        if (key := (last, _word_at(text, 0))) in self._taken or len(self._taken) < _MOST_SPLITS:
            self._taken[key] = token

    def applied(self, last: int, text: bytes, tokens: list[int]) -> list[int]:
        """`tokens`, which spell `text` after the token `last`, as the model would split them."""
        if not self._taken:
            return tokens
        data, tokens, count, place = self._vocabulary.tokens, list(tokens), 0, 0
        while count < len(tokens):
            own = self._taken.get((last, _word_at(text, place)), tokens[count])
            if own != tokens[count] and text.startswith(data[own], place):
                # The rest of the word is spelled anew, and the tokens after it stay.
                end, kept, start = place, count, place + len(data[own])
                while kept < len(tokens) and (end < start or text[end - 1 : end + 1].isalpha()):
                    end, kept = end + len(data[tokens[kept]]), kept + 1
                tokens[count:kept] = [own, *self._speller.spell_structure(self._vocabulary, b"", text[start:end])]
            last = tokens[count]
            count, place = count + 1, place + len(data[last])
        return tokens


def _word_at(text: bytes, place: int) -> bytes:
    found = _WORD.match(text, place)
    return found[0] if found else b""
