"""vLLM's path from request validation to masks, with no model. It uses vLLM's names only, so it measures stock too."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

CONTEXT = 1 << 17


def environment_for(backend):
    """Any backend but "plugin" is stock vLLM's."""
    environment = os.environ | {"VLLM_PLUGINS": "guided" if backend == "plugin" else ""}
    return environment | {
        "VLLM_LOGGING_LEVEL": "CRITICAL",
        "VLLM_NO_USAGE_STATS": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }


def in_own_process(script, backend):
    """The JSON that `script BACKEND` prints last."""
    environment = environment_for(backend)
    done = subprocess.run([sys.executable, script, backend], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def tekken_model():
    """A model folder with no weights and the 131,072-token vocabulary that mistral_common ships."""
    folder = Path(tempfile.gettempdir()) / f"vllm-guided-tekken-{os.getuid()}"
    if not (folder / "config.json").exists():
        from transformers.integrations.mistral import convert_tekken_tokenizer

        tokenizer = convert_tekken_tokenizer(str(files("mistral_common") / "data/tekken_240911.json"))
        folder.mkdir(exist_ok=True)
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
        names = {"tokenizer_class": "TokenizersBackend", "bos_token": "<s>", "eos_token": "</s>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(names))
        config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 131072}
        (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": CONTEXT}))
    return str(folder)


class Stack:
    def __init__(self, backend, drafts=0):
        from vllm.config import (
            DeviceConfig,
            ModelConfig,
            ParallelConfig,
            SchedulerConfig,
            SpeculativeConfig,
            StructuredOutputsConfig,
            VllmConfig,
        )
        from vllm.plugins import load_general_plugins
        from vllm.tokenizers import cached_tokenizer_from_config
        from vllm.utils.gc_utils import freeze_gc_heap
        from vllm.v1.engine import core

        load_general_plugins()
        model = ModelConfig(model=tekken_model(), enforce_eager=True)
        target = {"target_model_config": model, "target_parallel_config": ParallelConfig()}
        self.config = VllmConfig(
            model_config=model,
            speculative_config=SpeculativeConfig(method="guided", num_speculative_tokens=drafts, **target)
            if drafts
            else None,
            device_config=DeviceConfig("cpu"),
            scheduler_config=SchedulerConfig.default_factory(max_model_len=CONTEXT, max_num_seqs=512),
            structured_outputs_config=StructuredOutputsConfig(backend="auto" if backend == "plugin" else backend),
        )
        self.tokenizer = cached_tokenizer_from_config(model_config=self.config.model_config)
        self.manager = core.StructuredOutputManager(self.config)
        self.ids = itertools.count()
        self.masks([self.open(json={"type": "integer"})])
        # As the engine core does once it has started.
        freeze_gc_heap()

    def open(self, options=None, prompt=(1,), **constraint):
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams
        from vllm.v1.request import Request
        from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

        params = SamplingParams(
            max_tokens=CONTEXT - 1, extra_args=options, structured_outputs=StructuredOutputsParams(**constraint)
        )
        params.verify(self.config.model_config, None, self.config.structured_outputs_config, self.tokenizer)
        params.update_from_generation_config({}, self.tokenizer.eos_token_id)
        params = MsgpackDecoder(SamplingParams).decode(MsgpackEncoder().encode(params))
        request = Request(str(next(self.ids)), list(prompt), params, None)
        self.manager.grammar_init(request)
        while (grammar := request.structured_output_request.grammar) is None:
            time.sleep(0.0001)
        if isinstance(grammar, Exception):
            raise grammar
        return request

    def masks(self, requests):
        by_id = {request.request_id: request for request in requests}
        return self.manager.grammar_bitmask(by_id, list(by_id), {})

    def tokens(self, text):
        return [*self.tokenizer.encode(text, add_special_tokens=False), self.tokenizer.eos_token_id]

    def step(self, request, token):
        """Whether the next mask allows the token, which is then taken."""
        return bool(int(self.masks([request])[0][token >> 5]) >> (token & 31) & 1) and self.advance(request, token)

    def allows(self, request, text):
        return all(self.step(request, token) for token in self.tokens(text))

    def advance(self, request, token):
        request.append_output_token_ids(token)
        return self.manager.accept_tokens(request, [token])
