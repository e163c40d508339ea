"""One `SamplingParams`, copied, pickled and reused across prompts, calls and `n > 1`."""

import copy
import pickle

from _setup import load_llm

from vllm_guided_plugin import GuidedDecodingParams


def main(llm):
    from vllm import SamplingParams

    params = SamplingParams(n=2, seed=0, guided_decoding=GuidedDecodingParams(choice=["positive", "negative"]))
    prompts = ["I loved this film. The review is", "What a waste of time. The review is"]
    texts = []
    for again in (copy.deepcopy, lambda used: used, lambda used: pickle.loads(pickle.dumps(used)), copy.deepcopy):
        params = again(params)
        texts += [output.text for result in llm.generate(prompts, params, use_tqdm=False) for output in result.outputs]
    print(*texts)
    return texts


if __name__ == "__main__":
    main(load_llm())
