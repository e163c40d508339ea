"""Every name in vLLM that the plugin patches or leans on. Moving to a new vLLM starts here.

`Owner: a b` stands for `Owner.a` and `Owner.b`, up to the next semicolon. `f(x, y)` takes exactly these parameters,
as a function must that the plugin overrides or calls by position. `f(x, ...)` has `x` among others.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Seam(NamedTuple):
    """Names in one module of vLLM's, and the function in this package, if any, that patches that module.

    An `early` patch is applied on importing the plugin, and the others when vLLM loads it.
    """

    module: str
    names: str
    patch: str = ""
    early: bool = False

    def expected(self) -> Iterator[tuple[str, tuple[str, ...] | None]]:
        """Each dotted name, with its parameters if they matter."""
        for group in self.names.split(";"):
            owner, _, members = group.rpartition(":")
            for name, brackets in re.findall(r"(\w+)(\(.*?\))?", members):
                parameters = tuple(re.findall(r"[\w.]+", brackets)) if brackets else None
                yield f"{owner.strip()}.{name}".lstrip("."), parameters


_OPENAI = "vllm.entrypoints.openai"
_REQUEST = "structured_outputs vllm_xargs to_sampling_params(...) extract_structured_outputs()"
_COMPLETION = f"{_REQUEST} to_beam_search_params(...) check_structured_outputs_count(data)"

_EVERY_PROCESS = (
    Seam("vllm", "__version__"),
    Seam("vllm.envs", "VLLM_USE_RUST_FRONTEND"),
    Seam("vllm.exceptions", "VLLMValidationError GracefulHTTPError GenerationError"),
    Seam(
        "vllm.engine.arg_utils",
        "AsyncEngineArgs StructuredOutputsConfig; "
        "EngineArgs: structured_outputs_config add_cli_args(parser) create_structured_outputs_config()",
        "engine_args.patch",
        early=True,
    ),
    Seam(
        "vllm.config.vllm",
        "VllmConfig: model_config scheduler_config structured_outputs_config num_speculative_tokens",
    ),
    Seam(
        "vllm.config.model",
        "ModelConfig: is_diffusion max_model_len runner_type skip_tokenizer_init tokenizer tokenizer_mode "
        "tokenizer_revision get_vocab_size() try_get_generation_config()",
    ),
    Seam("vllm.config.scheduler", "SchedulerConfig: max_num_seqs"),
    Seam(
        "vllm.config.structured_outputs",
        "StructuredOutputsConfig: backend disable_any_whitespace disable_additional_properties "
        "enable_in_reasoning reasoning_parser",
    ),
    Seam(
        "vllm.sampling_params",
        "MAX_LOGPROB_TOKEN_IDS; SamplingParams: _eos_token_id all_stop_token_ids allowed_token_ids extra_args "
        "ignore_eos logprob_token_ids logprobs max_tokens skip_special_tokens stop stop_token_ids; "
        "StructuredOutputsParams: _backend json json_object regex choice grammar structural_tag whitespace_pattern",
    ),
)

_FRONTEND = (
    Seam(
        "vllm.sampling_params",
        "StructuredOutputsParams; SamplingParams: structured_outputs from_optional clone",
        "frontend.old_api.patch_params",
        early=True,
    ),
    Seam("vllm.entrypoints.llm", "LLM: generate(sampling_params, ...)", "frontend.old_api.patch_llm", early=True),
    Seam("vllm.entrypoints.llm", "LLM: llm_engine get_default_sampling_params()"),
    Seam(
        "vllm.sampling_params",
        "SamplingParams: _validate_structured_outputs(model_config, structured_outputs_config, tokenizer)",
        "frontend.admission.patch_params",
    ),
    Seam(
        "vllm.v1.engine.async_llm",
        "AsyncLLM: __init__(...) add_request(prompt, params, ...) _run_output_handler()"
        " engine_core errored renderer vllm_config",
        "frontend.admission.patch_async_llm",
    ),
    Seam(
        "vllm.entrypoints.common.offline",
        "OfflineInferenceMixin: _render_and_add_requests(prompts, params, ...)",
        "frontend.offline.patch",
    ),
    Seam("vllm.outputs", "RequestOutput", "frontend.outputs.patch_results"),
    Seam("vllm.tokenizers", "get_tokenizer"),
    Seam("vllm.v1.engine.llm_engine", "LLMEngine: input_processor"),
    Seam(
        "vllm.v1.engine.input_processor",
        "InputProcessor: generation_config_fields process_inputs(prompt, ...)",
        "frontend.admission.patch_input_processor",
    ),
    Seam("vllm.engine.protocol", "StreamingInput: sampling_params"),
    Seam("vllm.v1.engine.core_client", "AsyncMPClient: call_utility_all_async(method, ...)"),
    Seam("vllm.v1.engine", "FinishReason: ERROR LENGTH; EngineCoreRequest: reasoning_ended sampling_params"),
    Seam("vllm.v1.engine.detokenizer", "BaseIncrementalDetokenizer: output_text"),
    Seam(
        "vllm.v1.engine.output_processor",
        "FinishReason; RequestOutputCollector: put(output); RequestState: detokenizer queue request_id "
        "from_new_request(request, ...) make_request_output(finish_reason, stop_reason, ...)",
        "frontend.outputs.patch",
    ),
    Seam("vllm.entrypoints.serve.engine.protocol", "_REMOVED_GUIDED_FIELDS", "frontend.requests.patch_removed_fields"),
    Seam(
        "vllm.entrypoints.generate.base.protocol",
        "validate_structural_tag_payload(payload, parameter)",
        "frontend.tools.patch_tag_check",
    ),
    Seam(
        f"{_OPENAI}.chat_completion.protocol",
        f"ChatCompletionRequest: {_COMPLETION} tools tool_choice",
        "frontend.requests.patch_chat",
    ),
    Seam(f"{_OPENAI}.completion.protocol", f"CompletionRequest: {_COMPLETION}", "frontend.requests.patch_completion"),
    Seam(
        f"{_OPENAI}.responses.protocol",
        f"ResponsesRequest: {_REQUEST} background",
        "frontend.requests.patch_responses",
    ),
    Seam(
        f"{_OPENAI}.chat_completion.serving",
        "OpenAIServingChat: create_chat_completion(request, ...)",
        "frontend.serving.patch_chat",
    ),
    Seam(
        f"{_OPENAI}.completion.serving",
        "OpenAIServingCompletion: create_completion(request, ...)",
        "frontend.serving.patch_completion",
    ),
    Seam(
        f"{_OPENAI}.responses.serving",
        "OpenAIServingResponses: create_responses(request, ...)",
        "frontend.serving.patch_responses",
    ),
    Seam(
        f"{_OPENAI}.responses.serving",
        "OpenAIServingResponses: response_store responses_stream_generator(...) responses_full_generator(request, ...) "
        "responses_background_stream_generator(...)",
        "frontend.failed_responses.patch",
    ),
    Seam("vllm.entrypoints.generate.base.serving", "GenerateBaseServing: engine_client"),
    Seam(
        "vllm.entrypoints.scale_out.token_in_token_out.serving",
        "ServingTokens: serve_tokens(request, ...)",
        "frontend.serving.patch_tokens",
    ),
    Seam(
        "vllm.entrypoints.anthropic.protocol",
        "AnthropicJsonOutputFormat: json_schema; AnthropicOutputConfig: format; "
        "AnthropicMessagesRequest: output_config",
    ),
    Seam(
        "vllm.entrypoints.anthropic.serving",
        "AnthropicServingMessages: create_messages(request, raw_request, ...) "
        "_handle_output_config(anthropic_request, ...)",
        "frontend.serving.patch_messages",
    ),
    Seam("vllm.entrypoints.launchers.app", "attach_endpoint_plugins", "frontend.app.patch"),
    Seam("vllm.plugins.endpoint_plugins.interface", "attach_endpoint_plugins(app, ...)"),
    Seam(
        "vllm.entrypoints.generate.beam_search.offline",
        "get_beam_search_eos_token_ids; BeamSearchOfflineMixin: "
        "_init_beam_search_structured_output(structured_outputs, tokenizer) _build_beam_sampling_params(...)",
        "frontend.beam_search.patch",
    ),
)

_TOOLS = (
    Seam(
        "vllm.parser.abstract_parser",
        "_xgrammar_supports(structured_outputs); "
        "Parser: adjust_request(request, ...) model_tokenizer tool_parser tool_strict_level",
        "frontend.tools.patch_support_check",
    ),
    Seam("vllm.parser.parser_manager", "ParserManager: get_parser(...)", "frontend.tools.patch_parsers"),
    Seam(
        f"{_OPENAI}.chat_completion.protocol",
        "ChatCompletionRequest: _grammar_from_parser check_tool_usage(data) _normalize_messages_before(data)",
        "frontend.tool_choices.patch_chat",
    ),
    Seam(
        f"{_OPENAI}.responses.protocol",
        "ResponsesRequest: _grammar_from_parser check_custom_tool_format(data) check_tool_usage(data); "
        "ResponsesResponse: from_request(request, ...)",
        "frontend.tool_choices.patch_responses",
    ),
    Seam("vllm.tokenizers.mistral", "MistralTokenizer: grammar_factory tokenizer version"),
    Seam("vllm.tool_parsers.utils", "custom_tool_as_function_dict(tool)", "frontend.tool_choices.patch_shown_tools"),
    Seam(
        "vllm.tool_parsers.utils",
        "get_function_tools(tools) _get_tool_schema_defs(tools)",
        "frontend.tool_builders.patch_call_list",
    ),
    Seam(
        "vllm.parser.cohere_command",
        "convert_schema_to_structural_tags(tools, ...) _tool_definitions_to_schema_list(tools)",
        "frontend.tool_builders.patch_cohere",
    ),
    Seam("vllm.tool_parsers.tool_strict_level", "ToolStrictLevel: AUTO FUNCTION PARAMETER"),
    Seam(
        "vllm.tool_parsers.structural_tag_registry",
        "JSONSchemaFormat get_function_parameters _VLLM_STRUCTURAL_TAG_REGISTRY _k3_arguments_block(parameters) "
        "get_hy_v4_structural_tag(tools, token_suffix, ...)",
        "frontend.tool_builders.patch_registry",
    ),
)

_CORE = (
    Seam(
        "vllm.v1.engine.core",
        "StructuredOutputManager; EngineCore: model_executor structured_output_manager _initialize_kv_caches(...) "
        "add_request(...) async_scheduling check_for_draft_tokens scheduler",
        "core.engine_core.patch",
    ),
    Seam(
        "vllm.v1.structured_output",
        "StructuredOutputManager: __init__(vllm_config) grammar_init(request) accept_tokens(request, new_token_ids) "
        "grammar_bitmask(requests, structured_output_request_ids, scheduled_spec_decode_tokens) clear_backend() "
        "_get_constraint_bounds(request, spec_tokens, spec_tokens_committed) _masked_reasoning_ends(request) "
        "_use_async_grammar_compilation enable_in_reasoning reasoner_cls tokenizer; "
        "ConstraintBounds: grammar_start constraint_start",
    ),
    Seam(
        "vllm.v1.structured_output.backend_types",
        "StructuredOutputGrammar: accept_tokens(request_id, tokens) validate_tokens(tokens) rollback(num_tokens) "
        "fill_bitmask(bitmask, batch_index) is_terminated() reset()",
    ),
    Seam(
        "vllm.v1.structured_output.request",
        "StructuredOutputRequest: _grammar grammar reasoner reasoning_ended from_sampling_params(sampling_params)",
    ),
    Seam(
        "vllm.reasoning.abs_reasoning_parsers",
        "ReasoningParser: is_reasoning_end find_reasoning_end reasoning_end_token_ids",
    ),
    Seam("vllm.reasoning.basic_parsers", "BaseThinkingReasoningParser: end_token_id is_reasoning_end_streaming"),
    Seam(
        "vllm.v1.request",
        "Request: arrival_time is_finished() max_tokens num_output_tokens num_tokens request_id sampling_params status "
        "stop_reason structured_output_request; "
        "RequestStatus: FINISHED_STOPPED FINISHED_LENGTH_CAPPED WAITING WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR",
    ),
    Seam(
        "vllm.v1.core.sched.scheduler",
        "Scheduler: _update_request_as_session(session, ...) structured_output_manager",
        "core.turns.patch",
    ),
)

# Only the mask table uses these.
_WORKER = (
    Seam("vllm.v1.core.sched.output", "GrammarOutput: grammar_bitmask structured_output_request_ids"),
    Seam("vllm.v1.executor.abstract", "Executor: collective_rpc(method, args, ...) sample_tokens(grammar_output, ...)"),
    Seam(
        "vllm.v1.worker.worker_base",
        "WorkerWrapperBase: worker; WorkerBase: device model_runner sample_tokens(grammar_output)",
    ),
    Seam("vllm.v1.worker.gpu.model_runner", "GPUModelRunner: structured_outputs_worker"),
    Seam("vllm.v1.worker.gpu.input_batch", "InputBatch: req_ids cu_num_logits"),
    Seam(
        "vllm.v1.worker.gpu.structured_outputs",
        "StructuredOutputsWorker: device apply_grammar_bitmask(logits, input_batch, grammar_req_ids, grammar_bitmask)",
    ),
)

# Only the speculative method `guided` uses these, and only that is turned down by a vLLM without them.
DRAFT_METHODS = Seam(
    "vllm.v1.worker.gpu.spec_decode.speculator_config",
    "register_speculative_method(name, config_cls); SpeculatorConfig: speculator_class configure(spec)",
    "speculation.register",
)
DRAFT_SEAMS = (
    DRAFT_METHODS,
    Seam(
        "vllm.v1.worker.gpu.spec_decode.speculator",
        "BaseSpeculator: init_cudagraph_manager(cudagraph_mode) capture() propose(input_batch, ...)",
    ),
    Seam("vllm.v1.worker.gpu.model_runner", "GPUModelRunner: req_states update_requests(scheduler_output)"),
    Seam("vllm.config.speculative", "SpeculativeConfig: custom_method"),
    Seam("vllm.v1.worker.gpu.states", "RequestState: draft_tokens req_id_to_index"),
    Seam("vllm.v1.core.sched.scheduler", "Scheduler: requests schedule(...) update_from_output(scheduler_output, ...)"),
    Seam("vllm.v1.core.sched.interface", "SchedulerInterface: should_schedule()"),
    Seam(
        "vllm.v1.core.sched.output", "SchedulerOutput: has_structured_output_spec_decode scheduled_spec_decode_tokens"
    ),
    Seam("vllm.v1.request", "Request: is_prefill_chunk num_output_placeholders spec_token_ids"),
)

SEAMS = (*_EVERY_PROCESS, *_FRONTEND, *_TOOLS, *_CORE, *_WORKER)
