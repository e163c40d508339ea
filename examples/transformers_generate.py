"""The same constraints without vLLM, in `transformers.generate`."""

from _setup import MODEL
from transformers import AutoModelForCausalLM, AutoTokenizer

from vllm_guided_plugin import GuidedDecodingParams
from vllm_guided_plugin.processor import GuidedLogitsProcessor


def main():
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    processor = GuidedLogitsProcessor(GuidedDecodingParams(regex=r" (1[0-9]|20)[0-9]{2}"), tokenizer)
    prompts = tokenizer(
        ["The Second World War ended in", "People first walked on the Moon in"], return_tensors="pt", padding=True
    )
    outputs = model.generate(**prompts, logits_processor=[processor], max_new_tokens=8, num_beams=2)
    texts = tokenizer.batch_decode(outputs, skip_special_tokens=True)
    print(*texts, sep="\n")
    return texts


if __name__ == "__main__":
    main()
