"""A subset of SQL in Lark, and a small programming language in GBNF, in one batch."""

from pathlib import Path

from _setup import load_llm

from vllm_guided_plugin import GuidedDecodingParams

# A small model rambles, so steer it to an end in time.
CLOSE = {"guided_finish": "close"}
TASKS = {
    "sql.lark": "In the table orders(customer, city, price), select the customers in Oslo. Write SQL.",
    "tiny_language.gbnf": "Write a function that adds two numbers.",
}


def main(llm):
    from vllm import SamplingParams

    grammars = [(Path(__file__).parent / "grammars" / name).read_text() for name in TASKS]
    params = [
        SamplingParams(
            temperature=0, max_tokens=120, guided_decoding=GuidedDecodingParams(grammar=grammar), extra_args=CLOSE
        )
        for grammar in grammars
    ]
    results = llm.chat([[{"role": "user", "content": task}] for task in TASKS.values()], params, use_tqdm=False)
    outputs = [result.outputs[0] for result in results]
    print(*(output.text for output in outputs), sep="\n\n")
    return list(zip(grammars, outputs, strict=True))


if __name__ == "__main__":
    main(load_llm())
