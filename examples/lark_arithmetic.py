"""A Lark grammar with an offline `LLM`."""

from _setup import load_llm

from vllm_guided_plugin import GuidedDecodingParams

ARITHMETIC = """
    ?start: expression
    ?expression: term (("+" | "-") term)*
    ?term: factor (("*" | "/") factor)*
    ?factor: NUMBER | "-" factor | "(" expression ")"
    %import common.NUMBER
"""


def main(llm):
    from vllm import SamplingParams

    question = "Alice had 4 apples and Bob ate 2. Write an expression for Alice's apples."
    params = SamplingParams(temperature=0.7, seed=0, n=8, max_tokens=24)
    params.guided_decoding = GuidedDecodingParams(grammar=ARITHMETIC)
    outputs = llm.chat([{"role": "user", "content": question}], params, use_tqdm=False)[0].outputs
    finished = [output.text for output in outputs if output.finish_reason == "stop"]
    print(*finished, sep="\n")
    return finished


if __name__ == "__main__":
    main(load_llm())
