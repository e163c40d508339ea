import copy
import pickle
import re
import subprocess
import sys

import pytest
import torch
import transformers_generate
from support import MODEL, assert_conforms, record
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from vllm_guided_plugin import GuidedDecodingParams
from vllm_guided_plugin.processor import GuidedLogitsProcessor

SCHEMA = record(
    a={"type": "string", "maxLength": 4}, b={"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}
)


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL, padding_side="left")


@pytest.fixture(scope="module")
def processor(tokenizer):
    return GuidedLogitsProcessor(GuidedDecodingParams(json=SCHEMA, disable_any_whitespace=True), tokenizer)


def test_the_example():
    assert all(re.search(r"in \d{4}$", text) for text in transformers_generate.main())


@pytest.mark.parametrize("search", [{"do_sample": True}, {"num_beams": 3, "num_return_sequences": 2}])
def test_a_padded_batch_on_a_model_with_padded_logits(tokenizer, processor, search):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer) + 100, eos_token_id=2, pad_token_id=2, **sizes))
    prompts = tokenizer(["Go.", "A much longer prompt."], return_tensors="pt", padding=True)
    processor.reset()
    outputs = model.generate(**prompts, logits_processor=[processor], max_new_tokens=90, **search)
    assert_conforms(SCHEMA, tokenizer.batch_decode(outputs[:, prompts.input_ids.shape[1] :], skip_special_tokens=True))
    with pytest.raises(ValueError, match="reset"):
        processor(torch.tensor([[9] * 9]), torch.zeros(1, len(tokenizer)))


def test_a_copy_in_mid_generation_goes_on_by_itself_in_another_process_too(tokenizer, processor):
    def next_tokens(processor, text):
        scores = processor(torch.tensor([[5, *tokenizer.encode(text)]]), torch.zeros(1, len(tokenizer)))
        return sorted(tokenizer.decode(token) for token in scores[0].isfinite().nonzero().flatten())

    processor.reset()
    next_tokens(processor, ""), next_tokens(processor, '{"a":"","b":[')
    twin, pickled = copy.deepcopy(processor), pickle.dumps(processor)
    assert next_tokens(processor, '{"a":"","b":[1,') == ["2"] and next_tokens(twin, '{"a":"","b":[2,') == ["1"]
    script = f"""
import pickle, sys, torch
processor = pickle.load(sys.stdin.buffer)
scores = processor(torch.tensor([[5, *{tokenizer.encode('{"a":"","b":[2,')}]]), torch.zeros(1, 49152))
print(scores[0].isfinite().nonzero().flatten().tolist())
"""
    printed = subprocess.run([sys.executable, "-c", script], input=pickled, capture_output=True, check=True).stdout
    assert printed.decode().strip() == str(tokenizer.encode("1"))
