"""A subset of SQL in Lark, and a small programming language in GBNF, in one batch."""

from pathlib import Path

from _setup import load_llm

from vllm_guided_plugin import GuidedDecodingParams

TASKS = {
    "sql.lark": "Write an SQL query for the names of the users who are older than 30.",
    "tiny_language.gbnf": "Write a function that adds two numbers.",
}


def main(llm):
    from vllm import SamplingParams

    grammars = [(Path(__file__).parent / "grammars" / name).read_text() for name in TASKS]
    params = [
        SamplingParams(temperature=0, max_tokens=120, guided_decoding=GuidedDecodingParams(grammar=g)) for g in grammars
    ]
    results = llm.chat([[{"role": "user", "content": task}] for task in TASKS.values()], params, use_tqdm=False)
    outputs = [result.outputs[0] for result in results]
    print(*(output.text for output in outputs), sep="\n\n")
    return list(zip(grammars, outputs, strict=True))


if __name__ == "__main__":
    main(load_llm())
