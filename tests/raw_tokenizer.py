"""A tokenizer of the kind that Qwen-7B and GLM-4 bring as their own code: tiktoken, with raw bytes for names."""

import base64
import json
from importlib.resources import files

import tiktoken
from transformers import PreTrainedTokenizer

END = "<|endoftext|>"


class RawTokenizer(PreTrainedTokenizer):
    """The first 40,000 tokens of Mistral's Tekken. Like Qwen's, it names no EOS, and lists no special token."""

    def __init__(self, **options):
        tekken = json.loads((files("mistral_common") / "data/tekken_240911.json").read_text())
        self.ranks = {base64.b64decode(piece["token_bytes"]): piece["rank"] for piece in tekken["vocab"][:40_000]}
        self.tokenizer = tiktoken.Encoding(
            "raw", pat_str=tekken["config"]["pattern"], mergeable_ranks=self.ranks, special_tokens={END: 40_000}
        )
        super().__init__(**options)

    def __len__(self):
        return self.tokenizer.n_vocab

    vocab_size = property(__len__)

    def get_vocab(self):
        return dict(self.ranks)

    def _tokenize(self, text, **_):
        return self.tokenizer.decode_tokens_bytes(self.tokenizer.encode(text))

    def _convert_token_to_id(self, token):
        return self.tokenizer.encode_single_token(token)

    def _convert_id_to_token(self, index):
        return self.tokenizer.decode_single_token_bytes(index)

    def convert_tokens_to_string(self, tokens):
        return b"".join(token for token in tokens if token != END.encode()).decode(errors="replace")
