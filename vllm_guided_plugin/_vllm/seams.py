"""Every name in vLLM that the plugin patches or leans on. Moving to a new vLLM starts here."""

import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from .imports import is_imported

SUPPORTED = "0.35.0"


class Seam(NamedTuple):
    """`patch` names a function here that is given the module. An `early` one is applied on importing the plugin."""

    module: str
    names: str
    patch: str = ""
    early: bool = False


def _methods(owner: str, names: str) -> str:
    return " ".join(f"{owner}.{name}" for name in names.split())


_OPENAI = "vllm.entrypoints.openai"
_REQUEST = "to_sampling_params extract_structured_outputs"
SEAMS = (
    Seam("vllm.sampling_params", "SamplingParams StructuredOutputsParams", "offline_params.patch", early=True),
    Seam(
        "vllm.engine.arg_utils",
        "AsyncEngineArgs " + _methods("EngineArgs", "add_cli_args from_cli_args create_structured_outputs_config"),
        "engine_args.patch",
        early=True,
    ),
    Seam(
        "vllm.sampling_params",
        "SamplingParams._validate_structured_outputs StructuredOutputsParams._backend",
        "admission.patch_params",
    ),
    Seam("vllm.v1.engine.async_llm", "AsyncLLM.add_request", "admission.patch_async_llm"),
    Seam(
        "vllm.v1.structured_output",
        _methods(
            "StructuredOutputManager",
            "grammar_init grammar_bitmask accept_tokens trim_spec_tokens clear_backend "
            "_get_constraint_bounds _masked_reasoning_ends",
        ),
    ),
    Seam(
        "vllm.v1.structured_output.backend_types",
        _methods("StructuredOutputGrammar", "accept_tokens validate_tokens rollback fill_bitmask is_terminated"),
    ),
    Seam("vllm.v1.structured_output.request", "StructuredOutputRequest._grammar"),
    Seam("vllm.v1.request", _methods("RequestStatus", "FINISHED_STOPPED FINISHED_LENGTH_CAPPED")),
    Seam("vllm.v1.engine.core", "EngineCore StructuredOutputManager", "core.patch"),
    Seam(
        "vllm.v1.engine.output_processor",
        _methods("RequestState", "from_new_request make_request_output"),
        "outputs.patch",
    ),
    Seam("vllm.v1.engine.core_client", "AsyncMPClient.call_utility_all_async"),
    Seam("vllm.v1.core.sched.output", "GrammarOutput"),
    Seam("vllm.v1.worker.worker_base", "WorkerWrapperBase", "transport.patch_worker"),
    Seam(
        "vllm.v1.worker.gpu.structured_outputs",
        "StructuredOutputsWorker.apply_grammar_bitmask",
        "transport.patch_gpu",
    ),
    Seam("vllm.entrypoints.serve.engine.protocol", "_REMOVED_GUIDED_FIELDS", "requests.patch_removed_fields"),
    Seam("vllm.entrypoints.generate.base.protocol", "validate_structural_tag_payload", "tools.patch_tag_check"),
    Seam(
        f"{_OPENAI}.chat_completion.protocol",
        _methods("ChatCompletionRequest", f"{_REQUEST} to_beam_search_params"),
        "requests.patch_chat",
    ),
    Seam(
        f"{_OPENAI}.completion.protocol",
        _methods("CompletionRequest", f"{_REQUEST} to_beam_search_params"),
        "requests.patch_completion",
    ),
    Seam(f"{_OPENAI}.responses.protocol", _methods("ResponsesRequest", _REQUEST), "requests.patch_responses"),
    Seam(f"{_OPENAI}.chat_completion.serving", "OpenAIServingChat.create_chat_completion", "serving.patch_chat"),
    Seam(f"{_OPENAI}.completion.serving", "OpenAIServingCompletion.create_completion", "serving.patch_completion"),
    Seam(f"{_OPENAI}.responses.serving", "OpenAIServingResponses.create_responses", "serving.patch_responses"),
    Seam("vllm.entrypoints.scale_out.token_in_token_out.serving", "ServingTokens.serve_tokens", "serving.patch_tokens"),
    Seam(
        "vllm.entrypoints.anthropic.serving",
        _methods("AnthropicServingMessages", "create_messages _handle_output_config"),
        "serving.patch_messages",
    ),
    Seam("vllm.entrypoints.launchers.app", "attach_endpoint_plugins", "app.patch"),
    Seam(
        "vllm.entrypoints.generate.beam_search.offline",
        _methods("BeamSearchOfflineMixin", "_init_beam_search_structured_output _build_beam_sampling_params"),
        "beam_search.patch",
    ),
    Seam("vllm.parser.abstract_parser", "DelegatingParser.adjust_request _xgrammar_supports", "tools.patch_parser"),
    Seam(
        "vllm.tool_parsers.structural_tag_registry",
        "_k3_arguments_block _VLLM_STRUCTURAL_TAG_REGISTRY",
        "tools.patch_builders",
    ),
)


def mismatches(seams: Iterable[Seam] = SEAMS) -> list[str]:
    """A module that this process has not imported is checked by its source."""
    problems = []
    for seam in seams:
        source = None if is_imported(seam.module) else _source(seam.module)
        for name in seam.names.split():
            parts = name.split(".")
            if source is None:
                found = _has(sys.modules[seam.module], parts)
            else:
                found = all(re.search(rf"\b{part}\b", source) for part in parts)
            if not found:
                problems.append(f"{seam.module}.{name} is missing")
    return problems


def _has(owner: object, path: list[str]) -> bool:
    return not path or (hasattr(owner, path[0]) and _has(getattr(owner, path[0]), path[1:]))


def _source(module: str) -> str:
    package = find_spec("vllm")
    if package is None or package.origin is None:
        return ""
    path = Path(package.origin).parent.joinpath(*module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.exists() else ""
